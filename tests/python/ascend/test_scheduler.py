"""The modulo scheduler, with Z3 as the judge of feasibility and of the least interval."""

import itertools
import json
import random

import pytest
import z3

from tilelang import _core
from tilelang.ascend.transform.z3_scheduler import z3_schedule_loop_python


def problem(latencies, iis=None, **given):
    empty = ["data_deps", "resource_deps", "owner_exclusion_deps", "pipe_order_deps", "buffer_sizes"]
    empty += ["memory_groups", "stage_order_deps", "register_phase_deps"]
    base = {
        "num_stages": 1,
        "latencies": latencies,
        "iis": iis or latencies,
        "resource_flags": [0] * len(latencies),
    }
    base |= {"enable_offset": False, "manual_schedule": False, "manual_stages": [0] * len(latencies)}
    return base | {name: [] for name in empty} | given


def constraints(p, interval, stage, phase, versions, either):
    """The loop model, over Z3's variables or over plain numbers."""
    start = [k * interval + r for k, r in zip(stage, phase, strict=True)]
    yield interval >= max(p["iis"])
    for k, r in zip(stage, phase, strict=True):
        yield from (k >= 0, r >= 0, r < interval)
    for count in versions:
        yield from (count >= 1, count <= p["num_stages"])
    for capacity, *members in p["memory_groups"]:
        yield sum(versions[b] * p["buffer_sizes"][b] for b in members) <= capacity
    for u, v, distance, latency in p["data_deps"]:
        yield start[v] - start[u] >= latency - interval * (
            distance if distance >= 0 else versions[-1 - distance]
        )
    turns = [(u, v, p["iis"][u], p["iis"][v]) for u, v in p["resource_deps"]] + p["owner_exclusion_deps"]
    for u, v, first, second in turns:
        apart = phase[v] - phase[u]
        yield either(
            (apart >= first, interval - apart >= second), (-apart >= second, interval + apart >= first)
        )
    for u, v in p["pipe_order_deps"]:
        yield phase[u] + (p["manual_stages"][u] < p["manual_stages"][v]) <= phase[v]
    for u, v in p["stage_order_deps"]:
        yield stage[u] <= stage[v]
    for u, v, wrap, gap in p["register_phase_deps"]:
        yield phase[v] + wrap * interval >= phase[u] + gap
    for u, v in itertools.permutations(range(len(start)), 2):
        if not p["enable_offset"] and p["resource_flags"][u] & p["resource_flags"][v]:
            yield start[u] - start[v] < interval
    if p["manual_schedule"]:
        yield from (k == s - min(p["manual_stages"]) for k, s in zip(stage, p["manual_stages"], strict=True))


def is_feasible(p, interval):
    count = len(p["latencies"])
    variables = z3.IntVector("k", count), z3.IntVector("r", count), z3.IntVector("n", len(p["buffer_sizes"]))
    solver = z3.Solver()
    solver.add(*constraints(p, interval, *variables, lambda a, b: z3.Or(z3.And(*a), z3.And(*b))))
    verdict = solver.check()
    assert verdict != z3.unknown
    return verdict == z3.sat


def holds(p, starts, versions, interval):
    stage, phase = zip(*(divmod(start, interval) for start in starts), strict=True)
    return all(constraints(p, interval, stage, phase, versions, lambda a, b: all(a) or all(b)))


def random_problem(rng):
    count, buffers = rng.randint(2, 7), rng.randint(0, 3)
    iis = [rng.randint(1, 30) for _ in range(count)]
    latencies = [ii + rng.choice([0, 0, 5, 40]) for ii in iis]
    pipes = [1 << rng.randrange(3) for _ in range(count)]
    pairs = list(itertools.combinations(range(count), 2))
    some = lambda most: rng.sample(pairs, min(rng.randint(0, most), len(pairs)))  # noqa: E731
    manual, offset = rng.random() < 0.45, rng.random() < 0.7
    p = problem(latencies, iis, num_stages=rng.randint(1, 4), resource_flags=pipes)
    p |= {
        "manual_schedule": manual,
        "enable_offset": offset,
        "buffer_sizes": [rng.randint(1, 4) for _ in range(buffers)],
    }
    p["resource_deps"] = sorted({(u, v) for u, v in pairs if pipes[u] == pipes[v]} | set(some(2)))
    for u, v in some(count + 1):
        p["data_deps"].append((u, v, 0, latencies[u]))
        if rng.random() < 0.8:
            p["data_deps"].append(
                (v, u, rng.choice([1, 2, *range(-buffers, 0), *range(-buffers, 0)]), latencies[v])
            )
    if buffers:
        p["memory_groups"] = [[sum(p["buffer_sizes"]) + rng.randint(0, 6), *range(buffers)]]
    p["owner_exclusion_deps"] = [(u, v, rng.randint(0, 30), rng.randint(0, 30)) for u, v in some(1)]
    p["stage_order_deps"] = [pair[:: rng.choice([1, -1])] for pair in some(2) if rng.random() < 0.4]
    p["pipe_order_deps"] = [
        (u, v) for u, v in pairs if pipes[u] == pipes[v] and (manual or rng.random() < 0.15)
    ]
    if manual and offset:
        p["manual_stages"] = list(itertools.accumulate(rng.choice([0, 0, 1]) for _ in range(count)))
        p["register_phase_deps"] = [
            (*pair[:: rng.choice([1, -1])], rng.randint(0, 1), rng.randint(0, 3)) for pair in some(2)
        ]
    return p


