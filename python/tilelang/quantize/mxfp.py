"""The C function that unpacks float4 weights whose bits have been rearranged for bfloat16."""

from __future__ import annotations

from typing import Any

from tilelang.language.dtypes import dtype as _dtype

__all__ = ["get_mxfp_intrin_group"]

_NAME = "decode_fp4_to_bf16_twiddling"
# Each big-endian halfword holds four values. Three have their sign, exponent and digit at the bits 15, 8 to 7
# and 6 once it is shifted left by 0, 3 or 6; the fourth has the bits that those leave. In those places
# they are bfloat16s that are too small by 2 to the power of 126, so a GPU scales them two at a time.
_SOURCE = """
template <class Packed, class Out>
__device__ __forceinline__ void decode_fp4_to_bf16_twiddling(Packed* packed, Out* out, const int words = 8) {
#ifdef __CUDA_ARCH__
  _Pragma("unroll") for (int n = 0; n < words; ++n) {
    const unsigned fours = __byte_perm(((const unsigned*)packed)[n], 0, 0x2301);
    unsigned pairs[4] = {fours & 0x81c081c0, fours << 3 & 0x81c081c0, fours << 6 & 0x81c081c0,
                         (fours << 1 & 0x80008000) | (fours >> 3 & 0x01800180) | (fours >> 7 & 0x00400040)};
    _Pragma("unroll") for (int i = 0; i < 4; ++i)
      asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pairs[i]) : "r"(0x7e807e80), "r"(0x80008000));
    _Pragma("unroll") for (int i = 0; i < 4; ++i)
      ((unsigned*)out)[n * 4 + i] =
          __byte_perm(pairs[i % 2 * 2], pairs[i % 2 * 2 + 1], i < 2 ? 0x5410 : 0x7632);
  }
#else
  _Pragma("unroll") for (int n = 0; n < words * 8; ++n) {
    const unsigned char* pair = (const unsigned char*)packed + n / 4 * 2;
    const unsigned four = pair[0] << 8 | pair[1];
    const unsigned bits = n % 4 < 3 ? four << n % 4 * 3
                                    : (four << 1 & 0x8000) | (four >> 3 & 0x180) | (four >> 7 & 0x40);
    const unsigned size = bits & 0x1c0;
    ((unsigned short*)out)[n] = (bits & 0x8000) | (size < 0x80 ? size / 0x40 * 0x3f00 : size + 0x3f00);
  }
#endif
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
