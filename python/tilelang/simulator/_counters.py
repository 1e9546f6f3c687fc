"""What a kernel asked of the memory system and the tensor cores, line by line."""

import contextlib
import contextvars
import dataclasses
import os
from collections.abc import Iterator

from tilelang.simulator._fault import source_line

_SECTOR_BYTES = 32


@dataclasses.dataclass(frozen=True)
class Counts:
    """Totals over all warps. A request is one instruction of one warp."""

    shared_requests: int = 0
    """Passes through the shared-memory banks, had there been no conflict."""
    bank_conflicts: int = 0
    """Further passes."""
    global_sectors: int = 0
    """The 32-byte sectors of global memory that each request touched."""
    global_bytes: int = 0
    """The bytes of those sectors that it asked for."""
    tensor_core_ops: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclasses.dataclass
class Counters:
    """`Counts` by file and line; print it for a table.

    Without line information in the PTX, the file is "" and the line is that of the PTX.
    """

    lines: dict[tuple[str, int], Counts] = dataclasses.field(default_factory=dict)

    @property
    def total(self) -> Counts:
        return sum(self.lines.values(), Counts())

    def __str__(self) -> str:
        rows = [
            [
                "line",
                "shared requests",
                "bank conflicts",
                "global sectors",
                "bytes used",
                "tensor-core ops",
                "",
            ]
        ]
        for (file, line), counts in sorted(self.lines.items()):
            rows.append(
                [f"{os.path.basename(file) or 'PTX'}:{line}", *_cells(counts), source_line(file, line)]
            )
        rows.append(["total", *_cells(self.total), ""])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join([place.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), source]).rstrip()
            for place, *cells, source in rows
        )


def _cells(counts: Counts) -> list[str]:
    fetched = counts.global_sectors * _SECTOR_BYTES
    return [
        f"{counts.shared_requests:,}" if counts.shared_requests else "",
        f"{counts.bank_conflicts:,}" if counts.shared_requests else "",
        f"{counts.global_sectors:,}" if fetched else "",
        f"{counts.global_bytes / fetched:.0%}" if fetched else "",
        f"{counts.tensor_core_ops:,}" if counts.tensor_core_ops else "",
    ]


_listeners: contextvars.ContextVar[tuple[Counters, ...]] = contextvars.ContextVar("listeners", default=())


@contextlib.contextmanager
def count() -> Iterator[Counters]:
    """Adds up the counters of every kernel that is simulated inside the `with` block."""
    counters = Counters()
    token = _listeners.set((*_listeners.get(), counters))
    try:
        yield counters
    finally:
        _listeners.reset(token)


def publish(launch: Counters) -> None:
    """Adds one launch to each `count()` that is open."""
    for counters in _listeners.get():
        for place, counts in launch.lines.items():
            counters.lines[place] = counters.lines.get(place, Counts()) + counts