@pytest.mark.parametrize("batch", range(3))
def test_agrees_with_z3_on_feasibility_and_the_least_interval(batch):
    verdicts = set()
    for seed in range(60 * batch, 60 * (batch + 1)):
        p = random_problem(random.Random(seed))
        verdict, is_least, interval, starts, versions, *_ = _core.ascend.solve(p)
        verdicts.add(verdict)
        if verdict == "infeasible":
            assert not is_feasible(p, max(sum(p["latencies"]), sum(p["iis"]))), seed
            continue
        assert is_least and holds(p, starts, versions, interval), seed
        assert interval == 1 or not is_feasible(p, interval - 1), seed
        assert z3_schedule_loop_python(**p) == (starts, versions, interval)
    assert verdicts == {"feasible", "infeasible"}


def test_versions_go_to_the_buffer_that_shortens_the_interval():
    chains = [(0, 1, 0, 100), (1, 0, -1, 100), (2, 3, 0, 10), (3, 2, -2, 10)]
    p = problem([100, 100, 10, 10], data_deps=chains, num_stages=4, buffer_sizes=[8, 8], enable_offset=True)
    assert z3_schedule_loop_python(**p | {"memory_groups": [[24, 0, 1]]})[1:] == ([2, 1], 100)
    assert z3_schedule_loop_python(**p | {"memory_groups": [[16, 0, 1]]})[1:] == ([1, 1], 200)


def test_an_automatic_loop_that_fits_nowhere_runs_one_task_at_a_time():
    p = problem([3, 4, 5], data_deps=[(0, 1, 0, 3), (1, 0, -1, 4)], buffer_sizes=[8], memory_groups=[[4, 0]])
    assert z3_schedule_loop_python(**p) == ([0, 3, 7], [1], 12)


def test_running_out_of_budget_is_not_called_infeasible(monkeypatch):
    p = problem([5] * 8, resource_deps=list(itertools.combinations(range(8), 2)), manual_schedule=True)
    assert z3_schedule_loop_python(**p)[2] == 40
    solve = _core.ascend.solve
    monkeypatch.setattr(_core.ascend, "solve", lambda given: solve(given | {"budget": 200}))
    with pytest.raises(RuntimeError, match="ran out of its budget") as refusal:
        z3_schedule_loop_python(**p)
    assert "infeasible" not in str(refusal.value)
    with pytest.warns(RuntimeWarning, match="ran out of its budget"):
        z3_schedule_loop_python(**p | {"manual_schedule": False})


PHASES = problem([1, 9], [1, 1], manual_schedule=True, enable_offset=True, manual_stages=[3, 4])


def test_phase_dependencies_order_the_tasks():
    for edge in [(0, 1, 0, 4), (1, 0, 0, 4)]:
        starts, _, interval = z3_schedule_loop_python(**PHASES | {"register_phase_deps": [edge]})
        assert interval == 5 and starts[edge[1]] % 5 - starts[edge[0]] % 5 == 4
        assert [start // 5 for start in starts] == [0, 1]
    with pytest.raises(RuntimeError, match="Manual schedule constraints are infeasible"):
        z3_schedule_loop_python(**PHASES | {"register_phase_deps": [(0, 1, 0, 1), (1, 0, 0, 0)]})


@pytest.mark.parametrize(
    "change, message",
    [
        ({"register_phase_deps": [(0, 2, 0, 0)]}, r"Invalid register phase dependency: \(0, 2, 0, 0\)"),
        ({"register_phase_deps": [(-1, 1, 0, 0)]}, "Invalid register phase dependency"),
        ({"register_phase_deps": [(0, 1, 2, 0)]}, "Invalid register phase dependency"),
        ({"register_phase_deps": [(0, 1, 0, -1)]}, "Invalid register phase dependency"),
        (
            {"register_phase_deps": [(0, 1, 0, 0)], "manual_schedule": False},
            "require a manual offset schedule",
        ),
        (
            {"register_phase_deps": [(0, 1, 0, 0)], "enable_offset": False, "manual_stages": None},
            "manual offset",
        ),
        ({"enable_offset": False}, "enable_offset=True"),
        ({"manual_stages": [0]}, "1 entries for 2 tasks"),
        ({"data_deps": [(0, 1, -1, 5)]}, "Invalid data dependency"),
        ({"memory_groups": [[8, 0]]}, "Invalid memory group"),
        ({"latencies": [1, 1 << 60]}, "latencies"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        z3_schedule_loop_python(**PHASES | change)


def test_verbose_prints_and_saves(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    p = PHASES | {"register_phase_deps": [(0, 1, 0, 4)]}
    z3_schedule_loop_python(**p)
    assert not capsys.readouterr().out and not list(tmp_path.iterdir())

    (tmp_path / "debug" / "schedule_000").mkdir(parents=True)
    starts, _, _ = z3_schedule_loop_python(**p, verbose=True)
    lines = capsys.readouterr().out.splitlines()
    assert all(line.startswith("[Python Z3 Loop]") for line in lines)
    for words in (
        "Register phase dependencies: [(0, 1, 0, 4)]",
        "Testing II = 4: infeasible",
        "feasible II = 5",
    ):
        assert any(words in line for line in lines)
    saved = tmp_path / "debug" / "schedule_001"
    info = json.loads((saved / "schedule_info.json").read_text())
    assert info["register_phase_dependencies"] == [[0, 1, 0, 4]] and info["manual_stages"] == [3, 4]
    assert (info["minimal_II"], info["start_times"], info["random_seed"]) == (5, starts, 42)
    assert (saved / "schedule_timeline.png").read_bytes().startswith(b"\x89PNG")
    assert (saved / "schedule_timeline.pdf").read_bytes().startswith(b"%PDF")
