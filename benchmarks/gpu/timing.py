"""The one way in which everything is timed."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch

Entries = Mapping[str, Callable[[], Any]]

# Writing this empties the L2 cache. It also keeps the GPU busy for a third of a millisecond, while the host
# queues what is timed, so that a slow launcher is not charged to its kernel.
_EVICTED_BYTES = 1 << 30
_MILLISECONDS = 1000
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 200
_CALLS_IN_A_ROW = 200  # Too few to fill the driver's queue, which would make the host wait.


def _in_turns(entries: Entries, rounds: int) -> list[str]:
    """Each round starts with the next entry, so that none always follows the one that heats the chip most."""
    names = list(entries)
    return [names[(turn + n) % len(names)] for turn in range(rounds) for n in range(len(names))]


def _on_gpu(entries: Entries, rounds: int, evictor: torch.Tensor) -> list[tuple[str, float]]:
    timed = [
        (name, torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True))
        for name in _in_turns(entries, rounds)
    ]
    for name, start, end in timed:
        evictor.zero_()
        start.record()
        entries[name]()
        end.record()
    torch.cuda.synchronize()
    return [(name, start.elapsed_time(end)) for name, start, end in timed]


def _on_host(entries: Entries, rounds: int, calls: int) -> list[tuple[str, float]]:
    times = []
    for name in _in_turns(entries, rounds):
        entry = entries[name]
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(calls):
            entry()
        times.append((name, (time.perf_counter() - started) * 1e3 / calls))
    return times


def measure(entries: Entries, rehearsing: bool, on_host: bool = False) -> dict[str, dict[str, float]]:
    """For each entry, the median `ms`, and as `spread` the distance between the quartiles over that.

    With `on_host`, what counts is the time until the call returns.
    """
    if on_host:
        times = _on_host(entries, *((1, 2) if rehearsing else (50, _CALLS_IN_A_ROW)))
    else:
        evictor = torch.empty(64 if rehearsing else _EVICTED_BYTES // 4, dtype=torch.int32, device="cuda")
        warming = _on_gpu(entries, 0 if rehearsing else 5, evictor)
        fitting = int(_MILLISECONDS / max(sum(ms for _, ms in warming) / 5, 1e-3))
        times = _on_gpu(
            entries, 1 if rehearsing else min(max(fitting, _FEWEST_ROUNDS), _MOST_ROUNDS), evictor
        )
    results = {}
    for name in entries:
        own = sorted(ms for each, ms in times if each == name)
        median = statistics.median(own)
        results[name] = {"ms": median, "spread": (own[len(own) * 3 // 4] - own[len(own) // 4]) / median}
    return results
