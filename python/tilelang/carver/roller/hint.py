"""One way to tile an operation."""

from __future__ import annotations

import dataclasses
from typing import Any

from tilelang.carver.roller.rasterization import NoRasterization, Rasterization

__all__ = ["Hint"]


@dataclasses.dataclass
class Hint:
    """`block` is a block's tile of the output, and `rstep` its step along each reduced axis.

    With tensor cores, `warp` is a warp's tile. Otherwise `thread` and `reduce_thread` count the threads along
    each axis of the output and each reduced axis.
    """

    block: list[int] = dataclasses.field(default_factory=list)
    warp: list[int] = dataclasses.field(default_factory=list)
    thread: list[int] = dataclasses.field(default_factory=list)
    rstep: list[int] = dataclasses.field(default_factory=list)
    reduce_thread: list[int] = dataclasses.field(default_factory=list)
    use_tc: bool = False
    use_async: bool = False
    pipeline_stage: int = 1
    rasterization_plan: Rasterization = dataclasses.field(default_factory=NoRasterization)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != []}

    @classmethod
    def from_dict(cls, dic: dict[str, Any]) -> Hint:
        return cls(**dic)
