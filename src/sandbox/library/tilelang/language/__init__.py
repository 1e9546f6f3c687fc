"""The operations and dtypes come from the compiler's own tables."""

import tilelang
from tilelang import _core
from tilelang._core import Expr as PrimExpr
from tilelang._core import dtype, ptr
from tilelang.language._names import ELSEWHERE
from tilelang.tileop.base import GemmWarpPolicy

get_tvm_dtype = dtype
dtypes = tilelang.language
KernelLaunchFrame = PrimFunc = Ref = _unknown()


def prim_func(func=None, **options):
    return prim_func if func is None else _core.prim_func(func)


def macro(func=None):
    return _core.macro if func is None else _core.macro(func)


inline = macro


def meta_class(cls):
    return cls


def Var(name, dtype="int32"):
    return tilelang.language.var(dtype, name)


def is_float4(value):
    return dtype(value).is_float4()


def is_float4_e2m1fn(value):
    return dtype(value).startswith("float4_e2m1fn")


def __getattr__(name):
    if name in ELSEWHERE:
        module = tilelang
        for part in ELSEWHERE[name].split(".")[1:]:
            module = getattr(module, part)
        return getattr(module, name)
