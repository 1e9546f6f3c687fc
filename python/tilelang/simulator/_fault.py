"""What the simulator raises."""

import linecache
import os
from collections.abc import Sequence


class Fault(RuntimeError):
    """The simulator stopped a kernel.

    `kind` is "race", "out-of-bounds", "misaligned", "uninitialised", "deadlock", "invalid" or
    "unsupported", or "trap" if the kernel stopped itself. `places` has the file and line of each
    access involved.
    """

    __module__ = "tilelang.simulator"

    def __init__(self, kind: str, text: str, places: Sequence[tuple[str, int]] = ()) -> None:
        super().__init__(kind, text, tuple(places))
        self.kind = kind
        self.places = tuple(places)

    def __str__(self) -> str:
        return str(self.args[1])


class MalformedPtx(Fault, ValueError):
    """The text is not valid PTX. Its `kind` is "unsupported"."""

    __module__ = "tilelang.simulator"


def source_line(file: str, line: int) -> str:
    """The line without its indentation, or nothing if the file cannot be read."""
    return linecache.getline(file, line).strip()


def describe(kind: str, message: str, notes: list[tuple[str, str, int]], hint: str) -> Fault:
    """Builds the exception for a fault in the native simulator, with the source lines added."""
    lines = [f"{kind}: {message}"]
    for text, file, line in notes:
        lines.append(f"  {text}")
        if source := source_line(file, line):
            lines.append(f"      {source}")
    if hint:
        lines.append(f"  help: {hint}")
    places = [(file, line) for _, file, line in notes if file]
    if kind == "race" and places:
        file, line = places[-1]
        lines.append(f"  to go on past it, set TILELANG_IGNORE_RACES={os.path.basename(file)}:{line}")
    if kind == "malformed":
        return MalformedPtx("unsupported", "\n".join(lines))
    return Fault(kind, "\n".join(lines), places)
