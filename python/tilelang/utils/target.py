"""Where earlier versions of TileLang kept `tilelang.backend.target` and `tilelang.cuda.target`."""

from tilelang.backend.target import *  # noqa: F403
from tilelang.cuda.target import *  # noqa: F403
from tilelang.language.fp8 import *  # noqa: F403
from tilelang.rocm.target import *  # noqa: F403
