"""`tilelang.cuda.intrinsics`, at its path in earlier releases."""

from tilelang.cuda.intrinsics import *  # noqa: F403
