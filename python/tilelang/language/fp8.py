"""Which 8-bit float types the device uses."""

from typing import Any

from tilelang.language.dtypes import dtype

__all__ = ["determine_fp8_type", "determine_torch_fp8_type"]

_FORMATS = {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}


def determine_fp8_type(fp8_format: str = "e4m3", device: object = None) -> dtype:
    """The dtype for the format `"e4m3"` or `"e5m2"`."""
    if fp8_format not in _FORMATS:
        raise ValueError(f'the float8 format must be "e4m3" or "e5m2", but is {fp8_format!r}')
    return dtype(_FORMATS[fp8_format])


def determine_torch_fp8_type(fp8_format: str = "e4m3", device: object = None) -> Any:
    """The PyTorch dtype for the format `"e4m3"` or `"e5m2"`."""
    return determine_fp8_type(fp8_format).as_torch()
