"""The dialect's own operations come from the compiler's tables, and hide the common ones."""

from tilelang.language import *
