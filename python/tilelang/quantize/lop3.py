"""C functions that unpack interleaved integer weights. They are plain C++, so the CPU runs them too."""

from __future__ import annotations

from typing import Any

from tilelang.language.dtypes import dtype as _dtype
from tilelang.quantize.utils import _interleaved_positions

__all__ = ["get_lop3_intrin_group"]


def get_lop3_intrin_group(
    out_dtype: Any,
    source_format: Any = "uint",
    source_bit: int = 4,
    storage_dtype: Any = "int8",
    with_scaling: bool = False,
    with_zeros: bool = False,
    zeros_mode: str = "original",
    storage_scope: str = "local",
) -> dict[str, str]:
    """The `func_name` and `c_source` of `f(packed, out[, scale[, zeros]], count)`, for `interleave_weight`.

    `zeros_mode` is "original" for `(w - zero) * scale`, "rescale" for `w * scale - zero`, or "quantized"
    for an integer zero. With `storage_scope="warp"`, offsets follow that give the second half of `out`
    its own scale.
    """
    target, signed = str(_dtype(out_dtype)), _dtype(source_format).startswith("int")
    positions = _interleaved_positions(source_bit, target)
    if (with_scaling and target != "float16") or (with_zeros and (signed or not with_scaling)):
        raise ValueError("scales need float16, and zeros need scales and unsigned weights")
    if with_zeros and zeros_mode not in ("original", "rescale", "quantized"):
        raise ValueError(f'`zeros_mode` must be "original", "rescale" or "quantized", not {zeros_mode!r}')
    middle = 7 if (source_bit, target) == (4, "int8") else 1 << (source_bit - 1)
    value = "field" if not signed else "(2 * field - 1)" if source_bit == 1 else f"(field - {middle})"
    name = f"decode_i{source_bit}{'s' if signed else 'u'}_to_{'f16' if target == 'float16' else 'i8s'}"
    types = parameters = ""
    if with_scaling:
        in_halves = storage_scope == "warp"
        index = "second * offset" if in_halves else "0"
        name += "_scale" + (f"_zeros_{zeros_mode}" if with_zeros else "") + ("_offset" if in_halves else "")
        types = ", class Scale" + (", class Zero" if with_zeros else "")
        parameters = ", Scale* scale" + (", Zero* zeros" if with_zeros else "")
        parameters += ", const int offset = 0" if in_halves else ""
        if with_zeros and zeros_mode == "original":
            value = f"rounded(field - half_at(zeros, {index}))"
        elif with_zeros and zeros_mode == "quantized" and in_halves:
            parameters += ", const int zero_offset = 0, const int group = 0"
            value = (
                f"(field - (zeros[second * zero_offset] >> group * {source_bit} & {(1 << source_bit) - 1}))"
            )
        elif with_zeros and zeros_mode == "quantized":
            value = "(field - (int)*zeros)"
        value += f" * half_at(scale, {index})"
        if with_zeros and zeros_mode == "rescale":
            value += f" - half_at(zeros, {index})"
    if target == "float16":
        result = f"((tl::half*)out)[n] = tl::convert<tl::half>((float)({value}))"
    else:
        result = f"((signed char*)out)[n] = {value}"
    count, listed = len(positions), ", ".join(str(position) for position in positions)
    source = f"""
template <class Packed, class Out{types}>
__device__ __forceinline__ void {name}(Packed* packed, Out* out{parameters}, const int count = {count}) {{
  [[maybe_unused]] const auto half_at = [](const void* at, int n) {{
    return tl::convert<float>(((const tl::half*)at)[n]);
  }};
  [[maybe_unused]] const auto rounded = [](float x) {{
    return tl::convert<float>(tl::convert<tl::half>(x));
  }};
  constexpr int kPositions[] = {{{listed}}};
  _Pragma("unroll") for (int n = 0; n < count; ++n) {{
    const int bit = n / {count} * {count} * {source_bit} + kPositions[n % {count}];
    const int field = ((const unsigned char*)packed)[bit / 8] >> bit % 8 & {(1 << source_bit) - 1};
    [[maybe_unused]] const int second = n >= count / 2;
    {result};
  }}
}}
"""
    return {"func_name": name, "c_source": source}
