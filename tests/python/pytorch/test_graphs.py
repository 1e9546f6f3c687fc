"""Kernels under `torch.compile`, and as operators of `torch.library`."""

import copy
import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.fx.experimental.proxy_tensor import make_fx

import tilelang
import tilelang.language as T
from tilelang.pytorch import custom_op

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def fresh_compiler(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch.compiler.reset()


def normal(*shape, **options):
    return torch.randn(shape, device=DEVICE, **options)


def compiled(function, backend="aot_eager", **options):
    counter = CompileCounterWithBackend(backend)
    return torch.compile(function, backend=counter, **{"fullgraph": True, **options}), counter


def scaling(rows, columns, factor=2, dtype=T.float32):
    @T.prim_func
    def scale(x: T.Tensor((rows, columns), dtype), y: T.Tensor((rows, columns), dtype)):
        with T.Kernel(rows, threads=32) as row:
            for j in T.Parallel(columns):
                y[row, j] = x[row, j] * factor

    return scale


@tilelang.jit
def row_sums(X, step=lambda x: x, dtype=T.float32):
    """`N` is a tile's size, so it cannot be a symbol, while `M` can."""
    M, N = T.const("M, N")
    X: T.Tensor((M, N), dtype)
    Sums = T.empty((M,), dtype)
    with T.Kernel(M, threads=32) as row:
        tile = T.alloc_fragment((N,), dtype)
        total = T.alloc_fragment((1,), dtype)
        for j in T.Parallel(N):
            tile[j] = step(X[row, j])
        T.reduce_sum(tile, total, dim=0)
        T.copy(total, Sums[row : row + 1])
    return Sums


@tilelang.jit
def multiply(X, W, gain: T.float32, threads=32):
    n = T.const("n")
    X: T.Tensor((n,), T.float32)
    W: T.Tensor((n,), T.float32)
    Y = T.empty((n,), T.float32)
    with T.Kernel(1, threads=threads):
        for i in T.Parallel(n):
            Y[i] = X[i] * W[i] * gain
    return Y


@tilelang.jit
def multiply_backward(dY, W, X, grad_W, gain: T.float32, threads=32):
    n = T.const("n")
    dY: T.Tensor((n,), T.float32)
    W: T.Tensor((n,), T.float32)
    X: T.Tensor((n,), T.float32)
    grad_W: T.Tensor((n,), T.float32)
    dX = T.empty((n,), T.float32)
    with T.Kernel(1, threads=threads):
        for i in T.Parallel(n):
            dX[i] = dY[i] * W[i] * gain
            T.atomic_add(grad_W[i], dY[i] * X[i] * gain)
    return dX


@pytest.fixture(scope="module")
def accumulate():
    """Writes to an argument, leaves one unused, and returns two tensors whose sizes are formulas."""
    n, extra = T.dynamic("n"), T.dynamic("extra")

    @T.prim_func
    def accumulate(
        x: T.Tensor((2 * n,)),
        total: T.Tensor((n,)),
        unused: T.Tensor((3,)),
        extra: extra,
        padded: T.Tensor((T.ceildiv(n, 4) * 4 + extra,), T.int32),
        columns: T.StridedTensor((n, 2), (1, n)),
    ):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(n):
                total[i] += x[2 * i]
                columns[i, 0] = x[2 * i]
                columns[i, 1] = x[2 * i + 1]
            for i in T.Parallel(padded.shape[0]):
                padded[i] = i

    return tilelang.compile(accumulate, out_idx=[-2, -1])


def test_a_kernel_runs_in_one_graph_for_every_size(target):
    kernel = tilelang.compile(scaling(T.dynamic("m"), T.dynamic("n")), out_idx=1, target=target)
    function, counter = compiled(lambda x: kernel(x + 1).sum(1), dynamic=True)
    for shape in [(3, 5), (7, 40), (2, 9)]:
        x = torch.randn(shape, device="cuda" if target == "cuda" else "cpu")
        torch.testing.assert_close(function(x), (2 * x + 2).sum(1))
    assert counter.frame_count == 1


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_writes_and_output_shapes_are_known_to_the_graph(accumulate, backend):
    def plain(x, total):
        padded, columns = accumulate(x, total, None, x.shape[0])
        accumulate(x, total, None, 0)  # Only its write keeps this one in the graph.
        return padded, columns

    function, counter = compiled(plain, backend, dynamic=True)
    for n in (5, 18):
        x, total = normal(2 * n), torch.zeros(n, device=DEVICE)
        padded, columns = function(x, total)
        assert padded.tolist() == [*range(-(-n // 4) * 4 + 2 * n)]
        assert torch.equal(columns, x.view(n, 2)) and torch.equal(total, 2 * x[::2])
    assert counter.frame_count == 1


def test_an_eager_function_fixes_only_the_sizes_that_it_must():
    function, counter = compiled(lambda x: row_sums(x * 2), dynamic=True)
    for shape, graphs in [((3, 32), 1), ((5, 32), 1), ((5, 64), 2), ((7, 64), 2)]:
        torch.testing.assert_close(function(x := normal(*shape)), 2 * x.sum(1))
        assert counter.frame_count == graphs


def test_compile_time_arguments_may_be_types_and_functions():
    def square(x):
        return x * x

    function, _ = compiled(lambda x: row_sums(x, square, dtype=T.float64) + row_sums(x, dtype=x.dtype))
    x = normal(2, 32, dtype=torch.float64)
    torch.testing.assert_close(function(x), (x * x + x).sum(1))


def test_a_factory_may_be_given_symbolic_sizes():
    factory = tilelang.jit(scaling, out_idx=1)
    function, counter = compiled(lambda x: factory(*x.shape, factor=3)(x) + 1, dynamic=True)
    for shape in [(3, 5), (4, 6)]:
        torch.testing.assert_close(function(x := normal(*shape)), 3 * x + 1)
    assert counter.frame_count == 1


def test_a_kernel_that_is_made_in_a_graph_can_be_kept():
    factory, kept = tilelang.jit(scaling, out_idx=1), []

    def plain(x):
        kept.append(factory(2, 3))
        return kept[0](x)

    x = normal(2, 3)
    assert torch.equal(compiled(plain)[0](x), 2 * x) and torch.equal(kept[0](x), 2 * x)
    assert kept[0].get_kernel_source() == factory(2, 3).get_kernel_source()


def test_a_tuned_function_searches_when_the_graph_runs():
    tuned = tilelang.autotune(multiply, configs=[{"threads": 32}, {"threads": 64}], warmup=0, rep=0)
    x, w = normal(8), normal(8)
    torch.testing.assert_close(compiled(lambda: tuned(x, w, 2.0))[0](), 2 * x * w)
    assert len(tuned._tuner_cache) == 1


def test_a_plain_call_may_be_a_constant_or_in_a_function():
    class Multiply(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(w)
            return multiply(x, w, 1.0)

        @staticmethod
        def backward(ctx, dy):
            return multiply(dy.contiguous(), *ctx.saved_tensors, 1.0), None

    x, w = normal(8, requires_grad=True), normal(8)
    compiled(lambda: (Multiply.apply(x, w) + multiply(x, x, 1.0).detach()).sum())[0]().backward()
    torch.testing.assert_close(x.grad, w)


def test_what_no_graph_can_hold_runs_outside_it():
    @T.prim_func
    def gather(table: T.Tensor(1, T.ptr), y: T.Tensor(8)):
        with T.Kernel(1):
            T.copy(T.make_tensor(table[0], (8,), T.float32), y)

    kernel, x = tilelang.compile(gather, out_idx=1), normal(8)
    table = torch.tensor([x.data_ptr()], device=DEVICE)
    with pytest.raises(RuntimeError, match="takes numbers for addresses"):
        compiled(lambda: kernel(table))[0]()
    assert torch.equal(compiled(lambda: kernel(table) + 1, fullgraph=False)[0](), x + 1)

    on_cpu, ones = tilelang.compile(scaling(2, 3), out_idx=1, target="c"), np.ones((2, 3), np.float32)
    result = compiled(lambda: on_cpu(ones), fullgraph=False)[0]()
    assert isinstance(result, np.ndarray) and (result == 2).all()


@pytest.mark.parametrize(
    "arguments, words",
    [
        ([(2, 4)], "`x` of `scale` must have shape"),
        ([(6,)], "must have 2 dimensions"),
        ([], "takes 1 argument"),
    ],
)
def test_wrong_arguments_are_named(arguments, words):
    kernel = tilelang.compile(scaling(2, 3), out_idx=1)
    with pytest.raises(RuntimeError, match=words):
        compiled(lambda *tensors: kernel(*tensors))[0](*(normal(*shape) for shape in arguments))


def test_an_exported_program_calls_the_operator():
    class Module(torch.nn.Module):
        def forward(self, x):
            return row_sums(x)

    program = torch.export.export(Module(), (normal(3, 32),), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    assert "torch.ops.tilewright.row_sums" in program.graph_module.code
    torch.testing.assert_close(program.module()(x := normal(5, 32)), x.sum(1))


def test_operators_pass_opcheck(accumulate):
    operator = custom_op(accumulate, name="tilewright_tests::accumulate")
    torch.library.opcheck(operator, (normal(10), normal(5), None, 3))
    assert str(torch.ops.tilewright_tests.accumulate.default._schema).endswith(
        "(Tensor? x, Tensor(a1!)? total, Tensor? unused, SymInt extra) -> (Tensor, Tensor)"
    )
    torch.library.opcheck(custom_op(row_sums, dtype=T.float64), (normal(3, 32, dtype=torch.float64),))


def by_hand(X, W, gain, grad_Y):
    return multiply(grad_Y, W, gain), multiply(grad_Y, X, gain), None


@pytest.mark.parametrize("backward", [multiply_backward, by_hand])
def test_a_pair_is_differentiable(backward):
    operator = custom_op(multiply, backward, threads=64)
    torch.library.opcheck(operator, (normal(8, requires_grad=True), normal(8, requires_grad=True), 2.0))
    function, counter = compiled(lambda x, w: operator(x, w, 3.0), dynamic=True)
    for call, n in [(lambda x, w: operator(x, w, 3.0), 8), (function, 8), (function, 12)]:
        x, w = normal(n, requires_grad=True), normal(n, requires_grad=True)
        call(x, w).sum().backward()
        torch.testing.assert_close((x.grad, w.grad), (3 * w.detach(), 3 * x.detach()))
    assert counter.frame_count == 1


def test_a_pair_that_does_not_match_is_refused(accumulate):
    with pytest.raises(ValueError, match="parameter `dZ` .* one of X, W, gain, Y, dY"):
        custom_op(multiply, lambda dZ: None)
    with pytest.raises(ValueError, match="output `Sums` of `row_sums` .* one of dX, dW"):
        custom_op(multiply, row_sums)
    with pytest.raises(ValueError, match="writes to its argument `total`"):
        custom_op(accumulate, by_hand)
    with pytest.raises(TypeError, match="call it"):
        custom_op(tilelang.jit(scaling))
    with pytest.raises(TypeError, match="expected a compiled kernel"):
        custom_op(scaling(2, 3))


def test_pytorch_is_not_imported_for_the_user():
    program = "import sys, tilelang.pytorch, tilelang.autotuner; sys.exit('torch' in sys.modules)"
    subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        check=True,
    )


@pytest.mark.gpu
@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
def test_a_cuda_graph_replays_the_kernel():
    operator, x, w, graph = custom_op(multiply), normal(8), normal(8), torch.cuda.CUDAGraph()
    operator(x, w, 2.0)
    with torch.cuda.graph(graph):
        y = multiply(operator(x, w, 2.0), w, 1.0)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(y, 2 * x * w * w)


def test_an_operators_name_changes_with_its_backward():
    """PyTorch's cache on disk knows only the name, and another process would add no number to it."""

    def name(*backward):
        return re.sub(r"_\d$", "", custom_op(multiply, *backward)._name)

    assert name(multiply_backward) == name(multiply_backward)
    assert len({name(), name(multiply_backward), name(by_hand), name(by_hand)}) == 4


def test_a_plain_backward_must_answer_for_every_input():
    operator = custom_op(multiply, lambda dY: (dY, dY))
    with pytest.raises(RuntimeError, match="for each of X, W, gain"):
        operator(normal(8, requires_grad=True), normal(8), 2.0).sum().backward()


def test_other_tracers_record_the_kernel_or_refuse():
    x = normal(3, 32)
    graph = make_fx(lambda x: row_sums(x))(normal(3, 32))
    torch.testing.assert_close(graph(x), x.sum(1))
    with pytest.raises(NotImplementedError, match="use `custom_op`"):
        torch.jit.trace(lambda x: row_sums(x), x)
    operator = custom_op(row_sums)
    torch.testing.assert_close(torch.jit.trace(lambda x: operator(x), normal(3, 32))(x), x.sum(1))


def test_a_module_that_holds_kernels_can_be_copied(accumulate):
    module = torch.nn.Identity()
    module.function, module.kernel = row_sums, accumulate
    copied = copy.deepcopy(module)
    assert copied.kernel is accumulate and copied.function is pickle.loads(pickle.dumps(row_sums)) is row_sums
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(module)
