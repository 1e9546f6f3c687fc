"""Accesses that are as wide as the chip allows, however the program spells them."""

import re

import numpy as np
import pytest
import torch

import tilelang
import tilelang.language as T

SM_80, SM_90 = ({"kind": "cuda", "arch": arch} for arch in ("sm_80", "sm_90a"))


def global_accesses(program, target=SM_90, **options):
    ptx = tilelang.compile(program, target=target, **options).ptx
    return {
        re.sub(r"\.nc|\.[usbf]32", "", each) for each in re.findall(r"\b(?:ld|st|red|atom)\.global\S*", ptx)
    }


def through_data():
    @T.prim_func
    def main(x: T.Tensor((64, 4, 32), "float16"), y: T.Tensor((64, 4, 32), "float16")):
        with T.Kernel(1, threads=128):
            held = T.alloc_fragment((64, 128), "float16")
            T.copy(T.Tensor((64, 128), "float16", x.data), held)
            T.copy(held, T.Tensor((64, 128), "float16", y.data))

    return main


def long_vector():
    @T.prim_func
    def main(x: T.Tensor((32, 208), "float16"), y: T.Tensor((32, 208), "float16")):
        with T.Kernel(1, threads=32):
            for i in T.vectorized(208):
                y[T.get_thread_binding(), i] = x[T.get_thread_binding(), i]

    return main


def by_words(size=256):
    @T.prim_func
    def main(x: T.Tensor((size,), "float16"), y: T.Tensor((size,), "float16")):
        with T.Kernel(1, threads=32):
            at = T.get_thread_binding() * 8
            T.stg128(y[at : at + 8], T.ldg128(x[at : at + 8]))

    return main


@pytest.mark.parametrize("program", [through_data, long_vector, by_words])
def test_a_move_takes_16_bytes_at_a_time(program):
    assert global_accesses(program()) == {"ld.global.v4", "st.global.v4"}


@pytest.mark.parametrize("program", [through_data(), long_vector(), by_words(), by_words(101)])
def test_a_move_is_right(run, program):
    x = np.random.default_rng(0).normal(size=[*map(int, program.params[0].shape)]).astype(np.float16)
    np.testing.assert_array_equal(run(program, x, out_idx=1), x)


def test_neighbours_keep_their_order_with_the_statements_between_them(run):
    @T.prim_func
    def main(x: T.Tensor((64, 4), "int32"), y: T.Tensor((64, 4), "int32")):
        with T.Kernel(1, threads=64):
            row = T.get_thread_binding()
            first = x[row, 0]
            x[row, 1] = first + 10
            y[row, 0] = x[row, 1]
            y[row, 1] = y[row, 0] + T.if_then_else(row < 9, x[row, 2] + x[row, 3], 0)
            y[row, 2] = x[row, 2]
            y[row, 3] = 5
            y[row, 2] = 7

    x = np.arange(256, dtype=np.int32).reshape(64, 4)
    first = x[:, 0] + 10
    second = first + np.where(np.arange(64) < 9, x[:, 2] + x[:, 3], 0)
    expected = np.stack([first, second, np.full(64, 7), np.full(64, 5)], 1)
    np.testing.assert_array_equal(run(main, x, out_idx=1), expected)


def added_tiles(dtype, scope="fragment", shape=(32, 128)):
    @T.prim_func
    def main(x: T.Tensor((96, 128), dtype), y: T.Tensor(shape, dtype)):
        with T.Kernel(3, threads=128) as block:
            held = getattr(T, f"alloc_{scope}")((32, 128), dtype)
            T.copy(x[block * 32, 0], held)
            T.atomic_add(y[0:32, 0:128], held)

    return main


