"""Warp schedules: which warps do each step of a kernel that is written as straight-line code.

A schedule is checked here, and then handed to the compiler.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from typing import Any

from tilelang.language import _record_ws_schedule, ws_op
from tilelang.layout import Layout

__all__ = ["WSID", "WSInstr", "WSOpRef", "WSPipeline", "WSRole", "WSSchedule", "WSScope", "WSSync"]
__all__ += ["WSSyncKind", "annotate_ws_schedule"]
__all__ += ["make_blockscaled_gemm_layout", "ws_op"]

WSID = "tl.ws_op_id"
"""The key in `annotations=` under which an operation or a loop is named for a schedule."""


class WSSyncKind(enum.Enum):
    PRODUCER_ACQUIRE = 0
    PRODUCER_COMMIT = 1
    CONSUMER_WAIT = 2
    CONSUMER_RELEASE = 3


class WSRole:
    """The warps from `warps_lo` up to `warps_hi`, with `max_nreg` registers each if that is not 0."""

    def __init__(self, name: str, *, warps_lo: int, warps_hi: int, max_nreg: int = 0) -> None:
        if not 0 <= warps_lo < warps_hi:
            raise ValueError(f"the role {name!r} has no warps from {warps_lo} up to {warps_hi}")
        self.name, self.warps_lo, self.warps_hi, self.max_nreg = name, warps_lo, warps_hi, max_nreg


class WSPipeline:
    """Tiles that one role fills and another uses, in `depth` versions."""

    def __init__(self, name: str, buffers: Iterable[Any], depth: int) -> None:
        _check_depth(depth)
        self.name, self.buffers, self.depth = name, list(buffers), depth


class WSInstr:
    """One step of a role."""


class WSOpRef(WSInstr):
    def __init__(self, id: str) -> None:
        self.id = id


class WSSync(WSInstr):
    """Where a role takes or hands on a version of a pipeline's tiles."""

    def __init__(self, kind: WSSyncKind, pipeline: str, stage: int = 0) -> None:
        self.kind, self.pipeline, self.stage = kind, pipeline, stage

    @classmethod
    def producer_acquire(cls, pipeline: str, stage: int = 0) -> WSSync:
        return cls(WSSyncKind.PRODUCER_ACQUIRE, pipeline, stage)

    @classmethod
    def producer_commit(cls, pipeline: str, stage: int = 0) -> WSSync:
        return cls(WSSyncKind.PRODUCER_COMMIT, pipeline, stage)

    @classmethod
    def consumer_wait(cls, pipeline: str, stage: int = 0) -> WSSync:
        return cls(WSSyncKind.CONSUMER_WAIT, pipeline, stage)

    @classmethod
    def consumer_release(cls, pipeline: str, stage: int = 0) -> WSSync:
        return cls(WSSyncKind.CONSUMER_RELEASE, pipeline, stage)


class WSScope:
    """The steps of each role in one loop, or in the kernel's `ROOT`."""

    ROOT = "tl.ws_scope_root"

    def __init__(self, id: str, bodies: Mapping[str, Iterable[WSInstr | str]]) -> None:
        self.id = id
        self.bodies = {
            role: [WSOpRef(step) if isinstance(step, str) else step for step in steps]
            for role, steps in bodies.items()
        }


class WSSchedule:
    def __init__(
        self,
        num_warps: int,
        roles: Iterable[WSRole],
        pipelines: Iterable[WSPipeline],
        scopes: Iterable[WSScope],
    ) -> None:
        if num_warps <= 0 or num_warps % 4 != 0:
            raise ValueError(f"num_warps must be a positive multiple of 4, not {num_warps}")
        self.num_warps, self.roles = num_warps, list(roles)
        self.pipelines, self.scopes = list(pipelines), list(scopes)


def _check_depth(depth: object) -> None:
    if not isinstance(depth, int) or depth < 1:
        raise ValueError(f"a pipeline's depth must be a positive integer, not {depth!r}")


def annotate_ws_schedule(schedule: WSSchedule) -> None:
    """Gives the kernel's named statements to the schedule's roles, from sm_90 on."""
    if not isinstance(schedule, WSSchedule):
        raise TypeError(f"`T.annotate_ws_schedule` takes a `T.WSSchedule`, not {schedule!r}")
    owners: dict[int, str] = {}
    for role in schedule.roles:
        if role.warps_hi > schedule.num_warps:
            raise ValueError(f"the role {role.name!r} reaches past the schedule's {schedule.num_warps} warps")
        for warp in range(role.warps_lo, role.warps_hi):
            if warp in owners:
                raise ValueError(f"the roles {owners[warp]!r} and {role.name!r} both have warp {warp}")
            owners[warp] = role.name
    pipelines = [pipeline.name for pipeline in schedule.pipelines]
    roles = [role.name for role in schedule.roles]
    entries: list[list[Any]] = []
    for scope in schedule.scopes:
        for name, steps in scope.bodies.items():
            if name not in roles:
                raise ValueError(f"the scope {scope.id!r} has steps for {name!r}, which is not a role")
            entries.append([scope.id, roles.index(name)])
            for step in steps:
                if isinstance(step, WSSync) and step.pipeline not in pipelines:
                    raise ValueError(f"{name!r} synchronises on {step.pipeline!r}, which is not a pipeline")
                if isinstance(step, WSSync):
                    entries.append([step.pipeline, step.kind.value, step.stage])
                elif isinstance(step, WSOpRef):
                    entries.append([step.id])
                else:
                    raise TypeError(f"a step of {name!r} must be a name or a `T.WSSync`, not {step!r}")
    _record_ws_schedule(
        schedule.num_warps,
        [[role.name, role.warps_lo, role.warps_hi, role.max_nreg] for role in schedule.roles],
        [[pipeline.name, pipeline.depth, *pipeline.buffers] for pipeline in schedule.pipelines],
        entries,
    )


def make_blockscaled_gemm_layout(C: Any, A: Any, transpose_A: bool = False) -> Any:
    """The lane and column in tensor memory of each element of a block-scaled GEMM's accumulator."""
    columns = C.shape[1]
    return Layout(C.shape, lambda i, j: [i % 128, i // 128 * columns + j])
