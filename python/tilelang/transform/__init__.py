"""Options of the compiler."""

from tilelang.transform.pass_config import PassConfigKey
from tilelang.transform.simplify import apply_simplify, simplify_prim_func

__all__ = ["PassConfigKey", "apply_simplify", "simplify_prim_func"]
