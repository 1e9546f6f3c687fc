"""C functions that unpack interleaved integer weights.

Each has a plain loop, which says what it computes and which the CPU runs. A GPU takes whole groups of
weights a word at a time instead.
"""

from __future__ import annotations

from typing import Any

from tilelang.language.dtypes import dtype as _dtype
from tilelang.quantize.utils import _interleaved_positions

__all__ = ["get_lop3_intrin_group"]

_WORDS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned"}
"""By their size in bytes."""


class _Scaling:
    """What a decoder does to each weight. Its C expressions may ask whether that is in the `second` half."""

    def __init__(self, bits: int, scales: bool, zeros_mode: str, in_halves: bool) -> None:
        self.zeros_mode = zeros_mode
        self.suffix = self.types = self.parameters = self.integer_zero = ""
        self.place = ""  # Of the scale, and of a zero that is a float16. Empty without scales.
        if not scales:
            return
        self.suffix = "_scale" + (f"_zeros_{zeros_mode}" if zeros_mode else "")
        self.types = ", class Scale" + (", class Zero" if zeros_mode else "")
        self.parameters = ", Scale* scale" + (", Zero* zeros" if zeros_mode else "")
        self.place = "0"
        if zeros_mode == "quantized":
            self.integer_zero = "(int)*zeros"
        if in_halves:
            self.suffix += "_offset"
            self.parameters += ", const int offset = 0"
            self.place = "second * offset"
        if in_halves and self.integer_zero:
            self.parameters += ", const int zero_offset = 0, const int group = 0"
            self.integer_zero = f"(zeros[second * zero_offset] >> group * {bits} & {(1 << bits) - 1})"


def _one_by_one(bits: int, target: str, weight: str, scaling: _Scaling) -> list[str]:
    """`weight` is the C expression that makes one of a `field`."""
    positions = _interleaved_positions(bits, target)
    group = len(positions)
    wide = "double" if scaling.zeros_mode == "rescale" else "float"  # So that it rounds once, as `fma` does.
    scale, zero = (
        f"tl::convert<{wide}>(((const tl::half*){x})[{scaling.place}])" for x in ("scale", "zeros")
    )
    if scaling.zeros_mode == "original":
        weight = f"tl::convert<{wide}>(tl::convert<tl::half>(field - {zero}))"
    elif scaling.integer_zero:
        weight = f"(field - {scaling.integer_zero})"
    weight += f" * {scale}" if scaling.place else ""
    weight += f" - {zero}" if scaling.zeros_mode == "rescale" else ""
    byte = "((unsigned char*)out)[n / 2]"
    stores = {
        "float16": f"((tl::half*)out)[n] = tl::convert<tl::half>(({wide})({weight}));",
        "int8": f"((signed char*)out)[n] = {weight};",
        "int4": f"{byte} = n % 2 ? {byte} | field << 4 : field;",
    }
    return [
        f"constexpr int kPositions[] = {{{', '.join(map(str, positions))}}};",
        '_Pragma("unroll") for (int n = 0; n < count; ++n) {',
        f"  const int bit = n / {group} * {group * bits} + kPositions[n % {group}];",
        f"  const int field = ((const unsigned char*)packed)[bit / 8] >> bit % 8 & {(1 << bits) - 1};",
        "  [[maybe_unused]] const int second = n >= count / 2;",
        f"  {stores[target]}",
        "}",
    ]


def _literal(word: int) -> str:
    """In hexadecimal. The editor runs this module too, and its Python has no format for that."""
    return "0x" + "".join("0123456789abcdef"[word >> shift & 15] for shift in range(28, -4, -4)) + "u"


def _update(instruction: str, *operands: str) -> str:
    """PTX that works on `pair` in place."""
    places = ", ".join(f"%{number}" for number in (0, *range(len(operands) + 1)))
    inputs = ", ".join(f'"r"({operand})' for operand in operands)
    truth_table = ", 0xea" if instruction == "lop3.b32" else ""  # (a & b) | c
    return f'asm("{instruction} {places}{truth_table};" : "+r"(pair) : {inputs});'


