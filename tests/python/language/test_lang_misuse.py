"""Whatever an operation is given, it builds something that compiles, or refuses."""

import random

import tilelang
import tilelang.language as T
from tilelang import _core


def values(tensor, n):
    shared = T.alloc_shared((16, 16), T.float16)
    fragment = T.alloc_fragment((16, 16), T.float32)
    row = T.alloc_fragment((16,), T.float32)
    local = T.alloc_local((4,), T.int8)
    thread = T.get_thread_binding()
    plain = [
        0,
        1,
        -1,
        2,
        16,
        2**31,
        -(2**63),
        0.5,
        True,
        None,
        "",
        "float16",
        "sum",
        T.int64,
        T.handle,
        T.void,
    ]
    nested = [(), (16,), (16, 16), (0, n), [[1]], {}, {shared: 1}, abs]
    buffers = [tensor, shared, fragment, row, local, T.alloc_var(T.int32), T.alloc_reducer((16,), T.float32)]
    parts = [tensor[0, 0], tensor[0:16, :n], shared[0, :], shared[2:2, :], local[0], fragment[thread, 0]]
    return [*plain, *nested, *buffers, *parts, n, thread, thread < 3]


def attempt(operation, rng):
    n = T.dynamic("n")
    parameters = [p for p in operation.parameters.partition("*,")[0].split(", ") if p]
    required = sum("=" not in p for p in parameters)
    count = rng.choice([required, rng.randint(required, len(parameters))])

    @T.prim_func
    def main(tensor: T.Tensor((64, n), T.float32)):
        with T.Kernel(1, threads=32):
            result = operation(*rng.choices(values(tensor, n), k=count))
            if isinstance(result, _core.Expr):
                tensor[0, 0] = result
            elif isinstance(result, _core.Buffer):
                T.clear(result)
            elif isinstance(result, _core.Construct):
                for _ in result:
                    tensor[0, 0] = 1

    for target in ("c", "cuda -arch=sm_80"):
        tilelang.lower(main, target=target)


def test_arbitrary_arguments():
    rng = random.Random(0)
    built = 0
    for name, operation in _core.operations().items():
        if name == "annotate_pass_configs":  # Its keys are checked with those of the decorator.
            continue
        for _ in range(40):
            try:
                attempt(operation, rng)
                built += 1
            except tilelang.CompileError as error:
                assert error.code != "internal", f"{operation.name}: {error}"
    assert built > 500
