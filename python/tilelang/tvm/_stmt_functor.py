"""`tvm.tirx.stmt_functor`. Packages import its walkers for optional tools, so only a call fails."""

from typing import NoReturn

from tilelang import _core

substitute = _core.substitute


def post_order_visit(*args: object, **kwargs: object) -> NoReturn:
    raise NotImplementedError("there are no statements of TVM to walk: Tilewright is not built on TVM")


pre_order_visit = ir_transform = post_order_visit
