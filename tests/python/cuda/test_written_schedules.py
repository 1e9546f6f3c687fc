"""`order=`, `stage=` and `group=` move statements as they say, and never change a result."""

import random
import re
import runpy

import numpy as np
import pytest
from chips import SM_80, SM_90, product, small_numbers, source_of

import tilelang
import tilelang.language as T


def two_products(steps, **schedule):
    @T.prim_func
    def main(
        q: T.Tensor((64, 32), "float16"),
        keys: T.Tensor((steps * 64 + 64, 32), "float16"),
        values: T.Tensor((steps * 64 + 64, 32), "float16"),
        o: T.Tensor((64, 32), "float32"),
    ):
        with T.Kernel(1, threads=128):
            q_tile, k_tile, v_tile = (T.alloc_shared((64, 32), "float16") for _ in range(3))
            s, p = T.alloc_fragment((64, 64), "float32"), T.alloc_fragment((64, 64), "float16")
            total = T.alloc_fragment((64, 32), "float32")
            T.copy(q, q_tile)
            T.clear(total)
            for k in T.Pipelined(steps, **schedule):
                T.copy(keys[k * 64, 0], k_tile)
                T.gemm(q_tile, k_tile, s, transpose_B=True, clear_accum=True)
                T.copy(s, p)
                T.copy(values[k * 64, 0], v_tile)
                T.gemm(p, v_tile, total)
            T.copy(total, o)

    return main


SKEWED = {"num_stages": 2, "order": [-1, 0, 2, -1, 1], "stage": [-1, 0, 0, -1, 1]}
SCHEDULES = [
    SKEWED,
    {**SKEWED, "num_stages": 1},
    {"num_stages": 1},
    # The second product needs a `p` that the next iteration has already overwritten.
    {"order": [0, 1, 2], "stage": [0, 1, 3], "group": [[0, 3], [1, 2], [4]]},
]


@pytest.mark.parametrize("steps", [0, 1, 4])
@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_a_schedule_keeps_the_result(run, schedule, steps):
    q, keys, values = small_numbers(np.float16, (64, 32), *[(steps * 64 + 64, 32)] * 2)
    result = run(two_products(steps, **schedule), q, keys, values, out_idx=3)
    np.testing.assert_array_equal(result, product(product(q, keys[:-64].T), values[:-64]))


@pytest.mark.filterwarnings("error::tilelang.PerformanceWarning")
@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_a_schedule_serialises_no_wgmma(schedule):
    assert "serialized" not in tilelang.compile(two_products(4, **schedule), target=SM_90).build_log


def test_the_second_product_runs_before_the_conversion_and_keeps_its_producer():
    source = source_of(two_products(4, **SKEWED), SM_90).split("__global__")[1]
    assert "tma_load" in source and "cp_async<" not in source
    events = re.findall(r"wgmma_m64n(\d+)|\b(p)\)?\[[^=;]*\] = ", source[source.rindex("for (int k") :])
    assert list(dict.fromkeys(map("".join, events))) == ["64", "32", "p"]


def test_with_one_stage_each_load_runs_under_the_other_product():
    loop = source_of(two_products(4, num_stages=1), SM_80).split("for (int k = 0")[1]
    events = re.findall(r"cp_async_wait|__syncthreads|cp_async<16>\(tl::shared_address\((\w)|tl::(mma)", loop)
    assert [name for name in map("".join, events) if name] == ["v", "mma", "k", "mma"]
    assert loop.count("__syncthreads") == 2


def random_program(seed):
    """Gives the source of a loop with a random schedule, and what NumPy makes of it."""
    rng = random.Random(seed)
    x = np.arange(8 * 256, dtype=np.int32).reshape(8, 256) % 97
    steps, lines, model = rng.choice([0, 1, 2, 5]), [], []
    for number in range(rng.randint(3, 6)):
        to, a, b = rng.choice("abfg"), rng.choice("abfg"), rng.choice("abfg")
        if number == 0 or rng.random() < 0.25:
            lines.append(f"T.copy(x[k + {number % 3}, :], {to})")
            model.append(f"{to} = x[k + {number % 3}]")
        else:
            flips = a in "ab" and a != to
            lines.append(f"for i in T.Parallel(256): {to}[i] = {a}[{'255 - ' * flips}i] + {b}[i] % 7 + k")
            model.append(f"{to} = {a}[::{-1 if flips else 1}] + {b} % 7 + k")
    lines.append(f"for i in T.Parallel(256): total[i] = total[i] * 3 + {to}[i]")
    model.append(f"total = total * 3 + {to}")
    order, stage = list(range(len(lines))), sorted(rng.randrange(3) for _ in lines)
    if rng.random() < 0.5:
        order.insert(rng.randrange(len(order)), order.pop(rng.randrange(len(order))))
    schedule = rng.choice([f"order={order}, stage={stage}"] * 3 + ["num_stages=1"])
    state = {"x": x, **dict.fromkeys(["a", "b", "f", "g", "total"], np.ones(256, np.int32))}
    for k in range(steps):
        exec("\n".join(model), {"k": k}, state)
    body = "\n            ".join(lines)
    source = f"""
import tilelang.language as T
@T.prim_func
def main(x: T.Tensor((8, 256), "int32"), y: T.Tensor((256,), "int32"), steps: T.int32):
    with T.Kernel(1, threads=64):
        a, b = (T.alloc_shared((256,), "int32") for _ in range(2))
        f, g, total = (T.alloc_fragment((256,), "int32") for _ in range(3))
        T.fill(a, 1); T.fill(b, 1); T.fill(f, 1); T.fill(g, 1); T.fill(total, 1)
        for k in T.Pipelined(steps, {schedule}):
            {body}
        T.copy(total, y)
"""
    return source, x, steps, state["total"]


@pytest.mark.parametrize("seed", range(24))
def test_random_schedules_give_the_serial_result(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    source, x, steps, expected = random_program(seed)
    (path := tmp_path / "program.py").write_text(source)
    kernel = tilelang.compile(runpy.run_path(str(path))["main"], out_idx=1, target=SM_80)
    np.testing.assert_array_equal(kernel(x, steps), expected)
