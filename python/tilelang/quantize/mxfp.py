"""The C function that unpacks float4 weights whose bits have been rearranged for bfloat16."""

from __future__ import annotations

from typing import Any

from tilelang.language.dtypes import dtype as _dtype

__all__ = ["get_mxfp_intrin_group"]

_NAME = "decode_fp4_to_bf16_twiddling"
# Each big-endian halfword holds four values. Three have their sign, exponent and digit at the bits 15, 8 to 7
# and 6 once it is shifted left by 0, 3 or 6; the fourth has the bits that those leave.
_SOURCE = """
template <class Packed, class Out>
__device__ __forceinline__ void decode_fp4_to_bf16_twiddling(Packed* packed, Out* out, const int words = 8) {
  _Pragma("unroll") for (int n = 0; n < words * 8; ++n) {
    const unsigned char* pair = (const unsigned char*)packed + n / 4 * 2;
    const unsigned four = pair[0] << 8 | pair[1];
    const unsigned bits = n % 4 < 3 ? four << n % 4 * 3
                                    : (four << 1 & 0x8000) | (four >> 3 & 0x180) | (four >> 7 & 0x40);
    const unsigned size = bits & 0x1c0;
    ((unsigned short*)out)[n] = (bits & 0x8000) | (size < 0x80 ? size / 0x40 * 0x3f00 : size + 0x3f00);
  }
}
"""


def get_mxfp_intrin_group(
    out_dtype: Any = "bfloat16",
    source_format: Any = "uint",
    source_bit: int = 4,
    storage_dtype: Any = "uint8",
    use_twiddling: bool = False,
    target: Any = None,
) -> dict[str, str]:
    """The `func_name` and `c_source` of `f(packed, out, words)`, which unpacks 8 values from each word."""
    if _dtype(out_dtype) != "bfloat16" or source_bit != 4 or not use_twiddling:
        raise ValueError("there is only a function from 4 bits to bfloat16, with `use_twiddling=True`")
    return {"func_name": _NAME, "c_source": _SOURCE}
