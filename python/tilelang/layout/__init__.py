"""Layouts: where a tile's elements lie in memory, and which threads hold a fragment's."""

from tilelang._compat import missing as _missing
from tilelang.layout import cute
from tilelang.layout._layout import Fragment, Layout, PartialFragment
from tilelang.layout._standard import (
    make_fully_replicated_layout_fragment,
    make_fully_replicated_partial_fragment,
    make_gemm_fragment_8x8,
    make_gemm_fragment_8x8_transposed,
    make_linear_layout,
)
from tilelang.layout.ascend import (
    make_ascend_compact_nz_layout,
    make_ascend_l0c_layout,
    make_ascend_major_k_layout,
    make_ascend_major_mn_layout,
    make_ascend_nz_layout,
    make_ascend_sf_layout,
    make_strided_slice,
    try_extract_fractal_layout,
)
from tilelang.layout.gemm_sp import make_cutlass_metadata_layout
from tilelang.layout.swizzle import (
    make_full_bank_swizzled_layout,
    make_half_bank_swizzled_layout,
    make_quarter_bank_swizzled_layout,
    make_swizzled_layout,
    make_tcgen05mma_swizzled_layout,
    make_wgmma_swizzled_layout,
)
from tilelang.layout.swizzle_mode import SwizzleMode

__all__ = [
    "Fragment",
    "Layout",
    "SwizzleMode",
    "cute",
    "PartialFragment",
    "make_ascend_compact_nz_layout",
    "make_ascend_l0c_layout",
    "make_ascend_major_k_layout",
    "make_ascend_major_mn_layout",
    "make_ascend_nz_layout",
    "make_ascend_sf_layout",
    "make_cutlass_metadata_layout",
    "make_fully_replicated_partial_fragment",
    "make_full_bank_swizzled_layout",
    "make_fully_replicated_layout_fragment",
    "make_gemm_fragment_8x8",
    "make_gemm_fragment_8x8_transposed",
    "make_half_bank_swizzled_layout",
    "make_linear_layout",
    "make_quarter_bank_swizzled_layout",
    "make_strided_slice",
    "make_swizzled_layout",
    "make_tcgen05mma_swizzled_layout",
    "make_wgmma_swizzled_layout",
    "try_extract_fractal_layout",
]


__getattr__ = _missing.explaining(__name__)
