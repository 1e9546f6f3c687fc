"""An estimate as a table, and as a timeline."""

from __future__ import annotations

import collections
import itertools
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

from tilelang.simulator._fault import source_line

# These are the classes of `_estimate`, which imports this module.
Estimate = Any
Line = Any
Role = Any
Span = Any

_LEAST_SHOWN = 0.01
_MARKS = {
    "issuing": "#",
    "tensor cores": "T",
    "global memory": "G",
    "shared memory": "s",
    "special functions": "f",
    "barrier": ".",
    "branches": "b",
}


def duration(seconds: float) -> str:
    scale, unit = (1e6, "us") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 1}f} {unit}"


def name_of_warps(warps: Sequence[int]) -> str:
    runs = [
        [warp for _, warp in run]
        for _, run in itertools.groupby(enumerate(sorted(warps)), lambda p: p[1] - p[0])
    ]
    return f"warp{'s' * (len(warps) > 1)} " + ", ".join(
        f"{run[0]}-{run[-1]}" if run[1:] else f"{run[0]}" for run in runs
    )


def verdict(estimate: Estimate) -> str:
    return f"estimated {duration(estimate.seconds)} on the {estimate.gpu}, bound by {estimate.bound}"


def headline(estimate: Estimate) -> str:
    name = f"{len(estimate.parts)} kernels" if estimate.parts else f"`{estimate.kernel}`"
    return f"{name}: {verdict(estimate)}"


def _place(file: str, line: int) -> str:
    return f"{os.path.basename(file) or 'PTX'}:{line}"


def _row(line: Line, total: float) -> list[str]:
    largest = sorted(line.stalls.items(), key=lambda stall: -stall[1])[:2]
    stalls = ", ".join(f"{name} {each / total:.0%}" for name, each in largest if each >= _LEAST_SHOWN * total)
    share = f"{line.seconds / total:.0%}"
    return [
        line.role,
        _place(line.file, line.line),
        duration(line.seconds),
        share,
        stalls,
        source_line(line.file, line.line),
    ]


def _table(estimate: Estimate) -> Iterator[str]:
    shown = [line for line in estimate.lines if line.seconds >= _LEAST_SHOWN * estimate.seconds]
    rows = [
        ["role", "line", "time", "share", "waiting for", ""],
        *(_row(line, estimate.seconds) for line in shown),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if shown else ():
        cells = (
            cell.rjust(width) if index in (2, 3) else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield "  ".join(cells).rstrip()


def summary(estimate: Estimate) -> list[str]:
    busiest = sorted(estimate.use.items(), key=lambda use: -use[1])
    return [
        f"{estimate.peak_share:.0%} of the chip's peak. Busy: "
        + (", ".join(f"{name} {share:.0%}" for name, share in busiest if share >= 0.05) or "nothing"),
        f"{estimate.blocks:,} block{'s' * (estimate.blocks != 1)}, "
        f"up to {estimate.resident_blocks} on an SM, "
        f"with {estimate.registers} registers a thread",
    ]


def caveats(estimate: Estimate) -> list[str]:
    return [
        *(f"note: {note}" for note in estimate.notes),
        f"The {estimate.gpu}'s constants are {estimate.basis}.",
    ]


def report(estimate: Estimate) -> str:
    if estimate.parts:
        return "\n\n".join([headline(estimate), *map(report, estimate.parts)])
    details = [
        *summary(estimate),
        *_table(estimate),
        *(
            f"advice: {_place(file, line) + ': ' if line else ''}{text}"
            for file, line, text in estimate.advice
        ),
        *caveats(estimate),
    ]
    return "\n  ".join([headline(estimate), *details])


def _marks(spans: Sequence[Span], start: float, step: float, width: int) -> str:
    """Each column shows what takes most of its time, or nothing if the role is mostly idle."""
    columns: list[collections.Counter[str]] = [collections.Counter() for _ in range(width)]
    for first, last, activity in spans:
        low, high = (first - start) / step, (last - start) / step
        for column in range(max(math.floor(low), 0), min(math.ceil(high), width)):
            columns[column][_MARKS[activity]] += round(1000 * (min(high, column + 1) - max(low, column)))
    return "".join(column.most_common(1)[0][0] if column.total() >= 500 else " " for column in columns)


def timeline(roles: Sequence[Role], start: float, end: float | None, width: int) -> str:
    if end is None:
        end = max(
            (role.timeline[-1].end for role in roles if role.timeline and role.name != "tensor cores"),
            default=start + 1e-6,
        )
    if not (start < end and width > 0):
        raise ValueError(
            f"a timeline needs a start before its end and a positive width, not {start}, {end} and {width}"
        )
    indent = max((len(role.name) for role in roles), default=0)
    rows = {role.name: _marks(role.timeline, start, (end - start) / width, width) for role in roles}
    key = ", ".join(
        f"{mark} {activity}" for activity, mark in _MARKS.items() if any(mark in row for row in rows.values())
    )
    first = duration(start)
    return "\n".join(
        [
            f"{'':{indent}}  {first}{duration(end):>{max(width - len(first), 1)}}",
            *(f"{name:{indent}} |{row}|" for name, row in rows.items()),
            f"{'':{indent}}  estimated; {key}",
        ]
    )
