"""The modulo scheduler, called directly. The names are TileLang's; the search is our own and uses no Z3."""

from __future__ import annotations

import operator as _operator
import warnings as _warnings
from collections.abc import Iterable as _Iterable
from collections.abc import Sequence as _Sequence

from tilelang import _core
from tilelang.ascend import _report

__all__ = ["z3_schedule_loop_python"]

_Rows = _Iterable[_Sequence[int]] | None

_MOST_TASKS = 1000
_LARGEST = 1 << 32  # Of cycles or bytes.
_MOST_PERIODS = 1000  # Of stages, distances or versions. With these three limits, no sum overflows.


def _numbers(name: str, values: _Iterable[int], count: int | None = None, most: int = _LARGEST) -> list[int]:
    numbers = [_operator.index(value) for value in values]
    if count is not None and len(numbers) != count:
        raise ValueError(f"`{name}` has {len(numbers)} entries for {count} tasks")
    if not all(0 <= number <= most for number in numbers):
        raise ValueError(f"each of `{name}` must be from 0 to {most}, but they are {numbers}")
    return numbers


def _rows(what: str, rows: _Rows, *ranges: range) -> list[tuple[int, ...]]:
    checked = [tuple(map(_operator.index, row)) for row in rows or ()]
    for row in checked:
        if len(row) != len(ranges) or not all(map(_operator.contains, ranges, row)):
            raise ValueError(f"Invalid {what}: {row}")
    return checked


def z3_schedule_loop_python(
    num_stages: int,
    latencies: _Sequence[int],
    iis: _Sequence[int],
    resource_flags: _Sequence[int],
    data_deps: _Rows,
    resource_deps: _Rows,
    owner_exclusion_deps: _Rows,
    pipe_order_deps: _Rows,
    buffer_sizes: _Sequence[int],
    memory_groups: _Rows,
    stage_order_deps: _Rows = None,
    recalculate_buffer_versions: bool = True,
    enable_offset: bool = False,
    manual_stages: _Sequence[int] | None = None,
    manual_schedule: bool = False,
    seed: int | None = 42,
    verbose: bool = False,
    register_phase_deps: _Rows = None,
) -> tuple[list[int], list[int], int]:
    """Gives each task's start, each buffer's versions and the least initiation interval `II`.

    Task `u` starts at `t[u] = stage[u] * II + phase[u]`. The constraints are:

    - `data_deps`, `(u, v, distance, latency)`: `t[v] - t[u] >= latency - distance * II`. Distance `-1 - b`
      stands for the versions of buffer `b`, of which there are at most `num_stages`.
    - `memory_groups`, `[capacity, b, ...]`: the versions of those buffers fit.
    - `resource_deps`, `(u, v)`: the two take turns, each for its entry in `iis`.
    - `owner_exclusion_deps`, `(u, v, u's time, v's time)`: the same for those times.
    - `pipe_order_deps`, `(u, v)`: `phase[u] <= phase[v]`, and strictly so if `u`'s manual stage is lower.
    - `stage_order_deps`, `(u, v)`: `stage[u] <= stage[v]`.
    - `register_phase_deps`, `(u, v, wrap, gap)`: `phase[v] + wrap * II >= phase[u] + gap`.

    The versions are always the fewest that the starts allow, and the search is deterministic, so
    `recalculate_buffer_versions` and `seed` change nothing.
    `verbose` prints the search, and saves it under `debug/`.
    """
    count = len(latencies)
    if not 0 < count <= _MOST_TASKS:
        raise (ValueError if count else RuntimeError)(f"a loop has 1 to {_MOST_TASKS} tasks, not {count}")
    if not 1 <= _operator.index(num_stages) <= _MOST_PERIODS:
        raise ValueError(f"`num_stages` must be from 1 to {_MOST_PERIODS}, not {num_stages}")
    given_stages = manual_stages if manual_schedule and manual_stages is not None else [0] * count
    stages = _numbers("manual_stages", given_stages, count, _MOST_PERIODS)
    if any(stages) and not enable_offset:
        raise ValueError("Non-zero manual stages require enable_offset=True")
    phases = list(register_phase_deps or ())
    if phases and not (manual_schedule and enable_offset):
        raise ValueError("Register phase dependencies require a manual offset schedule")

    task, cycles, buffers = range(count), range(_LARGEST + 1), range(len(buffer_sizes))
    distance = range(-len(buffers), _MOST_PERIODS + 1)
    problem = {
        "num_stages": _operator.index(num_stages),
        "latencies": _numbers("latencies", latencies, count),
        "iis": _numbers("iis", iis, count),
        "resource_flags": _numbers("resource_flags", resource_flags, count, (1 << 63) - 1),
        "data_deps": _rows(
            "data dependency", data_deps, task, task, distance, range(-_LARGEST, _LARGEST + 1)
        ),
        "register_phase_deps": _rows("register phase dependency", phases, task, task, range(2), cycles),
        "resource_deps": _rows("resource dependency", resource_deps, task, task),
        "owner_exclusion_deps": _rows("owner exclusion", owner_exclusion_deps, task, task, cycles, cycles),
        "pipe_order_deps": _rows("pipe-order dependency", pipe_order_deps, task, task),
        "stage_order_deps": _rows("stage-order dependency", stage_order_deps, task, task),
        "buffer_sizes": _numbers("buffer_sizes", buffer_sizes),
        "memory_groups": [
            _rows("memory group", [group], range(-(1 << 62), 1 << 62), *[buffers] * (len(group) - 1))[0]
            for group in memory_groups or ()
        ],
        "enable_offset": bool(enable_offset),
        "manual_schedule": bool(manual_schedule),
        "manual_stages": stages,
    }
    solution = _report.Solution(*_core.ascend.solve(problem))
    if verbose:
        _report.print_search(problem, solution)
    if manual_schedule and solution.verdict == "infeasible":
        raise RuntimeError(
            "Manual schedule constraints are infeasible; check per-pipe source order, T.Stage values, "
            "dependencies, and resource usage"
        )
    if manual_schedule and solution.verdict != "feasible":
        raise RuntimeError("the search for a schedule ran out of its budget; there may be one")
    if solution.verdict != "infeasible" and not solution.is_least:
        message = f"the search ran out of its budget, so an II below {solution.interval} may exist"
        _warnings.warn(message, RuntimeWarning, stacklevel=2)
    if verbose:
        seeded = {} if seed is None else {"random_seed": seed}
        _report.save(_report.info_of(problem, solution) | seeded, "debug")
    return solution.starts, solution.versions, solution.interval
