"""The quality of sm_80 code, as NVRTC and the simulator see it."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import tilelang
import tilelang.language as T
from tilelang import simulator

SM_80 = {"kind": "cuda", "arch": "sm_80"}
EXAMPLES = Path(__file__).parents[3] / "examples"
gemm = runpy.run_path(str(EXAMPLES / "gemm.py"))["gemm"]
attention = runpy.run_path(str(EXAMPLES / "attention.py"))["attention"]


@pytest.fixture(autouse=True)
def simulate(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


def ptx_of(kernel, folder):
    kernel.export_ptx(folder / "kernel.ptx")
    return (folder / "kernel.ptx").read_text()


def small_numbers(*shape):
    return np.random.default_rng(0).integers(-2, 3, shape).astype(np.float16)


@pytest.mark.parametrize("transpose_B", [False, True])
@pytest.mark.parametrize("block_N, block_K", [(128, 32), (64, 64), (96, 48), (48, 16), (192, 96)])
def test_tensor_cores_are_fed_without_bank_conflicts(block_N, block_K, transpose_B):
    n, k = block_N, block_K * 3
    kernel = tilelang.compile(
        gemm(64, n, k, 64, block_N, block_K, transpose_B=transpose_B), out_idx=-1, target=SM_80
    )
    a, b = small_numbers(64, k), small_numbers(k, n)
    with simulator.count() as counters:
        np.testing.assert_array_equal(kernel(a, b.T.copy() if transpose_B else b), a.astype(np.float32) @ b)
    (multiplying,) = (counts for counts in counters.lines.values() if counts.tensor_core_ops)
    assert multiplying.tensor_core_ops == 64 * n * k // (16 * 8 * 16)
    assert multiplying.shared_requests > 0
    assert multiplying.bank_conflicts == 0


@pytest.mark.parametrize("program", [lambda: gemm(1024, 1024, 1024), lambda: attention(1, 8, 1024, 128)])
def test_main_loops_use_the_fast_instructions_and_spill_nothing(program, tmp_path):
    kernel = tilelang.compile(program(), target=SM_80)
    ptx = ptx_of(kernel, tmp_path)
    assert re.search(r"cp\.async\.cg\.shared\.global .*, 16", ptx)
    assert "ldmatrix" in ptx
    assert not re.search(r"\bld\.(global|shared|local)", ptx)
    assert {each.stack_bytes for each in kernel.resource_usage.values()} == {0}


@pytest.mark.parametrize("deleted", [r"bar\.sync", r"cp\.async\.wait"])
@pytest.mark.parametrize("name", ["gemm", "attention"])
def test_every_kind_of_synchronisation_is_needed(name, deleted, tmp_path):
    if name == "gemm":
        function, grid, shared_bytes = gemm(128, 128, 128), 1, 49152
        args = [small_numbers(128, 128) for _ in range(3)]
    else:
        function, grid, shared_bytes = attention(1, 1, 128, 64), 2, 40960
        args = [small_numbers(1, 1, 128, 64) for _ in range(4)]
    ptx = ptx_of(tilelang.compile(function, target=SM_80), tmp_path)
    launch = {"grid": grid, "block": 128, "args": args, "shared_bytes": shared_bytes}
    simulator.run_ptx(ptx, f"{name}_kernel", **launch)
    with pytest.raises(simulator.Fault) as raised:
        simulator.run_ptx(re.sub(rf"{deleted}[^;]*;", "", ptx), f"{name}_kernel", **launch)
    assert raised.value.kind == "race"
    assert f"{name}.py:" in str(raised.value)


@pytest.mark.parametrize("columns", [64, 61])
def test_run_time_sizes_get_wide_accesses_when_they_allow_them(columns):
    rows, width = T.dynamic("rows"), T.dynamic("width")

    @T.prim_func
    def main(A: T.Tensor((rows, width), "float16"), B: T.Tensor((rows, width), "float16")):
        with T.Kernel(T.ceildiv(rows, 16), threads=128) as block:
            for i, j in T.Parallel(16, 64):
                B[block * 16 + i, j] = A[block * 16 + i, j] * 2

    a = small_numbers(40, columns)
    with simulator.count() as counters:
        np.testing.assert_array_equal(tilelang.compile(main, out_idx=1, target=SM_80)(a), a * 2)
    if columns == 64:
        assert counters.total.global_sectors * 32 == counters.total.global_bytes == 2 * a.nbytes


def chain_of_tiles(live_together):
    @T.prim_func
    def main(A: T.Tensor((2, 25600), "float32")):
        with T.Kernel(1, threads=256):
            first = T.alloc_shared((25600,), "float32")
            second = T.alloc_shared((25600,), "float32")
            T.copy(A[0, :], first)
            if live_together:
                T.copy(A[1, :], second)
            for i in T.Parallel(25600):
                A[0, i] = first[25599 - i]
            T.copy(A[1, :], second)
            for i in T.Parallel(25600):
                A[1, i] = second[25599 - i]

    return main


def test_tiles_that_are_never_live_together_share_memory():
    a = np.arange(51200, dtype=np.float32).reshape(2, -1)
    want = a[:, ::-1].copy()
    tilelang.compile(chain_of_tiles(False), target=SM_80)(a)
    np.testing.assert_array_equal(a, want)


def test_too_much_shared_memory_names_the_limit_and_the_tiles():
    with pytest.raises(tilelang.CompileError, match=r"(?s)204800 bytes.*sm_80.*166912.*`first`.*`second`"):
        tilelang.lower(chain_of_tiles(True), target=SM_80)


@pytest.mark.parametrize("order", ["row", "column"])
def test_block_swizzling_visits_every_block_once(order):
    @T.prim_func
    def main(visits: T.Tensor((7, 5), "int32")):
        with T.Kernel(5, 7, threads=1) as (x, y):
            T.use_swizzle(3, order=order)
            T.atomic_add(visits[y, x], 1)

    visits = np.zeros((7, 5), np.int32)
    tilelang.compile(main, target=SM_80)(visits)
    assert (visits == 1).all()


@pytest.mark.parametrize("arch", ["sm_86", "sm_90a", "sm_100a"])
def test_later_chips_build(arch):
    assert tilelang.compile(gemm(256, 256, 256), target={"kind": "cuda", "arch": arch}).n_spills == 0


def test_a_persistent_kernel_reuses_its_pipeline_memory_for_the_result():
    @T.prim_func
    def main(
        A: T.Tensor((256, 128), "float16"),
        B: T.Tensor((128, 256), "float16"),
        C: T.Tensor((256, 256), "float16"),
    ):
        with T.Kernel(1, threads=256):
            left = T.alloc_shared((128, 64), "float16")
            right = T.alloc_shared((64, 256), "float16")
            result = T.alloc_shared((128, 256), "float16")
            total = T.alloc_fragment((128, 256), "float32")
            for tile in T.serial(2):
                T.clear(total)
                for k in T.Pipelined(2, num_stages=3):
                    T.copy(A[tile * 128, k * 64], left)
                    T.copy(B[k * 64, 0], right)
                    T.gemm(left, right, total)
                T.copy(total, result)
                T.copy(result, C[tile * 128, 0])

    a, b = small_numbers(256, 128), small_numbers(128, 256)
    np.testing.assert_array_equal(
        tilelang.compile(main, out_idx=-1, target=SM_80)(a, b), a.astype(np.float32) @ b
    )


def test_a_fragment_past_the_limit_is_refused():
    @T.prim_func
    def main(A: T.Tensor((4096, 4096), "float32")):
        with T.Kernel(1):
            everything = T.alloc_fragment((4096, 4096), "float32")
            T.copy(A, everything)
            T.copy(everything, A)

    with pytest.raises(tilelang.CompileError, match="`everything` has 16777216 elements"):
        tilelang.lower(main, target=SM_80)


def test_a_reducer_stays_in_registers():
    @T.prim_func
    def main(A: T.Tensor((128, 512), "float16"), out: T.Tensor((128,), "float32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_fragment((128, 64), "float16")
            partial = T.alloc_reducer((128,), "float32")
            sums = T.alloc_fragment((128,), "float32")
            T.reducer_init(partial)
            for k in T.serial(8):
                T.copy(A[0, k * 64], tile)
                for i, j in T.Parallel(128, 64):
                    T.reducer_update(partial[i], tile[i, j])
            T.finalize_reducer(partial, sums)
            T.copy(sums, out)

    kernel, a = tilelang.compile(main, out_idx=1, target=SM_80), small_numbers(128, 512)
    np.testing.assert_array_equal(kernel(a), a.astype(np.float32).sum(1))
    assert {each.stack_bytes for each in kernel.resource_usage.values()} == {0}


@pytest.mark.parametrize("folder", ['a "quoted" name', "back\\slash", "größe"])
def test_a_kernel_builds_wherever_its_file_is(run, tmp_path, folder):
    path = tmp_path / folder / "kernel.py"
    path.parent.mkdir()
    path.write_text(
        "import tilelang.language as T\n"
        "@T.prim_func\n"
        "def main(out: T.Tensor((4,), 'int32')):\n"
        "    with T.Kernel(1):\n"
        "        T.fill(out, 7)\n"
    )
    assert run(runpy.run_path(str(path))["main"], out_idx=0).tolist() == [7] * 4


def test_a_long_copy_between_memories_is_not_unrolled():
    columns = T.dynamic("columns")

    @T.prim_func
    def main(x: T.Tensor((96, columns), "int8"), y: T.Tensor((48, 64), "int8")):
        with T.Kernel(1, threads=8):
            tile = T.alloc_shared((48, 64), "int8")
            T.copy(x[3, 3], tile)
            T.copy(tile, y)

    assert len(tilelang.compile(main, target="cuda -arch=sm_80")._ptx().splitlines()) < 1500


def test_a_fragment_that_cannot_be_in_registers_is_not_unrolled():
    @T.prim_func
    def main(x: T.Tensor((64, 32), "float32")):
        with T.Kernel(1, threads=1):
            tile = T.alloc_fragment((64, 32), "float32")
            T.copy(x, tile)
            for i, j in T.Parallel(64, 32):
                x[i, j] = tile[i, j] * tile[0, 0]

    assert len(tilelang.compile(main, target="cuda -arch=sm_80")._ptx().splitlines()) < 1500


def test_a_long_sum_into_a_small_fragment_is_not_unrolled():
    @T.prim_func
    def main(x: T.Tensor((96, 32), "float32"), y: T.Tensor((12,), "float32")):
        with T.Kernel(1, threads=1):
            sums = T.alloc_reducer((12,), "float32", "sum")
            result = T.alloc_fragment((12,), "float32")
            T.reducer_init(sums)
            for i, j in T.Parallel(96, 32):
                if x[95 - i, j // 8] > 16:
                    T.reducer_update(sums[i // 8], x[i, j])
            T.finalize_reducer(sums, result)
            T.copy(result, y)

    assert len(tilelang.compile(main, target="cuda -arch=sm_80")._ptx().splitlines()) < 1500


@pytest.mark.parametrize("allocate", [T.alloc_fragment, T.alloc_shared])
def test_many_short_conversions_are_not_unrolled(allocate):
    @T.prim_func
    def main(x: T.Tensor((16, 40), "float8_e5m2"), y: T.Tensor((40, 16), "bool")):
        with T.Kernel(1, threads=1):
            tile = allocate((40, 16), "bool")
            for i in T.unroll(40):
                for j in T.unroll(16):
                    tile[i, j] = T.float32(x[j, i]) > 1
            T.copy(tile, y)

    assert tilelang.compile(main, target="cuda -arch=sm_100a")._ptx().count(b"e5m2x2") <= 32
