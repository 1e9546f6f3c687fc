"""Orders in which blocks take their tiles; `T.use_swizzle` applies one."""

import dataclasses

__all__ = ["NoRasterization", "Rasterization", "Rasterization2DColumn", "Rasterization2DRow"]


class Rasterization:
    panel_width: int | None = None


@dataclasses.dataclass
class NoRasterization(Rasterization):
    pass


@dataclasses.dataclass
class Rasterization2DRow(Rasterization):
    panel_width: int = 4


@dataclasses.dataclass
class Rasterization2DColumn(Rasterization):
    panel_width: int = 4
