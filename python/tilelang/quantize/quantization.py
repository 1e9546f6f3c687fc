"""Expressions that unpack field `pos` of `nbit` bits from a stored value, lowest first.

The names begin with an underscore in TileLang too, and programs import them so.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tilelang.language as T

__all__: list[str] = []

_Convert = Callable[..., Any]


def _field(nbit: int, val: Any, pos: Any) -> Any:
    return T.cast((T.cast(val, "uint32") >> T.cast(pos * nbit, "uint32")) & ((1 << nbit) - 1), "int32")


def _tir_packed_to_unsigned_convert(storage_type: str = "uint", storage_nbit: int = 8) -> _Convert:
    """The field as it is."""
    return lambda nbit, val, pos, dtype: T.cast(_field(nbit, val, pos), dtype)


def _tir_packed_to_signed_convert(storage_type: str = "uint", storage_nbit: int = 8) -> _Convert:
    """The field less half its range."""
    return lambda nbit, val, pos, dtype: T.cast(_field(nbit, val, pos) - (1 << (nbit - 1)), dtype)


def _tir_packed_to_unsigned_convert_with_zeros(storage_type: str = "uint", storage_nbit: int = 8) -> _Convert:
    """The field less `zero`."""
    return lambda nbit, val, pos, zero, dtype: T.cast(_field(nbit, val, pos), dtype) - T.cast(zero, dtype)


def _tir_packed_int_to_int_convert(storage_type: str = "uint", storage_nbit: int = 8) -> _Convert:
    """The field in two's complement."""

    def convert(nbit: int, val: Any, pos: Any, dtype: Any) -> Any:
        sign = 1 << (nbit - 1)
        return T.cast((_field(nbit, val, pos) ^ sign) - sign, dtype)

    return convert


def _tir_packed_to_fp4_to_f16(storage_type: str = "uint", storage_nbit: int = 8) -> _Convert:
    """A sign and an exponent e of three bits: 2 ** (e - 7), or zero if e is."""

    def convert(nbit: int, val: Any, pos: Any, dtype: Any) -> Any:
        code = _field(nbit, val, pos)
        bits = T.if_then_else(code % 8 == 0, 0, code // 8 * 0x8000 + (code % 8 + 8) * 0x400)
        return T.cast(T.reinterpret(T.cast(bits, "uint16"), "float16"), dtype)

    return convert


def _tir_u8_to_f4_to_bf16(nbit: int, val: Any, pos: Any, scale: Any, dtype: Any) -> Any:
    """A sign, an exponent e of two bits and one digit, with no subnormals; 2 ** (e - 1 + scale) at least."""
    code = _field(nbit, val, pos)
    exponent = T.min(code // 2 % 4 + 126 + T.cast(scale, "int32"), 255)
    bits = code // 8 * 0x8000 + exponent * 0x80 + code % 2 * 0x40
    return T.cast(T.reinterpret(T.cast(bits, "uint16"), "bfloat16"), dtype)


def _tir_u8_to_f8_e4m3_to_f16(nbit: int, val: Any, dtype: Any) -> Any:
    return T.cast(T.reinterpret(T.cast(val, "uint8"), "float8_e4m3fn"), dtype)


def _tir_u8_to_f8_e5m2_to_f16(nbit: int, val: Any, dtype: Any) -> Any:
    return T.cast(T.reinterpret(T.cast(val, "uint8"), "float8_e5m2"), dtype)
