"""The earlier path of a module."""

from tilelang.cuda.intrinsics.layout.utils import *  # noqa: F403
