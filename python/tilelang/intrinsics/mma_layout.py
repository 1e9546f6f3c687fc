"""The earlier path of a module."""

from tilelang.cuda.intrinsics.layout.mma_layout import *  # noqa: F403
