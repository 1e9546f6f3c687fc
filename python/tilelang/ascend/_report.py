"""A schedule as text, as JSON and as a picture."""

from __future__ import annotations

import importlib.util
import itertools
import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

_FORMAT_VERSION = 1
_PIPES = ("MTE1", "MTE2", "MTE3", "M", "V", "FIX", "S")
_INPUTS = {
    "latencies": "Latencies",
    "iis": "IIs",
    "resource_flags": "Resource flags",
    "data_deps": "Data dependencies",
    "register_phase_deps": "Register phase dependencies",
    "resource_deps": "Resource dependencies",
    "owner_exclusion_deps": "Owner exclusions",
    "stage_order_deps": "Stage-order dependencies",
    "pipe_order_deps": "Pipe-order dependencies",
    "buffer_sizes": "Buffer sizes",
    "memory_groups": "Memory groups",
}

Problem = dict[str, Any]
"""The scheduler's inputs, by the names of the parameters of `z3_schedule_loop_python`."""


class Solution(NamedTuple):
    verdict: str  # "feasible", "infeasible" or "out of budget"
    is_least: bool
    interval: int
    starts: list[int]
    versions: list[int]
    issue_order: list[int]
    trials: list[tuple[int, str]]


def say(text: str) -> None:
    print(f"[Python Z3 Loop] {text}")


def print_search(problem: Problem, solution: Solution) -> None:
    say(f"Scheduling {len(problem['latencies'])} tasks")
    for name, label in _INPUTS.items():
        say(f"{label}: {problem[name]}")
    say(f"Manual schedule: {problem['manual_schedule']}, stages: {problem['manual_stages']}")
    for interval, verdict in solution.trials:
        say(f"Testing II = {interval}: {verdict}")
    if solution.is_least:
        say(f"Minimal feasible II = {solution.interval}")
    elif solution.verdict == "feasible":
        say(f"Feasible II = {solution.interval}; the search ran out of budget, so a shorter one may exist")
    elif problem["manual_schedule"]:
        return
    else:
        say(f"No II found ({solution.verdict}); the tasks run one by one, with II = {solution.interval}")
    for task, start in enumerate(solution.starts):
        stage, phase = divmod(start, solution.interval)
        say(f"  Task {task}: start_time={start} (stage {stage}, phase {phase})")
    for buffer, count in enumerate(solution.versions):
        say(f"  Buffer {buffer}: size={problem['buffer_sizes'][buffer]}, num_versions={count}")


def info_of(problem: Problem, solution: Solution) -> dict[str, Any]:
    tasks = range(len(solution.starts))
    return {
        "format_version": _FORMAT_VERSION,
        "num_stages": problem["num_stages"],
        "num_tasks": len(tasks),
        "minimal_II": solution.interval,
        "proved_minimal": solution.is_least,
        "latencies": problem["latencies"],
        "iis": problem["iis"],
        "resource_flags": problem["resource_flags"],
        "data_dependencies": problem["data_deps"],
        "register_phase_dependencies": problem["register_phase_deps"],
        "resource_dependencies": problem["resource_deps"],
        "owner_exclusions": problem["owner_exclusion_deps"],
        "manual_schedule": problem["manual_schedule"],
        "manual_stages": problem["manual_stages"],
        "start_times": solution.starts,
        "sorted_indices": sorted(tasks, key=solution.starts.__getitem__),
        "issue_order": solution.issue_order,
        "buffer_versions": solution.versions,
        "timestamp": time.time(),
    }


def _pipe_of(flags: int) -> str:
    used = [name for bit, name in enumerate(_PIPES) if flags & (0x010101 << bit)]
    return used[0] if len(used) == 1 else "several" if used else "none"


def draw(info: dict[str, Any]) -> Any:
    """A bar for each task: solid while it holds its pipe, and pale until its result."""
    figures = importlib.import_module("matplotlib.figure")
    count, interval = info["num_tasks"], info["minimal_II"]
    figure = figures.Figure(figsize=(10, min(1.4 + 0.3 * count, 40)), layout="constrained")
    axes = figure.subplots()
    starts, pipes = info["start_times"], [_pipe_of(flags) for flags in info["resource_flags"]]
    colours = [f"C{(*_PIPES, 'several', 'none').index(pipe)}" for pipe in pipes]
    axes.barh(range(count), info["latencies"], left=starts, color=colours, alpha=0.35)
    axes.barh(range(count), info["iis"], left=starts, color=colours, edgecolor=colours)
    names = [f"{task['what']}, line {task['line']}" for task in info.get("tasks", [])]
    labels = [f"{names[n] if names else f'task {n}'} ({pipe})" for n, pipe in enumerate(pipes)]
    axes.set_yticks(range(count), labels, parse_math=False)
    axes.invert_yaxis()
    for stage in sorted({start // interval + after for start in starts for after in (0, 1)}):
        axes.axvline(stage * interval, color="grey", linestyle=":")
    axes.set_xlabel(f"cycles; a dotted line starts each stage (II = {interval})")
    return figure


def save(info: dict[str, Any], folder: str | os.PathLike[str]) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in itertools.count():
        try:
            (own := Path(folder, f"schedule_{number:03}")).mkdir()
            break
        except FileExistsError:
            continue
    (own / "schedule_info.json").write_text(json.dumps(info, indent=2) + "\n")
    if importlib.util.find_spec("matplotlib"):
        figure = draw(info)
        for kind in ("png", "pdf"):
            figure.savefig(own / f"schedule_timeline.{kind}")
        say(f"Saved in {own}")
    else:
        say(f"Saved in {own}, without the picture, which needs matplotlib")
