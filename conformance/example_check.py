"""Checks one launch of a kernel: its first and last cluster, in the simulator against the CPU."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import math
import re
import types
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from example_definitions import Definition, lines_in_loops, root

import tilelang
from tilelang._backends.cuda import simulated
from tilelang._runtime import host
from tilelang.simulator import Fault
from tilelang.simulator._module import Sample, sample

Result = dict[str, Any]
MOST_BLOCKS = 64
"""Of a grid that is run whole because its ends show too little."""

# What a program asks for, and what its PTX has once that is not emulated.
NATIVE = {
    "sparse MMA": (r"T\.\w*gemm_sp\(", r"mma(_async)?\.sp"),
    "block-scaled MMA": (r"T\.\w+_blockscaled\(", r"\.block_scale"),
    "4-bit integer MMA": (r"(?s)T\.int4.*T\.gemm\(", r"mma\.\S*\.s4"),
    "TMA im2col": (r"T\.\w*im2col\(", r"\.im2col|\.target sm_8"),
    "TMA reduction": (r"use_tma=True", r"cp\.reduce\.async\.bulk|\.target sm_8"),
    "any MMA": (r"T\.gemm\(", r"mma"),
}


def brief(error: BaseException) -> str:
    return " ".join(str(error).replace(f"{root()}/", "").split())[:700]


def storage_bytes(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())


def _elements(memory: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """The bits of each element, as integers."""
    bits = getattr(torch, f"int{8 * like.element_size()}")
    return memory.view(bits).as_strided(like.shape, like.stride(), like.storage_offset())


def difference(simulator: torch.Tensor, cpu: torch.Tensor) -> str | None:
    """None if they agree as far as the order of sums, TF32 and approximate functions allow."""
    if not cpu.is_floating_point():
        return None if torch.equal(simulator, cpu) else f"{(simulator != cpu).sum()} integers differ"
    ours, theirs = simulator.double(), cpu.double()
    finite = theirs.isfinite()
    if not torch.allclose(ours[~finite], theirs[~finite], equal_nan=True):
        return "infinities differ"
    if not finite.any():
        return None
    ours, theirs = ours[finite], theirs[finite]
    # A value that is almost a tie may round either way, which is a whole step of an 8-bit float.
    allowed = 0.01 * theirs.abs().max() + torch.finfo(cpu.dtype).eps * theirs.abs()
    error = (ours - theirs).abs()
    return None if (error <= allowed).all() else f"{(error / allowed).max():.3g} times the tolerance"


def unreused_lines(stage_uses: Sequence[tuple[int, str, int, int, int]]) -> tuple[int, list[int]]:
    """How many lines fill stages in a loop, and those that no cluster took twice through every stage."""
    uses: collections.Counter[tuple[int, int]] = collections.Counter()
    places = collections.defaultdict(lambda: collections.defaultdict(list))
    for cluster, file, line, address, times in stage_uses:
        if file.endswith(".py") and line in lines_in_loops(file):
            uses[cluster, address] += times
            places[line][cluster].append(address)
    return len(places), sorted(
        line
        for line, clusters in places.items()
        if not any(all(uses[cluster, each] > 1 for each in used) for cluster, used in clusters.items())
    )


def _ends(grid: Sequence[int], box: Sequence[int]) -> list[int]:
    """The numbers of the blocks in the first and in the last box of a grid."""
    corners = ([0, 0, 0], [size - part for size, part in zip(grid, box, strict=True)])
    return sorted(
        {
            a + x + grid[0] * (b + y + grid[1] * (c + z))
            for a, b, c in corners
            for x, y, z in itertools.product(*map(range, box))
        }
    )


class Builds:
    """A kernel for the CPU and for each chip, built when first needed."""

    def __init__(self, kernel: tilelang.JITKernel) -> None:
        self.kernel = kernel
        self.cuda = functools.cache(self._cuda)

    def _cuda(self, chip: str) -> tuple[Any, dict[str, bytes]]:
        artifact = self.kernel._lower({"kind": "cuda", "arch": chip})
        return artifact, artifact._build()

    @functools.cached_property
    def cpu(self) -> tuple[Any, dict[str, bytes]] | None:
        """None if the kernel brings CUDA C of its own."""
        artifact = self.kernel._lower("c")
        with contextlib.suppress(tilelang.ToolchainError):
            return artifact, artifact._build()
        return None


class Call:
    """One call, whose launches run one at a time. Its outputs start as zeros, and last from run to run."""

    def __init__(
        self, builds: Builds, args: Sequence[Any], chip: str, pointees: Sequence[torch.Tensor]
    ) -> None:
        self.builds, self.args, self.chip, self.pointees = builds, args, chip, pointees
        self.allocated: list[torch.Tensor] = []
        self.grids: list[Sequence[int]] = []
        self.kernels: list[int] = []
        """For each launch, its place among the function's kernels."""
        if builds.cpu:
            self.result = self.on_cpu(lambda number, grid: self.kernels.append(number) or [])
        else:
            self.kernels = list(range(len(builds.kernel.prim_func._ir.kernel_places)))
            self.result = self.in_simulator(chip, None)

    def _host(self) -> Any:
        turns = itertools.count()

        def allocate(*description: Any) -> torch.Tensor:
            if (turn := next(turns)) == len(self.allocated):
                self.allocated.append(host.allocate(*description[:3], True, None))
                storage_bytes(self.allocated[turn]).zero_()
            return self.allocated[turn]

        return types.SimpleNamespace(**{**vars(host), "allocate": allocate})

    def on_cpu(self, choose_blocks: Any) -> Any:
        artifact, built = self.builds.cpu
        call = artifact._load(built, self._host())
        call.__self__.choose_blocks = choose_blocks
        return call(*self.args)

    def in_simulator(self, chip: str, turn: int | None) -> Any:
        """Runs one launch, or none, and notes the grids of all."""
        artifact, built = self.builds.cuda(chip)
        launcher, self.grids = simulated.launcher, []

        def only_one(*args: Any) -> Any:
            def launch(number: int, grid: Sequence[int], *rest: Any) -> None:
                if len(self.grids) == turn:
                    launcher(*args)(number, grid, *rest)
                self.grids.append(grid)

            return launch

        simulated.launcher = only_one
        try:
            return artifact._backend.load_simulated(artifact, built, self._host())(*self.args)
        finally:
            simulated.launcher = launcher

    def run_whole(self, turn: int) -> None:
        if self.builds.cpu:
            self.on_cpu(lambda number, grid: None if number == self.kernels[turn] else [])
        else:
            self.in_simulator(self.chip, turn)

    @contextlib.contextmanager
    def _undone(self) -> Iterator[list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]]:
        """Puts memory back afterwards. Gives each tensor with its bits before and after."""
        tensors = [x for x in (*self.args, *self.allocated, *self.pointees) if isinstance(x, torch.Tensor)]
        saved = [storage_bytes(each).clone() for each in tensors]
        changes: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []
        try:
            yield changes
            for tensor, before in zip(tensors, saved, strict=True):
                after = (
                    before if torch.equal(before, storage_bytes(tensor)) else storage_bytes(tensor).clone()
                )
                changes.append((tensor, _elements(before, tensor), _elements(after, tensor)))
        finally:
            for tensor, before in zip(tensors, saved, strict=True):
                storage_bytes(tensor).copy_(before)

    def is_cooperative(self, turn: int) -> bool:
        if not self.builds.cpu:
            return False
        return self.builds.cpu[0]._native.plan.as_data()["launches"][self.kernels[turn]]["cooperative"]

    def _must_run_whole(self, turn: int, ptx: str) -> bool:
        """Blocks that wait for others, or take over their work, cannot run alone."""
        return self.is_cooperative(turn) or (bool(self.builds.cpu) and "clusterlaunchcontrol" in ptx)

    def _ends_on_cpu(self, turn: int, ptx: str) -> None:
        sizes = re.search(r"\.reqnctapercluster (.*)", ptx)
        cluster = [*map(int, sizes[1].split(",")), 1, 1][:3] if sizes else [1, 1, 1]

        def choose(number: int, grid: Sequence[int]) -> list[int]:
            # The CPU may have made one block of each cluster.
            box = [
                c * ours // theirs for c, ours, theirs in zip(cluster, grid, self.grids[turn], strict=True)
            ]
            return _ends(grid, box) if number == self.kernels[turn] else []

        self.on_cpu(choose)

    def check(self, turn: int, definition: Definition, chip: str) -> Result:
        try:
            ptx = self.builds.cuda(chip)[1]["ptx"].decode()
        except (tilelang.CompileError, tilelang.ToolchainError) as error:
            return {"problems": [f"refused: {brief(error)}"]}
        emulated = [
            name
            for name, (asked, native) in NATIVE.items()
            if re.search(asked, definition.source) and not re.search(native, ptx)
        ]
        result = self._compare(turn, chip, ptx, self._must_run_whole(turn, ptx))
        # In some grids only the middle blocks have much to do.
        is_idle = result.get("unreused") or result.get("values") == 0
        if is_idle and not result["whole"] and math.prod(self.grids[turn]) <= MOST_BLOCKS:
            result = self._compare(turn, chip, ptx, whole=True)
        return {**result, "emulated": emulated}

    def _compare(self, turn: int, chip: str, ptx: str, whole: bool, known: Sequence[str] = ()) -> Result:
        """Goes on past each race, which it reports, to compare the values too."""
        result: Result = {"whole": whole, "on_cpu": bool(self.builds.cpu), "problems": []}
        token = sample.set(taken := Sample(0 if whole else 2, []))
        try:
            with self._undone() as simulated_changes:
                self.in_simulator(chip, turn)
            result["rings"], result["unreused"] = unreused_lines(taken.stage_uses)
            with self._undone() as expected_changes:
                if not self.builds.cpu:
                    self.in_simulator(self.chip, turn)
                else:
                    self.run_whole(turn) if whole else self._ends_on_cpu(turn, ptx)
        except Fault as fault:
            if fault.kind == "race" and (place := "{}:{}".format(*fault.places[0])) not in known:
                with tilelang.simulator.ignore_races(place):
                    result = self._compare(turn, chip, ptx, whole, (*known, place))
            return {**result, "problems": [brief(fault), *result["problems"]]}
        finally:
            sample.reset(token)

        result["values"], result["agrees"] = 0, True
        for position, ((tensor, before, ours), (_, _, theirs)) in enumerate(
            zip(simulated_changes, expected_changes, strict=True)
        ):
            changed = (ours != before) | (theirs != before)
            dtype = torch.uint8 if tensor.dtype == torch.float4_e2m1fn_x2 else tensor.dtype
            ours, theirs = ours[changed].view(dtype), theirs[changed].view(dtype)
            result["values"] += int((~theirs.double().isnan()).sum())
            if found := difference(ours, theirs):
                reordered = torch.equal(*(each.double().sort().values for each in (ours, theirs)))
                result["problems"].append(f"tensor {position}: {'reordered' if reordered else found}")
                result["agrees"] &= reordered
        return result