@pytest.mark.parametrize("scope", ["fragment", "shared"])
@pytest.mark.parametrize(
    "dtype, target, instruction",
    [
        ("float32", SM_90, "red.global.add.v4"),
        ("float16", SM_90, "red.global.add.noftz.v4.f16x2"),
        ("bfloat16", SM_90, "red.global.add.noftz.v4.bf16x2"),
        ("float16", SM_80, "red.global.add.noftz.f16x2"),
    ],
)
def test_atomic_adds_are_vectors(dtype, target, instruction, scope):
    accesses = global_accesses(added_tiles(dtype, scope), target, pass_configs={"tl.disable_tma_lower": True})
    assert {each for each in accesses if "add" in each} == {instruction}


@pytest.mark.parametrize("shape", [(32, 128), (30, 120), (30, 123)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_vector_atomics_add_each_element_once(run, dtype, shape):
    x = torch.randint(-9, 9, (96, 128), generator=torch.Generator().manual_seed(0)).to(getattr(torch, dtype))
    y = torch.ones(shape, dtype=x.dtype)
    run(added_tiles(dtype, shape=shape), x, y)
    assert torch.equal(y, 1 + x.reshape(3, 32, 128).sum(0)[: shape[0], : shape[1]])


def halves(rows_of_second):
    @T.prim_func
    def main(x: T.Tensor((128, 64), "float16"), y: T.Tensor((128, 64), "float16")):
        with T.Kernel(1, threads=128):
            top, bottom = T.alloc_shared((64, 64), "float16"), T.alloc_shared((64, 64), "float16")
            T.copy(x[0:64, :], top)
            T.copy(x[64:128, :], bottom)
            T.copy(top, y[0:64, :])
            T.copy(bottom, y[rows_of_second : rows_of_second + 64, :])

    return main


@pytest.mark.parametrize("second, stores", [(64, 2), (32, 0)])
def test_stores_to_one_tensor_use_tma_unless_they_meet(second, stores):
    assert len(re.findall(r"tl::tma_store_2d", tilelang.lower(halves(second), SM_90).kernel_source)) == stores


def gemm(keeps_registers=False, through_registers=False, overlaps=False, c_code="", **schedule):
    @T.prim_func
    def main(x: T.Tensor((128, 256), "float16"), w: T.Tensor((256, 128), "float16"), y: T.Tensor((128, 128))):
        with T.Kernel(1, threads=128):
            a, b = T.alloc_shared((128, 32), "float16"), T.alloc_shared((32, 128), "float16")
            held, c = T.alloc_fragment((128, 32), "float16"), T.alloc_fragment((128, 128), "float32")
            if overlaps:
                T.annotate_restrict_buffers(x, y)
            if keeps_registers:
                T.disable_warp_group_reg_alloc()
            T.clear(c)
            for k in T.Pipelined(8, **schedule):
                T.copy(x[0, k * 32], a)
                T.copy(w[k * 32, 0], b)
                if through_registers:
                    T.copy(a, held)
                T.gemm(held if through_registers else a, b, c)
            if c_code:
                T.import_source(c_code)
                for i, j in T.Parallel(128, 128):
                    c[i, j] = T.call_extern("float32", "twice", c[i, j])
            T.copy(c, y)

    return main


@pytest.mark.parametrize("target", [SM_80, SM_90])
def test_a_copy_from_a_ring_to_a_fragment_is_by_ldmatrix(target):
    ptx = tilelang.compile(gemm(through_registers=True, num_stages=3), target=target).ptx
    assert "ldmatrix" in ptx and "ld.shared" not in ptx


DOUBLE = "__device__ inline float twice(float x) {{ {} return 2 * x; }}"


@pytest.mark.parametrize(
    "options", [{"through_registers": True}, {"overlaps": True}, {"c_code": DOUBLE.format("")}]
)
def test_a_pipelined_gemm_is_right(target, options):
    x, w = (
        np.random.default_rng(0).integers(-2, 3, shape).astype(np.float16)
        for shape in [(128, 256), (256, 128)]
    )
    y = tilelang.compile(gemm(num_stages=3, **options), out_idx=2, target=target)(x, w)
    np.testing.assert_array_equal(y, x.astype(np.float32) @ w * (1 + ("c_code" in options)))


@pytest.mark.parametrize(
    "statement, has_producer",
    [("", True), ("/* needs no sync */", True), ("__syncthreads();", False), ("x += blockDim.x;", False)],
)
def test_c_code_costs_the_producer_only_if_it_may_count_threads(statement, has_producer):
    source = tilelang.lower(gemm(num_stages=3, c_code=DOUBLE.format(statement)), SM_90).kernel_source
    assert ("tma_load" in source) == has_producer


def test_tensors_that_may_overlap_keep_a_pipeline_that_writes_none():
    assert "cp_async_wait<1>" in tilelang.lower(gemm(num_stages=3, overlaps=True), SM_80).kernel_source


def test_tensors_that_may_overlap_keep_the_producer_until_one_is_written():
    assert "tma_load" in tilelang.lower(gemm(num_stages=3, overlaps=True), SM_90).kernel_source


def test_a_kernel_that_keeps_its_registers_does_not_spill():
    assert tilelang.compile(gemm(keeps_registers=True, num_stages=3), target=SM_90).n_spills == 0


@pytest.mark.parametrize("target", [SM_80, SM_90])
def test_stage_gives_the_depth_of_a_pipeline(target):
    by_stage, by_count = gemm(order=[0, 1, 2], stage=[0, 0, 2]), gemm(num_stages=3)
    assert tilelang.lower(by_stage, target).kernel_source == tilelang.lower(by_count, target).kernel_source


def through_pointer():
    @T.prim_func
    def main(
        table: T.Tensor((1,), T.ptr), whole: T.Tensor((4104,), "float16"), y: T.Tensor((1024,), "float16")
    ):
        with T.Kernel(1, threads=128):
            x = T.make_tensor(table[0], (4, 1024), "float16")
            tile, total = T.alloc_shared((1024,), "float16"), T.alloc_fragment((1024,), "float16")
            T.copy(whole[0:1024], total)
            for k in T.Pipelined(4, num_stages=2):
                T.copy(x[k, :], tile)
                for i in T.Parallel(1024):
                    total[i] += tile[1023 - i]
            T.copy(total, y)

    return main


@pytest.mark.parametrize("skipped", [0, 1, 4, 8])
def test_a_tensor_at_an_address_is_pipelined_whatever_its_alignment(monkeypatch, skipped):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    whole = (torch.arange(4104) % 13).half()
    kernel = tilelang.compile(through_pointer(), out_idx=2, target=SM_80)
    result = kernel(torch.tensor([whole[skipped:].data_ptr()]), whole)
    assert torch.equal(result, whole[:1024] + whole[skipped : skipped + 4096].view(4, 1024).sum(0).flip(0))
    assert "cp_async<16>" in kernel.get_kernel_source()


def scattered_fours(from_vector):
    @T.prim_func
    def main(x: T.Tensor((8, 64), "float32"), rows: T.Tensor((8,), "int32"), y: T.Tensor((4, 64), "float32")):
        with T.Kernel(1, threads=128):
            for i, j in T.Parallel(8, 16):
                T.atomic_addx4(
                    y[rows[i], j * 4], x[i, T.Ramp(j * 4, 1, 4)] * 1 if from_vector else x[i, j * 4]
                )

    return main


@pytest.mark.parametrize("from_vector", [False, True])
def test_four_neighbours_are_added_by_one_instruction(run, from_vector):
    x, y = np.arange(512, dtype=np.float32).reshape(8, 64), np.zeros((4, 64), np.float32)
    run(scattered_fours(from_vector), x, np.array([0, 3, 3, 9, -1, 1, 0, 0], np.int32), y)
    np.testing.assert_array_equal(y, [x[0] + x[6] + x[7], x[5], 0 * x[0], x[1] + x[2]])
    updates = {each for each in global_accesses(scattered_fours(from_vector)) if not each.startswith("ld")}
    assert updates and all(".v4" in each for each in updates)


def test_a_gather_loads_each_index_once_and_needs_no_guard_that_the_grid_implies():
    n, m = T.dynamic("n"), T.dynamic("m")

    @T.prim_func
    def main(
        x: T.Tensor((m, 64), "float16"), rows: T.Tensor((n,), "int32"), y: T.Tensor((n, 2, 16, 64), "float16")
    ):
        with T.Kernel(n * 2, threads=128) as block:
            tile = T.alloc_shared((16, 64), "float16")
            for i, j in T.Parallel(16, 64):
                tile[i, j] = x[rows[block // 2 + i], j]
            T.copy(tile, y[block // 2, block % 2, :, :])

    source = tilelang.lower(main, SM_80).kernel_source.split("__global__")[1]
    assert source.count("rows[") == 1 and source.count("< n") == 1


def serial_walk(in_place):
    @T.prim_func
    def main(x: T.Tensor((60, 24), "float32"), y: T.Tensor((60, 24), "float32")):
        with T.Kernel(1, threads=64):
            row, total = T.get_thread_binding(), T.alloc_var("float32")
            for j in T.serial(24):
                total = total * 0.5 + (y[row, T.max(j - 1, 0)] if in_place else x[row, j])
                y[row, j] = total

    return main


@pytest.mark.parametrize("in_place", [False, True])
def test_a_serial_walk_is_widened_unless_it_reads_what_it_writes(run, in_place):
    x = np.arange(60 * 24, dtype=np.float32).reshape(60, 24) % 5
    y, expected, total = x.copy(), x.copy(), 0
    for j in range(24):
        expected[:, j] = total = total * 0.5 + (expected[:, max(j - 1, 0)] if in_place else x[:, j])
    run(serial_walk(in_place), x, y)
    np.testing.assert_allclose(y, expected, rtol=1e-6)
    assert in_place or global_accesses(serial_walk(in_place)) == {"ld.global.v4", "st.global.v4"}


def window():
    @T.prim_func
    def main(
        x: T.Tensor((T.dynamic("n"), 128), "float16"),
        at: T.Tensor((1,), "int32"),
        y: T.Tensor((64, 128), "float16"),
    ):
        with T.Kernel(1, threads=128):
            held = T.alloc_fragment((64, 128), "float16")
            T.copy(x[at[0], 0], held)
            T.copy(held, y)

    return main


@pytest.mark.parametrize("first", [-(2**31), -64, -1, 0, 36, 37, 99, 2**31 - 20])
def test_a_tile_is_unguarded_only_where_all_of_it_is_inside(run, first):
    x = (np.arange(100 * 128) % 1999 + 1).astype(np.float16).reshape(100, 128)
    expected = [x[row] if 0 <= row < 100 else 0 * x[0] for row in range(first, first + 64)]
    np.testing.assert_array_equal(run(window(), x, np.array([first], np.int32), out_idx=2), expected)


def test_halves_are_compared_as_their_floats_are(run):
    @T.prim_func
    def main(a: T.Tensor((64,), "float16"), b: T.Tensor((64,), "float16"), y: T.Tensor((6, 64), "bool")):
        with T.Kernel(1, threads=64):
            for i in T.Parallel(64):
                x, z = a[i], b[i]
                for row, holds in enumerate([x == z, x != z, x < z, x >= z, x > 0, T.float32(x) < 0.1]):
                    y[row, i] = holds

    values = np.array([0, -0.0, 6e-8, 0.1, -1, np.inf, -np.inf, np.nan], np.float16)
    a, b = values.repeat(8), np.tile(values, 8)
    expected = [a == b, a != b, a < b, a >= b, a > 0, a.astype(np.float32) < np.float32(0.1)]
    np.testing.assert_array_equal(run(main, a, b, out_idx=2), expected)


def test_halves_are_negated_and_bounded_as_their_floats_are(run):
    @T.prim_func
    def main(a: T.Tensor((64,), "float16"), b: T.Tensor((64,), "float16"), y: T.Tensor((3, 64), "float16")):
        with T.Kernel(1, threads=64):
            i = T.get_thread_binding()
            y[0, i], y[1, i], y[2, i] = T.min(a[i], b[i]), T.max(a[i], b[i]), -a[i]

    values = np.array([0, -0.0, 6e-8, 0.1, -1, np.inf, -np.inf, np.nan], np.float16)
    a, b = values.repeat(8), np.tile(values, 8)
    result = run(main, a, b, out_idx=2)
    np.testing.assert_array_equal(result, [np.fmin(a, b), np.fmax(a, b), -a])
    assert (np.signbit(result[2, :56]) != np.signbit(a[:56])).all()


def test_several_stores_to_one_tensor_are_widened_and_stay_in_order(run):
    @T.prim_func
    def main(x: T.Tensor((16, 64), "float32"), y: T.Tensor((16, 128), "float32")):
        with T.Kernel(1, threads=128):
            for i, j in T.Parallel(16, 64):
                y[i, j] = 7
                y[i, 64 + j] = x[i, j]
                y[i, j] = -x[i, j]

    x = np.arange(1024, dtype=np.float32).reshape(16, 64)
    np.testing.assert_array_equal(run(main, x, out_idx=1), np.hstack([-x, x]))
    assert global_accesses(main) == {"ld.global.v4", "st.global.v4"}


@pytest.mark.parametrize("half, is_wide", [(32, True), (30, False)])
def test_a_choice_between_two_runs_is_a_run(run, half, is_wide):
    @T.prim_func
    def main(x: T.Tensor((16, 64), "float32"), y: T.Tensor((16, 64), "float32")):
        with T.Kernel(1, threads=128):
            for i, j in T.Parallel(16, 64):
                y[i, j] = x[i, T.if_then_else(j < half, j + 32, j - 16)]

    x, j = np.arange(1024, dtype=np.float32).reshape(16, 64), np.arange(64)
    np.testing.assert_array_equal(run(main, x, out_idx=1), x[:, np.where(j < half, j + 32, j - 16)])
    assert not is_wide or global_accesses(main) == {"ld.global.v4", "st.global.v4"}


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_rotated_halves_are_chosen_and_negated_in_pairs(run, dtype):
    @T.prim_func
    def main(x: T.Tensor((16, 64), dtype), y: T.Tensor((16, 64), dtype)):
        with T.Kernel(1, threads=128):
            for i, j in T.Parallel(16, 64):
                rotated = T.if_then_else(j < 32, -x[i, j + 32], x[i, j - 32])
                y[i, j] = x[i, j] * x[i, j] + rotated * x[i, j]

    x = (torch.arange(1024) % 13 - 6).view(16, 64).to(getattr(torch, dtype))
    assert torch.equal(run(main, x, out_idx=1), x * x + torch.cat([-x[:, 32:], x[:, :32]], 1) * x)


def masked_rows():
    @T.prim_func
    def main(
        x: T.Tensor((16, 64), "float32"), y: T.Tensor((16, 64), "float32"), z: T.Tensor((16, 64), "float32")
    ):
        with T.Kernel(1, threads=128):
            for i, j in T.Parallel(16, 64):
                z[i, j] = x[i, j] + 1
                if i % 3 == 0:
                    y[i, j] = x[i, j] * 2

    return main


def test_a_store_under_a_condition_on_its_row_is_widened(run):
    x = np.arange(1024, dtype=np.float32).reshape(16, 64)
    y = -x
    np.testing.assert_array_equal(run(masked_rows(), x, y, out_idx=2), x + 1)
    np.testing.assert_array_equal(y, np.where(np.arange(16)[:, None] % 3 == 0, 2 * x, -x))
    assert global_accesses(masked_rows()) == {"ld.global.v4", "st.global.v4"}
