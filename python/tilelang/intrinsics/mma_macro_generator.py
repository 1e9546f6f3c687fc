"""The earlier path of a module."""

from tilelang.cuda.intrinsics.macro.mma_macro_generator import *  # noqa: F403
