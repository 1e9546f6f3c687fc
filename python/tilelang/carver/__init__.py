"""Recommends tile sizes for common operations on a device."""

from tilelang.carver import arch, roller, template
from tilelang.carver.arch import CDNA, CUDA, RDNA
from tilelang.carver.roller import Hint, NoRasterization, Rasterization2DColumn, Rasterization2DRow
from tilelang.carver.template import (
    ConvTemplate,
    ElementwiseTemplate,
    FlashAttentionTemplate,
    GEMVTemplate,
    GeneralReductionTemplate,
    MatmulTemplate,
)

__all__ = ["CDNA", "CUDA", "RDNA", "ConvTemplate", "ElementwiseTemplate", "FlashAttentionTemplate"]
__all__ += ["GEMVTemplate", "GeneralReductionTemplate", "Hint", "MatmulTemplate", "NoRasterization"]
__all__ += ["Rasterization2DColumn", "Rasterization2DRow", "arch", "roller", "template"]
