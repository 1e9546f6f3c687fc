"""How a task's estimated cost follows its shape."""

import pytest
from ascend_programs import traced

import tilelang


def interval(*lines):
    """Of a loop whose only task is the last line."""
    head = (
        "import tilelang.ascend.language as T\n@T.prim_func\ndef main(X: T.Tensor((512, 512), 'float32')):\n"
    )
    *before, task = lines
    body = "".join(f"    {line}\n" for line in (*before, f"for _ in T.Pipelined(8): {task}"))
    return tilelang.ascend.report_schedules(traced(f"{head}  with T.Kernel(1):\n{body}"), None)[-1][
        "minimal_II"
    ]


def product(m=64, n=64, k=64, dtype="float16", setter="pass"):
    return interval(
        f"a, b = T.alloc_l0a(({m}, {k}), '{dtype}'), T.alloc_l0b(({n}, {k}), '{dtype}')",
        f"c = T.alloc_l0c(({m}, {n}), 'float32')",
        setter,
        "T.gemm(a, b, c, transpose_B=True)",
    )


def load(rows, columns):
    return interval(
        f"ub = T.alloc_shared(({rows}, {columns}), 'float32')", f"T.copy(X[:{rows}, :{columns}], ub)"
    )


def drain(dtype):
    return interval(
        f"c, ub = T.alloc_l0c((128, 128), 'float32'), T.alloc_shared((128, 128), '{dtype}')", "T.copy(c, ub)"
    )


@pytest.mark.parametrize("axis", "mnk")
def test_a_product_costs_whole_fractals(axis):
    assert product(**{axis: 64}) < product(**{axis: 65}) == product(**{axis: 80})


def test_a_product_costs_more_with_wider_operands():
    hf32 = product(dtype="float32", setter="T.set_hf32_mode('nearest_even')")
    assert product(dtype="float8_e4m3fn") < product() < hf32 < product(dtype="float32")


def test_a_copy_costs_by_its_bytes():
    assert load(1, 8) <= load(1, 512) < load(32, 512) < load(64, 512)
    assert drain("float16") < drain("float32")


def test_a_task_may_give_its_own_cost():
    assert interval(
        "ub = T.alloc_shared((8,), 'float32')",
        "\n      with T.Task(latency=7000, ii=7000): T.copy(X[0, :8], ub)",
    ) in range(7000, 7100)
