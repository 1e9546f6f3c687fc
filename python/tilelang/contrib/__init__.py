"""Helpers around other people's tools."""

from tilelang.contrib import nvcc

__all__ = ["nvcc"]
