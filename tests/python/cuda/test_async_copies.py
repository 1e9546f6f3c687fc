"""`T.async_copy` stays in flight for as long as the program allows, and never longer than is safe."""

import random
import re
import runpy

import numpy as np
import pytest

import tilelang
import tilelang.language as T

SM_80 = {"kind": "cuda", "arch": "sm_80"}


def ring(stages, pending, steps=7):
    @T.prim_func
    def main(x: T.Tensor((steps, 512), "int32"), y: T.Tensor((512,), "int32")):
        with T.Kernel(1, threads=128):
            tiles = T.alloc_shared((stages, 512), "int32")
            total = T.alloc_fragment((512,), "int32")
            T.clear(total)
            for early in T.unroll(stages - 1):
                T.async_copy(x[early, :], tiles[early, :])
            for k in T.serial(steps):
                T.async_copy(x[(k + stages - 1) % steps, :], tiles[(k + stages - 1) % stages, :])
                if pending is not None:
                    T.ptx_wait_group(pending)
                    T.sync_threads()
                for i in T.Parallel(512):
                    total[i] += tiles[k % stages, 511 - i] * (k + 1)
                T.sync_threads()
            T.copy(total, y)

    return main


@pytest.mark.parametrize("stages, pending", [(2, 1), (2, 0), (2, None), (3, 2), (3, 5), (4, None)])
def test_a_ring_is_right_whatever_the_program_waits_for(run, stages, pending):
    x = np.arange(7 * 512, dtype=np.int32).reshape(7, 512)
    np.testing.assert_array_equal(run(ring(stages, pending), x, out_idx=1), np.arange(1, 8) @ x[:, ::-1])


def waits(program):
    return re.findall(r"cp_async_wait(<\d+>|_all)", tilelang.lower(program, SM_80).kernel_source)


def test_a_wait_that_is_enough_is_the_only_one_in_its_loop():
    assert waits(ring(2, 1)) == ["<1>", "<0>"]


def test_a_missing_wait_leaves_the_later_copies_in_flight():
    assert waits(ring(2, None)) == ["<1>", "<0>"]


def random_program(seed):
    rng = random.Random(seed)

    def block(counters, depth):
        lines = []
        for _ in range(rng.randint(1, 4)):
            slot = f"({rng.choice([*counters, '0'])} + {rng.randrange(3)}) % 3"
            tile, kind = rng.choice("ab"), rng.randrange(7 if depth < 2 else 5)
            if kind < 2:
                row = f"{rng.choice([*counters, '0'])} + {rng.randrange(4)}"
                lines.append(f"T.async_copy(x[{row}, :], {tile}[{slot}, :])")
            elif kind == 2:
                lines += [f"T.ptx_wait_group({rng.randrange(3)})", *["T.sync_threads()"] * rng.randrange(2)]
            elif kind < 5:
                lines += [
                    "for i in T.Parallel(256):",
                    f"    total[i] = total[i] * 3 % 9973 + {tile}[{slot}, 255 - i]",
                ]
            elif kind == 5:
                lines.append(f"for k{depth} in T.serial({rng.choice(['n', '4', 'n - 3'])}):")
                lines += ["    " + line for line in block([*counters, f"k{depth}"], depth + 1)]
            else:
                lines.append(f"if {rng.choice([*counters, 'n'])} % 2 == {rng.randrange(2)}:")
                lines += ["    " + line for line in block(counters, depth + 1)]
        return lines

    body = "\n        ".join(line for _ in range(3) for line in block([], 0))
    return f"""
import tilelang.language as T
@T.prim_func
def main(x: T.Tensor((8, 256), "int32"), n: T.int32, y: T.Tensor((256,), "int32")):
    with T.Kernel(1, threads=64):
        a, b = T.alloc_shared((3, 256), "int32"), T.alloc_shared((3, 256), "int32")
        last = T.alloc_shared((3, 256), "int32")
        total = T.alloc_fragment((256,), "int32")
        T.fill(a, 1)
        T.fill(b, 2)
        T.clear(total)
        {body}
        T.copy(total, last[0, :])
        for i in T.Parallel(256):
            y[i] = last[0, 255 - i]
"""


@pytest.mark.parametrize("seed", range(40))
def test_random_copies_and_waits_never_race(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    (tmp_path / "program.py").write_text(random_program(seed))
    main = runpy.run_path(str(tmp_path / "program.py"))["main"]
    x = np.random.default_rng(seed).integers(0, 100, (8, 256), dtype=np.int32)
    on_gpu, on_cpu = (tilelang.compile(main, out_idx=2, target=target)(x, 3) for target in (SM_80, "c"))
    np.testing.assert_array_equal(on_gpu, on_cpu)


def neighbouring_copies(second):
    @T.prim_func
    def main(x: T.Tensor((3, 512), "int32"), y: T.Tensor((512,), "int32")):
        with T.Kernel(1, threads=128):
            tiles, other = T.alloc_shared((2, 512), "int32"), T.alloc_shared((512,), "int32")
            T.copy(x[0, :], tiles[0, :], prefer_instruction="cp_async")
            T.copy(x[1, :], other, prefer_instruction="cp_async")
            T.copy(x[2, :], tiles[second, :], prefer_instruction="cp_async")
            for i in T.Parallel(512):
                y[i] = tiles[0, 511 - i] + other[511 - i] + tiles[second, 511 - i]

    return main


@pytest.mark.parametrize("second, count", [(1, 1), (0, 2)])
def test_plain_copies_share_a_wait_unless_one_overwrites_another(run, second, count):
    x = np.arange(3 * 512, dtype=np.int32).reshape(3, 512)
    expected = x[0 if second else 2] + x[1] + x[2]
    np.testing.assert_array_equal(run(neighbouring_copies(second), x, out_idx=1), expected[::-1])
    assert waits(neighbouring_copies(second)) == ["_all"] * count


def copies_by_hand(waits_between):
    @T.prim_func
    def main(x: T.Tensor((4, 512), "int32"), y: T.Tensor((512,), "int32")):
        with T.Kernel(1, threads=128):
            tile, t = T.alloc_shared((4, 512), "int32"), T.get_thread_binding()
            for row in T.serial(4):
                at = (t + row * 32) % 128 * 4
                to = T.access_ptr(tile[0 if waits_between else row, at], "w", 4)
                T.ptx_cp_async(to, T.access_ptr(x[row, at], "r", 4), 4)
                T.ptx_commit_group()
                if waits_between:
                    T.ptx_wait_group(0)
            T.ptx_wait_group(0)
            T.copy(tile[0 if waits_between else 3, :], y)

    return main


@pytest.mark.parametrize("waits_between", [False, True])
def test_copies_in_flight_have_no_barrier_between_them(run, waits_between):
    x = np.arange(4 * 512, dtype=np.int32).reshape(4, 512)
    np.testing.assert_array_equal(run(copies_by_hand(waits_between), x, out_idx=1), x[3])
    source = tilelang.lower(copies_by_hand(waits_between), SM_80).kernel_source
    assert source.count("__syncthreads") == 1 + waits_between
