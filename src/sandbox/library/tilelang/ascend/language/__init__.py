"""The dialect's own operations come from the compiler's tables, and hide the common ones."""

from tilelang.ascend.language.tile_schedule import *
from tilelang.language import *