def _to_float16_pairs(bits: int, step: int, middle: int, scaling: _Scaling) -> list[str]:
    """Eight weights, each of which is `step * field - middle`.

    A field stays where it is among the 10 digits of a float16, under the exponent that makes its lowest bit
    worth `step`. A subtraction then takes away that power of two along with the middle, which is exact.
    """
    stored = f"((const {_WORDS[bits]}*)packed)[g]"
    # The even weights go to the low half of a word and the odd ones to the high half.
    spread = {4: stored, 2: f"__byte_perm({stored}, 0, 0x4140)", 1: f"{stored} * 0x2002u"}[bits]
    lines = [f"const unsigned word = {spread};"]
    for number in range(4):
        byte, shift = divmod(number * bits + (bits == 1), 8)
        power = 10 - shift + step.bit_length() - 1
        exponent = power + 15 << 10
        twice = 0x10001
        steps = [
            f"[[maybe_unused]] const int second = g * 8 + {2 * number} >= count / 2;",
            f"unsigned pair = word >> {8 * byte};",
            _update("lop3.b32", _literal(((1 << bits) - 1 << shift) * twice), _literal(exponent * twice)),
            _update("sub.rn.f16x2", _literal((exponent + (middle << 10 >> power)) * twice)),
        ]
        scale, zero = (f"twice(((const unsigned short*){x})[{scaling.place}])" for x in ("scale", "zeros"))
        if scaling.integer_zero:
            zero = f"twice(tl::convert<tl::half>((float){scaling.integer_zero}).bits)"
        if scaling.zeros_mode == "rescale":
            steps.append(_update("fma.rn.f16x2", scale, f"{zero} ^ 0x80008000u"))
        elif scaling.place:
            steps += [_update("sub.rn.f16x2", zero)] if scaling.zeros_mode else []
            steps.append(_update("mul.rn.f16x2", scale))
        lines += ["{", *(f"  {line}" for line in steps), f"  ((unsigned*)out)[g * 4 + {number}] = pair;", "}"]
    twice_of = """const auto twice = [](unsigned short bits) {
  unsigned both;
  asm("mov.b32 %0, {%1, %1};" : "=r"(both) : "h"(bits));
  return both;
};"""
    return (twice_of.split("\n") if scaling.place else []) + lines


def _to_integer_words(bits: int, width: int, step: int, middle: int) -> list[str]:
    """Sixteen weights of `width` bits. Each word of them takes one mask of a word that was stored."""
    ones, words = 0xFFFFFFFF // ((1 << width) - 1), width // 2
    lines = []
    for number in range(words):
        source, shift = divmod(number * bits, width)
        stored = f"((const {_WORDS[min(2 * bits, 4)]}*)packed)[g * {max(bits // 2, 1)} + {source}]"
        word = f"({stored} | (unsigned){stored} << 12)" if bits == 1 else stored
        fields = f"({word} >> {shift} & {_literal(((1 << bits) - 1) * ones)})"
        if middle:
            # With its top bit set for the time being, no byte borrows from the next.
            fields = f"({fields} * {step} + {_literal((0x80 - middle) * ones)}) ^ 0x80808080u"
        lines.append(f"((unsigned*)out)[g * {words} + {number}] = {fields};")
    return lines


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
    its own scale. Weights of 2 bits can also be decoded to int4, for which they are never signed. On a GPU,
    `out` must be aligned to 4 bytes, and `packed` to 4 or to the bytes of a group if those are fewer.
    """
    target, signed = str(_dtype(out_dtype)), _dtype(source_format).startswith("int")
    group = len(_interleaved_positions(source_bit, target))
    if (with_scaling and target != "float16") or (with_zeros and (signed or not with_scaling)):
        raise ValueError("scales need float16, and zeros need scales and unsigned weights")
    if with_zeros and zeros_mode not in ("original", "rescale", "quantized"):
        raise ValueError(f'`zeros_mode` must be "original", "rescale" or "quantized", not {zeros_mode!r}')
    step, middle = 1, 0
    if signed and target != "int4":
        step = 2 if source_bit == 1 else 1
        middle = 7 if (source_bit, target) == (4, "int8") else 1 << (source_bit - 1)
    scaling = _Scaling(source_bit, with_scaling, zeros_mode if with_zeros else "", storage_scope == "warp")
    if target == "float16":
        by_words = _to_float16_pairs(source_bit, step, middle, scaling)
    else:
        by_words = _to_integer_words(source_bit, _dtype(out_dtype).bits, step, middle)
    results = {"float16": "f16", "int8": "i8s", "int4": "i4s"}[target]
    name = f"decode_i{source_bit}{'s' if signed else 'u'}_to_{results}{scaling.suffix}"
    parameters = f"Packed* packed, Out* out{scaling.parameters}, const int count = {group}"
    lines = [
        f"template <class Packed, class Out{scaling.types}>",
        f"__device__ __forceinline__ void {name}({parameters}) {{",
        "#ifdef __CUDA_ARCH__",
        f"  if (count % {group} == 0) {{",
        f'    _Pragma("unroll") for (int g = 0; g < count / {group}; ++g) {{',
        *(f"      {line}" for line in by_words),
        "    }",
        "    return;",
        "  }",
        "#endif",
        *(f"  {line}" for line in _one_by_one(source_bit, target, f"({step} * field - {middle})", scaling)),
        "}",
    ]
    return {"func_name": name, "c_source": "\n".join(["", *lines, ""])}
