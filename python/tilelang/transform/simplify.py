"""Every function is simplified when it is compiled, so these give back what they get."""

from tilelang.transform import simplify_prim_func

__all__ = ["apply_simplify"]

apply_simplify = simplify_prim_func
