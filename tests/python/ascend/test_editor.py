"""What an editor shows for Ascend kernels, which it evaluates without running them."""

import runpy
from pathlib import Path

import pytest

import tilelang.ascend
from tilelang import _core

EXAMPLE = Path(__file__).parents[3] / "examples" / "ascend_stages.py"
CASES = Path(__file__).parents[1] / "cases" / "ascend"


def analyze(text):
    """The hints and the problems, by line."""
    _, hints, problems, _ = _core.Document(text, "/project/main.py", {}.get, True).analyze()
    return [(line, label) for line, _, label in hints], problems


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


def test_the_example_runs_as_a_script(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out == "ascend_stages matches NumPy\n"


def test_each_task_shows_its_pipe_and_stage_and_the_loop_its_interval():
    text = EXAMPLE.read_text()
    hints, problems = analyze(text)
    (schedule,) = tilelang.ascend.report_schedules(runpy.run_path(str(EXAMPLE))["extremes"](6), None)
    assert not problems
    for part, label in [
        ("T.Pipelined", f"II = {schedule['minimal_II']}"),
        ("high[:, :USED]", "AIV MTE2, stage 0"),
        ("low[:, :USED]", "AIV MTE2, stage 1"),
        ("T.copy(most", "AIV MTE3, stage 3"),
    ]:
        assert any(line == line_of(text, part) and label in shown for line, shown in hints), hints


@pytest.mark.parametrize("path", sorted(CASES.glob("*.py")), ids=lambda path: path.stem)
def test_only_an_infeasible_schedule_is_a_problem(path):
    text = path.read_text() + "\nimport tilelang\ntilelang.compile(kernel(), target='ascend')\n"
    hints, problems = analyze(text)
    if not path.stem.startswith("refuse_"):
        assert not problems and any("MTE2" in label for _, label in hints)
        return
    ((_, code, span, message, notes, _),) = problems
    assert code == "schedule-crossing" and "infeasible" in message and notes
    assert span[0] == line_of(text, "data_select=True")
