"""Kernels as a shared library with a C header, which runs without Python or Tilewright."""

from tilelang._export.library import Library, export_library, load_library

__all__ = ["Library", "export_library", "load_library"]
