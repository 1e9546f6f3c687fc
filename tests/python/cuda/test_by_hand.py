"""Kernels that schedule Hopper's and Blackwell's hardware themselves: on the CPU, and in the simulator."""

import ml_dtypes
import numpy as np
import pytest
from chips import SM_80, SM_90, SM_100, product, small_numbers
from simulator.ptx_sources import aligned_zeros

import tilelang
import tilelang.language as T
from tilelang import simulator


def running_on(*targets):
    @pytest.fixture(params=["c", *targets], ids=lambda t: t if t == "c" else t["arch"])
    def run(request, monkeypatch):
        monkeypatch.setenv("TILELANG_SIMULATE", "1")
        return lambda func, *inputs: tilelang.compile(func, out_idx=-1, target=request.param)(*inputs)

    return run


hopper, blackwell, both = running_on(SM_90), running_on(SM_100), running_on(SM_90, SM_100)


def ring_product(arrivals=128):
    @T.prim_func
    def main(
        A: T.Tensor((100, 160), "float16"),
        B: T.Tensor((160, 64), "float16"),
        C: T.Tensor((100, 64), "float32"),
    ):
        with T.Kernel(2, threads=256) as block:
            a = T.alloc_shared((2, 64, 32), "float16")
            b = T.alloc_shared((2, 32, 64), "float16")
            c = T.alloc_fragment((64, 64), "float32")
            full = T.alloc_barrier([128, 128])
            free = T.alloc_barrier([arrivals] * 2)
            step = T.alloc_var("int32")
            if T.get_thread_binding() >= 128:
                while step < 5:
                    T.mbarrier_wait_parity(free[step % 2], step // 2 + 1)  # waits here
                    T.tma_copy(A[block * 64, step * 32], a[step % 2, :, :], barrier=full[step % 2])
                    T.tma_copy(
                        B[step * 32, 0],
                        b[step % 2, :, :],
                        barrier=full[step % 2],
                        eviction_policy="evict_last",
                    )
                    T.mbarrier_arrive(full[step % 2])
                    step = step + 1
            else:
                while step < 5:
                    T.mbarrier_wait_parity(full[step % 2], step // 2)  # waits here
                    T.wgmma_gemm(a[step % 2, :, :], b[step % 2, :, :], c, clear_accum=step == 0)
                    T.wait_wgmma(0)
                    T.warpgroup_fence_operand(c, num_regs=32)
                    T.mbarrier_arrive(free[step % 2])
                    step = step + 1
                T.copy(c, C[block * 64, 0])

    return main


def test_a_producer_and_a_consumer(hopper):
    a, b = small_numbers(np.float16, (100, 160), (160, 64))
    np.testing.assert_array_equal(hopper(ring_product(), a, b), product(a, b))


def test_a_barrier_that_never_completes_is_a_deadlock_at_its_line(hopper):
    with pytest.raises((RuntimeError, simulator.Fault), match="(?s)deadlock|wait") as report:
        hopper(ring_product(arrivals=129), *small_numbers(np.float16, (100, 160), (160, 64)))
    with open(__file__) as file:
        lines = [n for n, line in enumerate(file, 1) if line.endswith("# waits here\n")]
    assert any(f"test_by_hand.py:{n}" in str(report.value) for n in lines)


def test_roles_that_take_turns_in_one_loop(both):
    @T.prim_func
    def main(A: T.Tensor((6, 256), "float32"), B: T.Tensor((6, 256), "float32")):
        with T.Kernel(1, threads=256):
            row = T.alloc_shared((256,), "float32")
            turned = T.alloc_shared((256,), "float32")
            ready, taken = T.alloc_barrier(128), T.alloc_barrier(128)
            for k in range(6):
                with T.ws(1):
                    T.barrier_wait(ready, k)
                    for i in T.Parallel(256):
                        turned[i] = row[255 - i] * 2
                    T.barrier_arrive(taken)
                    for i in T.Parallel(256):
                        B[k, i] = turned[(i + 100) % 256]
                with T.ws(0):
                    T.barrier_wait(taken, k + 1)
                    T.tma_copy(A[k, :], row, barrier=ready)
                    T.barrier_arrive(ready)

    a = np.arange(6 * 256, dtype=np.float32).reshape(6, 256)
    np.testing.assert_array_equal(both(main, a), np.roll(a[:, ::-1] * 2, -100, axis=1))


def test_stores_in_the_background(both):
    @T.prim_func
    def main(B: T.Tensor((60, 200), "int32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((16, 64), "int32")
            for r, c in T.grid(4, 4):
                for i, j in T.Parallel(16, 64):
                    tile[i, j] = (r * 16 + i) * 200 + c * 64 + j
                T.tma_copy(tile, B[r * 16, c * 64])
                T.tma_store_wait()

    np.testing.assert_array_equal(both(main), np.arange(60 * 200).reshape(60, 200))


def test_a_run_needs_no_map_of_its_tensor(both):
    @T.prim_func
    def main(A: T.Tensor((2, 70), "float16"), B: T.Tensor((64,), "float16")):
        with T.Kernel(1, threads=32):
            run = T.alloc_shared((64,), "float16")
            landed = T.alloc_barrier(32)
            T.tma_copy(A[0, 0:64], run, barrier=landed)
            T.barrier_arrive(landed)
            T.barrier_wait(landed, 0)
            T.copy(run, B)

    (a,) = small_numbers(np.float16, (2, 70))
    np.testing.assert_array_equal(both(main, a), a[0, :64])


def test_a_named_barrier_can_be_passed_without_waiting(run):
    @T.prim_func
    def main(B: T.Tensor((64,), "int32")):
        with T.Kernel(1, threads=128):
            box = T.alloc_shared((64,), "int32")
            thread = T.get_thread_binding()
            if thread < 64:
                T.sync_threads(1, 128)
                B[thread] = box[63 - thread]
            else:
                box[thread - 64] = thread
                T.named_barrier_arrive(1, 128)

    np.testing.assert_array_equal(run(main, out_idx=-1), np.arange(127, 63, -1))


@pytest.mark.parametrize("columns, signalled", [(64, True), (24, True), (24, False)])
def test_blocks_of_a_cluster_pass_tiles_round(both, columns, signalled):
    @T.prim_func
    def main(A: T.Tensor((8, 4, 64), "float32"), B: T.Tensor((8, 4, columns), "float32")):
        with T.ClusterKernel(8, threads=64, cluster_dims=4) as block:
            own = T.alloc_shared((4, 64), "float32")
            given = T.alloc_shared((4, 64), "float32")
            landed = T.alloc_cluster_barrier(1)
            neighbour = (T.block_rank_in_cluster() + 1) % T.get_cluster_size()
            T.copy(A[block, :, :], own)
            T.copy_cluster(
                own[:, :columns],
                given[:, :columns],
                dst_block=neighbour,
                remote_barrier=landed if signalled else None,
            )
            if signalled:
                T.barrier_wait(landed, 0)
            else:
                T.cluster_sync()
            T.copy(given[:, :columns], B[block, :, :])

    a = np.arange(8 * 4 * 64, dtype=np.float32).reshape(2, 4, 4, 64)
    want = np.roll(a, 1, axis=1).reshape(8, 4, 64)[..., :columns]
    np.testing.assert_array_equal(both(main, a.reshape(8, 4, 64)), want)


def test_blocks_in_a_mask_share_the_first_ones_load(both):
    @T.prim_func
    def main(A: T.Tensor((4, 16, 64), "float16"), B: T.Tensor((4, 16, 64), "float16")):
        with T.ClusterKernel(4, threads=128, cluster_dims=4) as block:
            tile = T.alloc_shared((16, 64), "float16")
            T.copy_cluster(A[block, :, :], tile, cluster_mask=0b0110)
            T.copy(tile, B[block, :, :])

    (a,) = small_numbers(np.float16, (4, 16, 64))
    np.testing.assert_array_equal(both(main, a), a[[0, 1, 1, 3]])


@pytest.mark.parametrize("paired", [False, True])
def test_products_into_tensor_memory(blackwell, paired):
    blocks = 2 if paired else 1

    @T.prim_func
    def main(
        A: T.Tensor((256, 192), "float16"),
        B: T.Tensor((192, 128), "float16"),
        C: T.Tensor((256, 128), "float32"),
    ):
        with T.ClusterKernel(2, threads=128, cluster_dims=blocks) as block:
            a = T.alloc_shared((2, 128, 64), "float16")
            b = T.alloc_shared((2, 64, 128 // blocks), "float16")
            c = T.alloc_tmem((128, 128), "float32")
            full = T.alloc_cluster_barrier([32 * blocks] * 2)
            free = T.alloc_cluster_barrier([1, 1])
            done = T.alloc_barrier(1)
            rank = T.block_rank_in_cluster()
            if T.get_warp_idx() == 0:
                for k in range(3):
                    T.barrier_wait(free[k % 2], k // 2 + 1)
                    T.tma_copy(A[block * 128, k * 64], a[k % 2, :, :], barrier=full[k % 2])
                    T.tma_copy(B[k * 64, rank * 64], b[k % 2, :, :], barrier=full[k % 2])
                    T.mbarrier_arrive(full[k % 2], 0)
            elif T.get_warp_idx() == 1 and rank == 0:
                for k in range(3):
                    T.barrier_wait(full[k % 2], k // 2)
                    T.tcgen05_gemm(
                        a[k % 2, :, :],
                        b[k % 2, :, :],
                        c,
                        clear_accum=k == 0,
                        mbar=free[k % 2],
                        use_2cta=paired,
                    )
                T.tcgen05_mma_arrive(done, arrive_2cta=paired)
            T.barrier_wait(done, 0)
            T.copy(c, C[block * 128, 0])

    a, b = small_numbers(np.float16, (256, 192), (192, 128))
    np.testing.assert_array_equal(blackwell(main, a, b), product(a, b))


@pytest.mark.parametrize("rows, threads", [(128, 128), (128, 256), (64, 128)])
def test_a_result_becomes_an_operand_in_tensor_memory(blackwell, rows, threads):
    @T.prim_func
    def main(
        A: T.Tensor((rows, 64), "float16"),
        B: T.Tensor((64, 64), "float16"),
        C: T.Tensor((rows, 64), "float32"),
    ):
        with T.Kernel(1, threads=threads):
            a = T.alloc_shared((rows, 64), "float16")
            b = T.alloc_shared((64, 64), "float16")
            sums = T.alloc_tmem((2, rows, 64), "float32")
            operand = T.alloc_tmem((rows, 64), "float16")
            held = T.alloc_fragment((rows, 64), "float32")
            T.copy(A, a)
            T.copy(B, b)
            T.gemm(a, b, sums[0, :, :], clear_accum=True)
            for half in T.unroll(2):
                T.copy(sums[0, :, half * 32 : half * 32 + 32], held[:, half * 32 : half * 32 + 32])
            T.copy(held, operand)
            T.fill(sums[1, :, :], 1)
            T.gemm(operand, b, sums[1, :, :])
            T.copy(sums[1, :, :], C)

    a, b = small_numbers(np.float16, (rows, 64), (64, 64))
    np.testing.assert_array_equal(blackwell(main, a, b), product(product(a, b), b) + 1)


def test_each_warp_can_vote_on_its_own_rows(blackwell):
    @T.prim_func
    def main(A: T.Tensor((128, 32), "float32"), B: T.Tensor((128, 32), "float32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_tmem((128, 32), "float32")
            held = T.alloc_fragment((128, 32), "float32")
            T.copy(A, tile)
            wanted = T.any_sync(A[T.get_thread_binding(), 0] > 0)
            if wanted != 0:
                T.copy(tile, held)
                for i, j in T.Parallel(128, 32):
                    held[i, j] *= 3
                T.copy(held, tile)
            T.copy(tile, B)

    a = -np.ones((128, 32), np.float32)
    a[40, 0] = a[127, 0] = 1
    np.testing.assert_array_equal(blackwell(main, a), a * np.repeat([1, 3, 1, 3], 32)[:, None])


@pytest.mark.parametrize("left_type", ["float8_e4m3fn", "float4_e2m1fn"])
def test_products_with_scales(blackwell, left_type):
    tile_type = T.float4_e2m1_unpacked if left_type == "float4_e2m1fn" else left_type

    @T.prim_func
    def main(
        A: T.Tensor((128, 128), left_type),
        B: T.Tensor((128, 128), "float8_e4m3fn"),
        S: T.Tensor((2, 128), "uint32"),
        C: T.Tensor((128, 128), "float32"),
    ):
        with T.Kernel(1, threads=128):
            a = T.alloc_shared((128, 128), tile_type)
            b = T.alloc_shared((128, 128), "float8_e4m3fn")
            words = T.alloc_shared((2, 128), "uint32")
            c = T.alloc_tmem((128, 128), "float32")
            a_scales, b_scales = T.alloc_tmem((128, 4), "uint32"), T.alloc_tmem((128, 4), "uint32")
            landed, done = T.alloc_barrier(32), T.alloc_barrier(1)
            if T.get_warp_idx() == 0:
                for source, tile in ((A, a), (B, b), (S, words)):
                    T.tma_copy(source, tile, barrier=landed)
                T.barrier_arrive(landed)
                T.barrier_wait(landed, 0)
                T.tcgen05_sf_warp_transpose(words)
                T.tcgen05_cp_warpx4(words[0, :], a_scales)
                T.tcgen05_cp_warpx4(words[1, :], b_scales)
                T.tcgen05_gemm_blockscaled(
                    a, b, c, a_scales, b_scales, transpose_B=True, clear_accum=True, mbar=done,
                    k_start=64, sf_a_granularity_k=32, sf_b_granularity_k=64,
                )  # fmt: skip
            T.barrier_wait(done, 0)
            T.copy(c, C)

    a, b = small_numbers(np.float32, (128, 128), (128, 128))
    exponents = np.random.default_rng(1).integers(125, 130, (2, 128, 4), np.uint8)
    k = 64 + np.arange(128)
    scales = 2.0 ** (exponents.astype(int) - 127)
    want = product(a * scales[0][:, k // 32 % 4], (b * scales[1][:, k // 64 % 4]).T)
    left = a.astype(getattr(ml_dtypes, left_type))
    if left_type == "float4_e2m1fn":
        # TMA needs these at a multiple of 32 bytes.
        codes, left = left.view(np.uint8), aligned_zeros(128 * 64, 32).reshape(128, 64)
        left[:] = codes[:, ::2] | codes[:, 1::2] << 4
    got = blackwell(main, left, b.astype(ml_dtypes.float8_e4m3fn), exponents.view(np.uint32)[..., 0])
    np.testing.assert_array_equal(got, want)


def test_four_rows_at_a_time(blackwell):
    @T.prim_func
    def main(A: T.Tensor((50, 128), "float16"), B: T.Tensor((4, 64), "float16")):
        with T.Kernel(1, threads=128):
            rows = T.alloc_shared((4, 64), "float16")
            landed = T.alloc_barrier(1)
            if T.shuffle_elect(0):
                T.mbarrier_arrive_expect_tx(landed, T.tma_gather4_bytes(64, "float16"))
                T.tma_gather4(A, rows, 64, [5, 49, 0, 17], barrier=landed)
                T.barrier_wait(landed, 0)
                T.tma_scatter4(rows, B, 0, [3, 2, 1, 0])
                T.tma_store_arrive()
                T.tma_store_wait()

    (a,) = small_numbers(np.float16, (50, 128))
    np.testing.assert_array_equal(blackwell(main, a), a[[17, 0, 49, 5], 64:])


def test_blocks_take_over_launches(blackwell):
    @T.prim_func
    def main(B: T.Tensor((20,), "int32")):
        with T.Kernel(20, threads=1) as block:
            answer = T.alloc_shared((4,), "uint32")
            answered = T.alloc_barrier(1)
            work = T.alloc_var("int32", init=block)
            for turn in range(20):
                B[work] = work * 2
                T.mbarrier_arrive_expect_tx(answered, 16)
                T.clc_try_cancel(answer, answered)
                T.barrier_wait(answered, turn)
                if T.clc_is_canceled(answer) == 0:
                    break
                work = T.clc_get_first_ctaid_x(answer)

    np.testing.assert_array_equal(blackwell(main), np.arange(20) * 2)


def misuse(kind):
    @T.prim_func
    def main(A: T.Tensor((128, 100), "float16"), B: T.Tensor((128, 128), "float16")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((128, 32), "float16")
            c = T.alloc_fragment((32, 128), "float32")
            if kind == "barrier":
                T.barrier_arrive(T.alloc_barrier(1))  # barrier
            if kind == "stride":
                T.tma_copy(tile, A[0, 0])  # stride
            if kind == "rows":
                T.wgmma_gemm(tile[:32, :], tile, c, transpose_B=True)  # rows
            if kind in ("memory", "columns", "element"):
                wide = T.alloc_tmem((128, 640 if kind == "columns" else 32), "float32")  # memory columns
                T.clear(wide[:, :32])
            if kind == "element":
                B[0, 0] = wide[0, 0]  # element

    return main


@pytest.mark.parametrize(
    "kind, target, words",
    [
        ("barrier", SM_80, "needs sm_90 or later, but the target is sm_80"),
        ("stride", SM_90, "the rows of `A` are not contiguous, a multiple of 16 bytes apart"),
        ("rows", SM_90, "64 rows"),
        ("rows", SM_100, "`T.wgmma_gemm` needs sm_90"),
        ("memory", SM_90, "tensor memory needs sm_100"),
        ("columns", SM_100, "640 columns of tensor memory, but there are 512"),
        ("element", SM_100, "only GEMMs and copies can reach"),
    ],
)
def test_what_the_hardware_lacks_is_refused_at_its_line(kind, target, words):
    with pytest.raises(tilelang.CompileError) as refusal:
        tilelang.compile(misuse(kind), target=target)
    with open(__file__) as file:
        (line,) = (n for n, text in enumerate(file, 1) if kind in text.partition("  # ")[2].split())
    assert words in str(refusal.value) and f"test_by_hand.py:{line}" in str(refusal.value)


def test_a_load_can_arrive_at_its_own_barrier(hopper):
    @T.prim_func
    def main(X: T.Tensor((3, 256), "float32"), Y: T.Tensor((3, 256), "float32")):
        with T.Kernel(1, threads=128):
            row = T.alloc_shared((256,), "float32")
            loaded = T.alloc_barrier(1)
            for step in T.serial(3):
                T.tma_copy(X[step, :], row, barrier=loaded, annotations={"emit_arrive": 1})
                T.mbarrier_wait_parity(loaded, step % 2)
                for i in T.Parallel(256):
                    Y[step, i] = row[255 - i]
                T.sync_threads()

    (x,) = small_numbers(np.float32, (3, 256))
    np.testing.assert_array_equal(hopper(main, x), x[:, ::-1])


def test_the_result_takes_the_place_of_tiles_that_are_done_with(hopper):
    @T.prim_func
    def main(X: T.Tensor((160, 256), "float32"), Y: T.Tensor((160, 256), "float32")):
        with T.Kernel(1, threads=256):
            source = T.alloc_shared((160, 256), "float32")
            held = T.alloc_fragment((160, 256), "float32")
            result = T.alloc_shared((160, 256), "float32")
            loaded = T.alloc_barrier(32)
            if T.get_thread_binding() < 32:
                T.tma_copy(X, source, barrier=loaded)
                T.mbarrier_arrive(loaded)
            T.mbarrier_wait_parity(loaded, 0)
            T.copy(source, held)
            T.mbarrier_wait_parity(loaded, 0)
            T.copy(held, result)
            T.copy(result, Y)

    (x,) = small_numbers(np.float32, (160, 256))
    np.testing.assert_array_equal(hopper(main, x), x)


@pytest.mark.parametrize("rewrites", [False, True])
def test_the_accelerator_reads_what_threads_stored_to_global_memory(rewrites, monkeypatch):
    @T.prim_func
    def main(X: T.Tensor((32, 64), "float32"), Y: T.Tensor((32, 64), "float32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((32, 64), "float32")
            loaded = T.alloc_barrier(128)
            if rewrites:
                for i, j in T.Parallel(32, 64):
                    X[i, j] = i - j
            T.tma_copy(X, tile, barrier=loaded)
            T.mbarrier_arrive(loaded)
            T.mbarrier_wait_parity(loaded, 0)
            T.copy(tile, Y)

    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    kernel = tilelang.compile(main, out_idx=1, target=SM_90)
    x = np.ones((32, 64), np.float32)
    np.testing.assert_array_equal(kernel(x), np.subtract.outer(range(32), range(64)) if rewrites else 1)
    before_load = kernel._ptx().partition(b"cp.async.bulk.tensor.2d.shared")[0]
    assert (b"fence.proxy.async.global" in before_load.rpartition(b"bar.sync")[2]) == rewrites


def test_no_load_can_move_above_the_wait_for_the_kernel_before():
    @T.prim_func
    def main(X: T.Tensor((64, 64), "float32"), Y: T.Tensor((64, 64), "float32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((16, 64), "float32")
            for step in T.Pipelined(4, num_stages=3):
                T.pdl_sync()
                T.copy(X[step * 16, 0], tile)
                for i, j in T.Parallel(16, 64):
                    Y[step * 16 + i, j] = tile[i, j] + X[0, 0]

    before, wait, after = tilelang.compile(main, target=SM_90)._ptx().partition(b"griddepcontrol.wait")
    assert wait and b"ld.global" not in before and b"cp.async" not in before and b"ld.global.nc" not in after


def test_a_product_is_awaited_where_its_result_is_used(monkeypatch):
    @T.prim_func
    def main(a: T.Tensor((64, 64), T.float16), c: T.Tensor((2, 64, 64), T.float32)):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((64, 64), T.float16)
            first, second = T.alloc_fragment((64, 64), T.float32), T.alloc_fragment((64, 64), T.float32)
            T.copy(a, tile)
            T.wgmma_gemm(tile, tile, first, clear_accum=True)
            T.wgmma_gemm(tile, tile, second, transpose_B=True, clear_accum=True)
            T.copy(first, c[0, :, :])
            T.wait_wgmma(0)
            T.copy(second, c[1, :, :])

    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    (a,) = small_numbers(np.float16, (64, 64))
    kernel = tilelang.compile(main, out_idx=1, target=SM_90)
    assert (kernel(a) == [product(a, a), product(a, a.T)]).all()
    assert kernel.get_kernel_source().count("warpgroup_wait<1>") == 1


def test_without_planned_barriers_a_tile_still_passes_between_operations(run):
    @T.prim_func
    def main(x: T.Tensor((32, 32), T.float32), y: T.Tensor((32, 32), T.float32)):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((32, 32), T.float32)
            for i, j in T.Parallel(32, 32):
                tile[j, i] = x[i, j]
            T.copy(tile, y)

    x = np.arange(1024, dtype=np.float32).reshape(32, 32)
    assert (run(main, x, out_idx=1, pass_configs={"tl.disable_thread_storage_sync": True}) == x.T).all()


def test_without_planned_barriers_a_tile_is_read_before_it_is_loaded_again(both):
    @T.prim_func
    def main(x: T.Tensor((3, 32, 32), T.float32), y: T.Tensor((3, 32, 32), T.float32)):
        T.annotate_pass_configs({"tl.disable_thread_storage_sync": True})
        with T.Kernel(1, threads=128):
            tile, landed = T.alloc_shared((32, 32), T.float32), T.alloc_barrier(128)
            for step in T.serial(3):
                T.tma_copy(x[step, :, :], tile, barrier=landed)
                T.barrier_arrive(landed)
                T.barrier_wait(landed, step % 2)
                T.copy(tile, y[step, :, :], disable_tma=True)

    x = np.arange(3072, dtype=np.float32).reshape(3, 32, 32)
    assert (both(main, x) == x).all()
