"""Integer helpers for compile-time sizes."""

from typing import Any

__all__ = ["cdiv", "next_power_of_2"]


def cdiv(a: Any, b: Any) -> Any:
    """`a / b`, rounded up."""
    return (a + b - 1) // b if not isinstance(b, int) or b > 0 else -(-a // b)


def next_power_of_2(x: int) -> int:
    """The least power of two that is at least `x`."""
    return 1 << max(int(x) - 1, 0).bit_length()
