"""What a compiled kernel takes, returns and refuses."""

import ctypes
import os
import subprocess
import sys
import threading
import warnings

import ml_dtypes
import numpy as np
import pytest
import torch

import tilelang
import tilelang.language as T
from tilelang.tvm.target import Target


def scaled(dtype="float32", rows=None):
    rows = T.dynamic("rows") if rows is None else rows

    @T.prim_func
    def scale(x: T.Tensor((rows, 8), dtype), by: T.int32, y: T.Tensor((rows, 8), dtype)):
        with T.Kernel(rows, threads=32) as row:
            for i in T.Parallel(8):
                y[row, i] = x[row, i] * by

    return scale


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def read_only(array):
    array.flags.writeable = False
    return array


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


@pytest.mark.parametrize(
    "x, by, message",
    [
        (ones(3, 8, dtype=np.float64), 2, "`x` of `scale` must have dtype float32, but it has float64"),
        (ones(3, 8, dtype=">f4"), 2, "`x` of `scale` must have dtype float32, but it has >f4"),
        (torch.ones(3, 8, dtype=torch.complex64), 2, "must have dtype float32, but it has torch.complex64"),
        (ones(24), 2, "`x` of `scale` must have 2 dimensions, but it has shape (24,)"),
        (ones(3, 9), 2, "`x` of `scale` must have shape (3, 8), but it has (3, 9)"),
        (ones(4, 8), 2, "`y` of `scale` must have shape (4, 8), but it has (3, 8) (rows = 4, from `x`)"),
        (ones(8, 3).T, 2, "`x` of `scale` must be contiguous, but it has shape (3, 8) and strides (1, 3)"),
        (torch.ones(1, 8).expand(3, 8), 2, "must be contiguous, but it has shape (3, 8) and strides (0, 1)"),
        (
            ones(97, dtype=np.uint8)[1:].view(np.float32).reshape(3, 8),
            2,
            "must start at a multiple of 4 bytes",
        ),
        (torch.ones(3, 8).to_sparse(), 2, "`x` of `scale` must be a dense tensor"),
        (torch.ones(3, 8, device="meta"), 2, "`x` of `scale` must be"),
        ([[1.0] * 8] * 3, 2, "must be a NumPy array or a PyTorch tensor, but it is of type list"),
        (None, 2, "`x` of `scale` must be a tensor, but it is None"),
        (ones(3, 8), 2.5, "`by` of `scale` must be an integer (int32), but it is of type float"),
        (ones(3, 8), 2**31, "`by` of `scale` must fit in int32, but it is 2147483648"),
        (ones(3, 8), 2**70, "`by` of `scale` must fit in int32, but it is 1180591620717411303424"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_written(x, by, message):
    y = np.zeros((3, 8), np.float32)
    with pytest.raises(tilelang.ArgumentError) as refusal:
        tilelang.compile(scaled(), target="c")(x, by, y)
    assert message in str(refusal.value)
    assert not y.any()


def test_a_wrong_count_lists_the_parameters():
    kernel = tilelang.compile(scaled(), out_idx=-1, target="c")
    with pytest.raises(
        TypeError, match=r"takes 2 arguments \(x, by\), but got 3; it allocates and returns y"
    ):
        kernel(ones(3, 8), 2, ones(3, 8))


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDLPack])
def test_only_what_the_kernel_writes_must_be_writable(wrap):
    kernel = tilelang.compile(scaled(), target="c")
    y = ones(3, 8)
    kernel(wrap(read_only(ones(3, 8))), 2, wrap(y))
    assert (y == 2).all()
    with pytest.raises(tilelang.ArgumentError, match="`y` of `scale` must be writable"):
        kernel(ones(3, 8), 2, wrap(read_only(y)))


@pytest.mark.parametrize("rows", [0, 1, 5000])
def test_outputs_are_of_the_inputs_kind(rows):
    kernel = tilelang.compile(scaled("bfloat16"), out_idx=[2], target="c")
    array = kernel(ones(rows, 8, dtype=ml_dtypes.bfloat16), np.int64(3))
    assert (array.dtype, array.shape) == (ml_dtypes.bfloat16, (rows, 8)) and (array == 3).all()
    assert array.flags.c_contiguous and array.flags.writeable
    tensor = kernel(torch.ones(rows, 8, dtype=torch.bfloat16, requires_grad=True), 3)
    assert torch.equal(tensor, torch.full((rows, 8), 3, dtype=torch.bfloat16))


def test_sizes_are_solved_from_sums_and_products(run):
    m, n = T.dynamic("m"), T.dynamic("n")

    @T.prim_func
    def main(
        both: T.Tensor((m + 2 * n,)),
        sizes: T.Tensor((2,), "int32"),
        first: T.Tensor((m,)),
        grid: T.Tensor((m, n)),
    ):
        with T.Kernel(1, threads=32):
            sizes[0] = m
            sizes[1] = n

    grid, sizes = run(main, ones(11), ones(3), out_idx=[3, 1])
    assert sizes.tolist() == [3, 4] and grid.shape == (3, 4)
    with pytest.raises(
        tilelang.ArgumentError, match=r"`both` of `main` must have shape \(9,\), but it has \(10,\)"
    ):
        run(main, ones(10), ones(3), out_idx=[3, 1])
    with pytest.raises(
        tilelang.ArgumentError, match="`both` of `main` must be large enough that `n` is not negative"
    ):
        run(main, ones(1), ones(3), out_idx=[3, 1])
    with pytest.raises(tilelang.ArgumentError, match="must be a tensor, since it gives the value of"):
        run(main, ones(11), None, out_idx=[3, 1])


def test_an_output_whose_size_no_call_could_know_is_refused():
    with pytest.raises(tilelang.CompileError, match=r"test_calls.py:\d+: `x` depends on `rows`"):
        tilelang.compile(scaled(), out_idx=[0, 2], target="c")


@pytest.mark.parametrize(
    "dtype, value",
    [
        ("float16", 2049.0),
        ("float16", 3e-7),
        ("float16", 7e4),
        ("bfloat16", -1.01),
        ("float32", 0.1),
        ("float64", 0.1),
        ("bool", True),
        ("int8", -128),
        ("uint16", 65535),
        ("int64", -(2**63)),
        ("uint64", 2**64 - 1),
    ],
)
def test_scalars_of_every_type_arrive(run, dtype, value):
    @T.prim_func
    def main(given: T.dtype(dtype), unused: T.Tensor((4,)), out: T.Tensor((1,), dtype)):
        with T.Kernel(1, threads=32):
            out[0] = given

    out = np.zeros(1, ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    run(main, value, None, out)
    with np.errstate(over="ignore"):
        assert out[0] == np.array(value).astype(out.dtype)


def test_workspaces_conditions_and_checks(run):
    n = T.dynamic("n")

    @T.prim_func
    def main(x: T.Tensor((n,)), twice: T.bool, y: T.Tensor((n,))):
        assert n % 2 == 0, "the length must be even"
        reversed_x = T.alloc_global((n,), "float32")
        with T.Kernel(n, threads=1) as i:
            reversed_x[i] = x[n - 1 - i]
        with T.Kernel(n, threads=1) as i:
            y[i] = reversed_x[i]
        if twice:
            with T.Kernel(n, threads=1) as i:
                y[i] += reversed_x[i]

    x = np.arange(6, dtype=np.float32)
    np.testing.assert_array_equal(run(main, x, False, out_idx=-1), x[::-1])
    np.testing.assert_array_equal(run(main, x, True, out_idx=-1), 2 * x[::-1])
    with pytest.raises(tilelang.ArgumentError, match=r"test_calls.py:\d+: the length must be even \(n = 5"):
        run(main, x[:5], True, out_idx=-1)


def test_names_that_c_would_not_take(run):
    @T.prim_func
    def int_main(float: T.Tensor((4,)), größe: T.Tensor((4,)), block: T.int32, __x__: T.Tensor((4,))):
        with T.Kernel(1, threads=32) as tl:
            for linux in T.Parallel(4):
                new, 数 = float[linux] + tl, größe[linux] * block
                __x__[linux] = new + 数

    assert run(int_main, ones(4), ones(4), 5, out_idx=-1).tolist() == [6] * 4


def test_calls_from_several_threads_and_after_a_fork():
    kernel = tilelang.compile(scaled(), out_idx=-1, target="c")
    x = ones(50_000, 8)
    right = []

    def call(by):
        right.append(all((kernel(x, by) == by).all() for _ in range(20)))

    threads = [threading.Thread(target=call, args=(by,)) for by in range(4)]
    for thread in threads:
        thread.start()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        if (child := os.fork()) == 0:
            os._exit(0 if (kernel(x, 7) == 7).all() else 1)
    for thread in threads:
        thread.join()
    assert right == [True] * 4 and os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    "given, kind, arch",
    [
        ("c", "c", ""),
        ("llvm", "c", ""),
        ("cuda -arch=sm_86", "cuda", "sm_86"),
        ({"kind": "cuda", "arch": "sm_90a"}, "cuda", "sm_90a"),
        (Target('{"kind": "cuda", "arch": "sm_80"}', host="c"), "cuda", "sm_80"),
    ],
)
def test_ways_to_name_a_target(given, kind, arch):
    artifact = tilelang.lower(scaled(), target=given)
    assert (artifact.target.kind.name, artifact.target.arch) == (kind, arch)
    assert ("__global__" in artifact.kernel_source) == (kind == "cuda")
    with Target(given):
        assert tilelang.lower(scaled()).target == artifact.target


@pytest.mark.parametrize(
    "options, message",
    [
        ({"target": "hip"}, "'hip' is not supported"),
        ({"target": "cuda -arch=sm_75"}, "sm_80 or later"),
        ({"target": {"arch": "sm_80"}}, 'a dict with a "kind"'),
        ({"out_idx": 3}, "`out_idx` has 3, but `scale` has 3 parameters"),
        ({"out_idx": 1}, "names `by`, which is not a tensor"),
        ({"pass_configs": {"tl.fast_maths": True}}, "unknown key 'tl.fast_maths'"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(ValueError, match=message):
        tilelang.compile(scaled(), **options)


def test_cuda_facts_need_no_gpu(tmp_path):
    kernel = tilelang.compile(
        scaled(),
        target="cuda -arch=sm_80",
        compile_flags=[
            "-O3",
            "--expt-relaxed-constexpr -DX=1",
            "-Wno-deprecated",
            "-Xptxas=-v,--register-usage-level=10",
        ],
    )
    kernel.export_ptx(tmp_path / "new folder" / "scale.ptx")
    assert ".target sm_80" in (tmp_path / "new folder" / "scale.ptx").read_text()
    assert 0 < kernel.n_regs < 64 and kernel.n_spills == 0


def test_compiling_imports_neither_numpy_nor_torch(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, tilelang, tilelang.language as T\n"
        "@T.prim_func\n"
        "def main(y: T.Tensor((4,))):\n"
        "    with T.Kernel(1):\n"
        "        T.fill(y, 3)\n"
        "kernel = tilelang.compile(main, out_idx=0, target='c')\n"
        "print(sorted({'numpy', 'torch'} & set(sys.modules)), kernel().tolist(), 'torch' in sys.modules)\n"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert (
        subprocess.check_output([sys.executable, script], env=environment, text=True)
        == "[] [3.0, 3.0, 3.0, 3.0] False\n"
    )


class Altered:
    """Exports an array by DLPack, with bytes of its `DLManagedTensorVersioned` replaced."""

    FLAGS, DATA = 24, 32

    def __init__(self, array, offset, data):
        self.array, self.offset, self.data = array, offset, data

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        start = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
        ctypes.memmove(start + self.offset, self.data, len(self.data))
        return capsule


def test_what_dlpack_says_of_a_tensor_is_heeded():
    kernel = tilelang.compile(scaled(), target="c")
    x, y = ones(3, 8), ones(3, 8)
    kernel(Altered(x, Altered.FLAGS, b"\2"), 2, y)  # A copy is good enough to read.
    assert (y == 2).all()
    with pytest.raises(tilelang.ArgumentError, match="`y` of `scale` must be writable"):
        kernel(x, 2, Altered(y, Altered.FLAGS, b"\2"))
    with pytest.raises(tilelang.ArgumentError, match="`x` of `scale` must have memory of its own"):
        kernel(Altered(x, Altered.DATA, bytes(8)), 2, y)


def test_a_tensor_whose_negation_is_pending_is_refused():
    @T.prim_func
    def main(x: T.StridedTensor((4,), (2,), "float32"), y: T.Tensor((4,))):
        with T.Kernel(1):
            T.copy(x, y)

    kernel = tilelang.compile(main, out_idx=1, target="c")
    z = torch.full((4,), 1j)
    assert kernel(z.imag).tolist() == [1] * 4
    with pytest.raises(tilelang.ArgumentError, match="resolve_neg"):
        kernel(z.conj().imag)


def test_an_output_before_the_input_that_sizes_it():
    n = T.dynamic("n")

    @T.prim_func
    def main(doubled: T.Tensor((2 * n,), "float32"), x: T.Tensor((n,), "float32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(2 * n):
                doubled[i] = x[i // 2]

    assert torch.equal(
        tilelang.compile(main, out_idx=[0], target="c")(x := torch.arange(8.0)), x.repeat_interleave(2)
    )
