"""TVM's name for what a compiler raises."""

from tilelang._errors import CompileError as InternalError

__all__ = ["InternalError"]
