"""A dialect of `tilelang.language`. Every target runs the whole language, so it is the same module."""

import sys

from tilelang import language

sys.modules[__name__] = language
