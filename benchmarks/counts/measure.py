"""Runs a sample of one launch in the simulator, and gives its figures and its annotated SASS."""

import collections
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from benchmarks.counts.executions import PtxLine, executions
from benchmarks.counts.machine_code import Block, blocks_of
from benchmarks.gpu.upstream import launchers
from benchmarks.gpu.upstream.builds import Build, Launch
from tilelang._backends.cuda import ptxas
from tilelang._backends.cuda.arch import sm_of
from tilelang.simulator import Counts, Estimate, Fault, _estimate
from tilelang.simulator._gpus import usual_gpu
from tilelang.simulator._module import Module, Sample

SAMPLED_CLUSTERS = 8
METHOD = 1
"""Saved figures are measured again once this has changed."""

# Upstream may free tensor memory while other warps still read it. The barrier is only simulated, not counted.
_FREE, _AWAITED_FREE = b"tcgen05.dealloc", b"barrier.sync 0; tcgen05.dealloc"


class Measurement(NamedTuple):
    figures: dict[str, Any]
    """What was executed is scaled up to the whole grid."""
    listing: str


def _with_workspaces(build: Build, tensors: launchers.Tensors) -> launchers.Tensors:
    return {
        **tensors,
        **{name: torch.zeros(size, dtype=torch.uint8) for name, size in build.workspaces.items()},
    }


def estimate(build: Build, number: int, tensors: launchers.Tensors, arch: str) -> Estimate:
    """Of the build's launch with that number, on the usual GPU for its chip."""
    launch, tensors = build.launches[number], _with_workspaces(build, tensors)
    described, gpu = launchers.described(launch, tensors), usual_gpu(sm_of(arch))
    return _estimate.estimate(Module(build.ptx), described, gpu, **ptxas.assembled(build.log, launch.name))


def _profile(build: Build, launch: Launch, tensors: launchers.Tensors, clusters: int) -> list[Any]:
    launchers.simulate(
        Module(build.ptx), launch, _with_workspaces(build, tensors), Sample(clusters, [], profile := [])
    )
    return profile


def _by_line(profile: Sequence[Any]) -> tuple[dict[int, PtxLine], dict[int, Counts]]:
    """A line may hold several instructions, and a function's lines come once for each call."""
    reached: dict[int, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    counts: dict[int, Counts] = collections.defaultdict(Counts)
    for line, opcode, times, fields in profile:
        reached[line][opcode] = max(reached[line][opcode], times)
        if any(fields):
            counts[line] += Counts(*fields)
    return {line: PtxLine(list(each), min(each.values())) for line, each in reached.items()}, counts


def _source_places(ptx: str) -> list[str]:
    """For each line of the PTX, from 1, the outermost place in the source that it comes from."""
    files = {number: path.rpartition("/")[2] for number, path in re.findall(r'\.file\s+(\d+) "(.*?)"', ptx)}
    places, outermost = ["", ""], {}
    for text in ptx.splitlines():
        place = places[-1]
        if found := re.match(r"\s*\.loc\s+(\d+) (\d+) \d+(?:.*inlined_at (\d+) (\d+))?", text):
            own = f"{files.get(found[1])}:{found[2]}"
            caller = found[3] and f"{files.get(found[3])}:{found[4]}"
            place = outermost[own] = outermost.get(caller, caller) if caller else own
        places.append(place)
    return places


def _listing(blocks: Sequence[Block], runs: Sequence[float], counts: Mapping[int, Counts], ptx: str) -> str:
    places, noted = _source_places(ptx), set()
    rows = [
        "// Warps' executions in the sample, the instruction, its source, its PTX line and what that touched."
    ]
    for block, run in zip(blocks, runs, strict=True):
        rows += [f"{label}:" for label in block.labels]
        for each in block.instructions:
            row = f"{run:8g}  {each.text:<72} // {places[each.ptx_line]} ptx:{each.ptx_line}"
            is_access = re.match(r"LD[GS]|LD$|ST[GS]|ST$|ATOM|RED|UTMA|UBLK", each.name)
            if is_access and each.ptx_line in counts and each.ptx_line not in noted:
                noted.add(each.ptx_line)
                touched = counts[each.ptx_line]
                row += f" sectors={touched.global_sectors}" * bool(touched.global_sectors)
                row += f" conflicts={touched.bank_conflicts}" * bool(touched.bank_conflicts)
            rows.append(row)
    return "\n".join(rows) + "\n"


def measure(build: Build, number: int, tensors: launchers.Tensors, whole: bool = False) -> Measurement:
    """Of the build's launch with that number, which changes the tensors."""
    launch = build.launches[number]
    clusters = math.prod(launch.grid) // math.prod(launch.cluster)
    # Blocks that take over the work of others cannot run alone.
    sampled = clusters if whole or b"clusterlaunchcontrol" in build.ptx else min(clusters, SAMPLED_CLUSTERS)
    try:
        profile = _profile(build, launch, tensors, sampled)
    except Fault as fault:
        if fault.kind == "deadlock" and sampled < clusters:
            return measure(build, number, tensors, whole=True)
        if "tensor memory is not allocated" in str(fault) and _AWAITED_FREE not in build.ptx:
            return measure(
                replace(build, ptx=build.ptx.replace(_FREE, _AWAITED_FREE)), number, tensors, whole
            )
        raise

    lines, counts = _by_line(profile)
    blocks = blocks_of(build.cubin, launch.name)
    found = executions(blocks, lines, warps=profile[0][2])
    scale, by_name = clusters / sampled, collections.Counter()
    for block, run in zip(blocks, found.by_block, strict=True):
        for each in block.instructions:
            by_name[each.name] += run * scale
    total = sum((each for line, each in counts.items() if line not in found.spinning_lines), Counts())
    usage = ptxas.usage(build.log)[launch.name]
    figures = {
        "instructions": by_name.total(),
        "sectors": total.global_sectors * scale,
        "shared_requests": total.shared_requests * scale,
        "bank_conflicts": total.bank_conflicts * scale,
        "tensor_core_ops": total.tensor_core_ops * scale,
        "misfit": found.misfit,
        "static_instructions": sum(len(block.instructions) for block in blocks),
        "registers": usage.registers,
        "stack_bytes": usage.stack_bytes,
        "shared_bytes": launch.shared_bytes,
        "threads": math.prod(launch.block),
        "serialised": ptxas.assembled(build.log, launch.name)["serialises_mmas"],
        "by_opcode": {name: times for name, times in by_name.most_common() if times},
    }
    return Measurement(figures, _listing(blocks, found.by_block, counts, build.ptx.decode()))
