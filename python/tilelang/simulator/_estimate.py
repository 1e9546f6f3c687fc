"""Estimates of how long a kernel takes on a GPU."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tilelang import _core
from tilelang.simulator import _estimate_text
from tilelang.simulator._gpus import Gpu, gpu_model
from tilelang.simulator._module import Extents, Launch, Module


class Span(NamedTuple):
    """Seconds from the start of the first block."""

    start: float
    end: float
    activity: str


class Role(NamedTuple):
    """The warps of a block that run the same code, and what the first of them does in the first block."""

    name: str
    timeline: Sequence[Span]


class Line(NamedTuple):
    """The part of the kernel's time that a role's warps spend on a line. Roles run at the same time.

    Without line information in the PTX, the file is "" and the line is that of the PTX.
    """

    file: str
    line: int
    role: str
    seconds: float
    stalls: Mapping[str, float]
    """Of those seconds, what is spent waiting for each thing. A wait for a result counts where it is made."""


class Advice(NamedTuple):
    file: str
    line: int
    """0 if it is about the launch as a whole."""
    text: str


@dataclasses.dataclass(frozen=True, repr=False)
class Estimate:
    """What the timing model expects of a kernel; nothing here is measured. Print it for a table.

    For a function that launches several kernels, `seconds` is their sum and `parts` has each one's estimate.
    Then `lines` and `advice` are those of all, and the rest describes the longest.
    """

    kernel: str
    gpu: str
    basis: str
    """Where the GPU's constants come from."""
    seconds: float
    """From the kernel's start to its end, with nothing in L2 and without the host's time to launch it."""
    bound: str
    """The resource that is nearly always busy, or else "the launch", "too few blocks" or "latency"."""
    peak_share: float
    """Of the peak of the tensor cores or of DRAM, whichever is greater."""
    use: Mapping[str, float]
    """The share of the time for which each resource is busy."""
    dram_bytes: float
    blocks: int
    resident_blocks: int
    """On each SM."""
    registers: int
    lines: Sequence[Line]
    roles: Sequence[Role]
    advice: Sequence[Advice]
    steered_by: Sequence[str]
    """The tensors whose values decide branches or addresses."""
    notes: Sequence[str] = ()
    """Reasons to trust this estimate less than others."""
    parts: Sequence[Estimate] = ()

    def __repr__(self) -> str:
        return f"<Estimate: {_estimate_text.headline(self)}>"

    def __str__(self) -> str:
        return _estimate_text.report(self)

    def timeline(self, start: float = 0, end: float | None = None, width: int = 100) -> str:
        """Draws what each role of the first block does between these times, which are in seconds."""
        return _estimate_text.timeline(self.roles, start, end, width)


def joined(parts: Sequence[Estimate]) -> Estimate:
    if len(parts) == 1:
        return parts[0]
    return dataclasses.replace(
        max(parts, key=lambda part: part.seconds),
        seconds=sum(part.seconds for part in parts),
        lines=[line for part in parts for line in part.lines],
        advice=[advice for part in parts for advice in part.advice],
        parts=tuple(parts),
    )


def survey(
    module: Module,
    launch: Launch,
    gpu: Gpu,
    registers: int | None = None,
    spilled_bytes: int | None = None,
    serialises_mmas: bool = False,
) -> Any:
    """Runs parts of the kernel. What it gives can be timed for any GPU with as many SMs of the same kind."""
    if registers is not None and not 1 <= registers <= 255:
        raise ValueError(f"a thread has 1 to 255 registers, not {registers}")
    if spilled_bytes is not None and spilled_bytes < 0:
        raise ValueError(f"`spilled_bytes` cannot be negative, as {spilled_bytes} is")
    return _core.survey(module.native, launch.kernel, launch, gpu, registers, spilled_bytes, serialises_mmas)


def estimate(module: Module, launch: Launch, gpu: Gpu, **assembled: Any) -> Estimate:
    """`assembled` is what ptxas has said of the kernel, as `survey` takes it."""
    found = survey(module, launch, gpu, **assembled).estimate(gpu)
    lines, roles = [], []
    for warps, by_line, spans in found.pop("roles"):
        roles.append(Role(_estimate_text.name_of_warps(warps), [Span(*span) for span in spans]))
        for file, line, seconds in by_line:
            stalls = {activity: each for activity, each in seconds.items() if activity != "issuing"}
            lines.append(Line(file, line, roles[-1].name, sum(seconds.values()), stalls))
    if spans := found.pop("tensor_timeline"):
        roles.append(Role("tensor cores", [Span(*span) for span in spans]))
    found["advice"] = [Advice(*advice) for advice in found["advice"]]
    notes = ["waits for other blocks are taken to end at once"] * found.pop("waits_for_other_blocks")
    notes += ["only some blocks were counted, so a rare long one may be missed"] * found.pop("is_sampled")
    return Estimate(launch.kernel, gpu.name, gpu.basis, lines=lines, roles=roles, notes=notes, **found)


def estimate_ptx(
    ptx: str | bytes,
    kernel_name: str,
    *,
    grid: Extents = 1,
    block: Extents = 1,
    args: Sequence[object] = (),
    shared_bytes: int = 0,
    cluster: Extents | None = None,
    multiprocessors: int = 0,
    gpu: str | Gpu = "H100",
    registers: int | None = None,
    spilled_bytes: int | None = None,
) -> Estimate:
    """Estimates the time of a kernel of any PTX module. It takes what `run_ptx` does, and writes no array.

    `registers` and `spilled_bytes` are what `ptxas -v` reports for each thread. Otherwise they are guessed.
    """
    model = gpu_model(gpu, **({"multiprocessors": multiprocessors} if multiprocessors else {}))
    launch = Launch.of(kernel_name, args, grid=grid, block=block, shared_bytes=shared_bytes, cluster=cluster)
    return estimate(Module(ptx), launch, model, registers=registers, spilled_bytes=spilled_bytes)
