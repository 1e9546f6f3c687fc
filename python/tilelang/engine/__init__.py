"""Generating a kernel's source without building it."""

from tilelang.engine.lower import lower

__all__ = ["lower"]
