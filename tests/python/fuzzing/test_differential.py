"""A short run of the fuzzer, the programs that it has found faults with, and its own parts."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from fuzz import try_seed
from judge import CHIPS, cpu_levels, judge
from shrink import shrink

from tilelang import _core

HERE = Path(__file__).parent
HEADING = """import tilelang.language as T
SIZES = {}
@T.prim_func
def kernel(x: T.Tensor((8,), 'float32'), y: T.Tensor((8,), 'float32')):
    with T.Kernel(2, threads=32) as bx:
"""


def program(*lines):
    return HEADING + "".join(f"        {line}\n" for line in lines)


@pytest.mark.parametrize("seed", range(40))
def test_back_ends_agree_with_the_interpreter(seed):
    source, verdict, _ = try_seed(seed, judge=judge)
    assert verdict.kind == "right", f"{verdict}\n{source}"


@pytest.mark.parametrize("path", sorted(HERE.glob("found/*.py")), ids=lambda path: path.stem)
def test_a_program_that_once_failed(path):
    for target in (*cpu_levels(), *CHIPS):
        verdict = judge(path.read_text(), [target])
        assert verdict.kind == "right", verdict


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["y[0] = bx + 100"], "two blocks race"),
        (["for i in T.Parallel(8):", "    y[bx] = i"], "iterations race"),
        (["t = T.alloc_shared((8,), 'float32')", "y[bx] = t[3]"], "before it is written"),
        (["t = T.alloc_shared((8,), 'float32')", "t[bx + 7] = 1"], "outside `t`"),
        (["y[bx] = 1 // bx"], "division by zero"),
        (["y[bx] = T.exp(x[bx])"], "inexact"),
    ],
)
def test_a_program_without_one_exact_meaning_judges_nothing(lines, reason):
    verdict = judge(program(*lines), [])
    assert verdict.kind == "unfit" and reason in verdict.cause + verdict.details


@pytest.mark.parametrize("seed", range(30))
def test_the_interpreter_agrees_with_plain_python(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(HERE.parent / "random_programs")])
    from thread_programs import TABLE, ThreadProgram

    (path := tmp_path / "program.py").write_text(ThreadProgram(seed).source())
    defined = runpy.run_path(str(path))
    table = np.random.default_rng(seed).integers(-20, 20, TABLE)
    want = np.array([defined["reference"](table, block) for block in range(2)])
    got = np.zeros(want.shape, np.int32)
    _core.interpret(defined["kernel"]._ir, table.astype(np.int32), got)
    np.testing.assert_array_equal(got, want)


def test_shrinking_keeps_only_what_a_failure_needs():
    source = program(
        "a = x[0] + 1", "for k in T.serial(3):", "    if a > k:", "        y[bx] = x[1] * 2 + 1 // bx"
    )
    small = shrink(source, lambda text: "division by zero" in judge(text, []).details)
    assert small.endswith("as bx:\n        y[1] = 1 // bx\n") or small.endswith(
        "as bx:\n        y[bx] = 1 // bx\n"
    )
    assert "x:" not in small.replace("bx:", "")
