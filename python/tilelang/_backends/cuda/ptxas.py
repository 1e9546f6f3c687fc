"""Reads ptxas's log, and warns of what will make a kernel slow."""

from __future__ import annotations

import collections
import contextvars
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tilelang._errors import PerformanceWarning

is_quiet = contextvars.ContextVar("is_quiet", default=False)
"""Set while the autotuner builds kernels that the user may never get."""

_RegisterUse = tuple[str, bytes, int, int, Mapping[str, int]]
"""A kernel's name, file and line, the registers that a thread may use, and what each array takes."""

_MOST_NAMED = 3
_FEWEST_WORTH_NAMING = 8
_MOST_FOR_A_THREAD = 255

_CALL = "the kernel calls a function that is not inlined, as `T.print` and assertions do"
_TOUCHED = "an accumulator is touched while its `wgmma` may be running, as when `T.wait_wgmma` comes late"
_CAUSES = {
    "Extern calls": _CALL,
    "function boundary": _CALL,
    "'extern' call": _CALL,
    "non wgmma instructions": _TOUCHED,
    "ill formed pipeline": "a `wgmma` is still running where a loop or a branch ends",
    "divergent path": "a `wgmma`, or the wait for one, is under a condition that may differ within a warp",
    "allow debugging": "`compile_flags` asks for debugging information",
    "minimum register": "`T.set_max_nreg` leaves some warps fewer registers than their code needs",
}
"""By a phrase of ptxas's reason."""

_shown: dict[str, dict[Any, Any]] = collections.defaultdict(dict)
"""For each file, what Python's filters remember so as to show a warning once."""


class Usage(NamedTuple):
    registers: int
    stack_bytes: int
    """Of local memory for each thread: spills, but also arrays with run-time indices and calls' arguments."""
    spilled_bytes: int


def usage(log: str) -> dict[str, Usage]:
    """By the name of each kernel."""
    pattern = (
        r"properties for (\S+)\n\D*(\d+) bytes stack frame, (\d+) bytes spill stores.*\n.*Used (\d+) reg"
    )
    # The log adds up the instructions that spill, several of which may use one place in the frame.
    return {
        name: Usage(int(registers), int(frame), min(int(frame), int(stores)))
        for name, frame, stores, registers in re.findall(pattern, log)
    }


def _losses(log: str, ptx: bytes, entry: str) -> Iterator[str]:
    for loss, name in re.findall(r"(?m)Performance Loss: (.*?)(?: (?:in|for) the function '(.*)')?\.?$", log):
        # A remark about `setmaxnreg` names no function.
        if name == entry if name else b"setmaxnreg" in _code_of(ptx, entry):
            yield " ".join(loss.split())


def assembled(log: str, entry: str) -> dict[str, Any]:
    """What the timing model wants to know of a kernel."""
    registers, _, spilled_bytes = usage(log).get(entry, (None, None, None))
    serialises_mmas = any("serialized" in loss for loss in _losses(log, b"", entry))
    return {"registers": registers, "spilled_bytes": spilled_bytes, "serialises_mmas": serialises_mmas}


def _code_of(ptx: bytes, entry: str) -> bytes:
    return ptx.partition(b".entry %b(" % entry.encode())[2].partition(b".entry ")[0]


def _pressure(budget: int, arrays: Mapping[str, int]) -> str:
    largest = sorted(arrays, key=arrays.__getitem__, reverse=True)[:_MOST_NAMED]
    shares = ", ".join(
        f"`{name}` takes {arrays[name]}" for name in largest if arrays[name] >= _FEWEST_WORTH_NAMING
    )
    if budget < _MOST_FOR_A_THREAD:
        limit, advice = f"with this many threads each can have {budget} registers", "use smaller tiles"
        advice += ", or fewer threads for the same work" if 2 * sum(arrays.values()) < budget else ""
    else:
        limit, advice = f"a thread can have {budget} registers", "use smaller tiles or more threads"
    if not shares:
        return f"{limit}, and unrolled code keeps more values alive than that; unroll less"
    return f"{limit}, of which {shares}; {advice}"


def _findings(log: str, ptx: bytes, entry: str, budget: int, arrays: Mapping[str, int]) -> Iterator[str]:
    used = usage(log).get(entry)
    pressure = _pressure(budget, arrays)
    if used and used.spilled_bytes:
        yield f"spills {used.spilled_bytes} bytes of each thread's registers to memory: {pressure}"
        pressure = "the same lack of registers"
    for loss in dict.fromkeys(_losses(log, ptx, entry)):
        causes = {"insufficient register": pressure, **_CAUSES}
        cause = next((f". Likely cause: {text}" for phrase, text in causes.items() if phrase in loss), "")
        yield f'may be slow, as ptxas says "{loss}"{cause}'


def warn_of_speed(message: str, file: str, line: int) -> None:
    if not is_quiet.get():
        warnings.warn_explicit(message, PerformanceWarning, file, line, registry=_shown[file])


def warn(built: Mapping[str, bytes], register_use: Sequence[_RegisterUse], is_for_offsets: bool) -> None:
    """One warning at the line of each kernel that ptxas complains of."""
    which = ", in its version for tensors that are not aligned," * is_for_offsets
    text, warned = built["log"].decode(errors="replace"), set()
    for entry, file, line, budget, arrays in register_use:
        if (file, line) not in warned and (found := [*_findings(text, built["ptx"], entry, budget, arrays)]):
            warned.add((file, line))
            warn_of_speed(f"`{entry}`{which} " + ". It ".join(found), os.fsdecode(file), line)
