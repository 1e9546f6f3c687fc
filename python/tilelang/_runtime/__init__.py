"""From a traced function to something that can be called: targets, compilers, the cache and launching."""

from tilelang._runtime.kernel import JITKernel, compile
from tilelang._runtime.lowering import lower

__all__ = ["JITKernel", "compile", "lower"]
