"""Another path to `tilelang.JITKernel`."""

from tilelang._runtime import JITKernel

__all__ = ["JITKernel"]
