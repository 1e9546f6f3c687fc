"""Kernels as operators of `torch.library`. PyTorch is imported only when one is made."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

__all__ = ["custom_op"]


def custom_op(
    kernel: Callable[..., Any],
    /,
    backward: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    **arguments: Any,
) -> Any:
    """Registers a compiled kernel, or an eager `@tilelang.jit` function, as a PyTorch operator.

    `arguments` fix a function's compile-time arguments. `name` is as "my_package::softmax".

    `backward` makes the operator differentiable. Its parameters are filled by name: `X` is the input or
    output of `kernel` with that name, and `dX` or `grad_X` is its gradient. A kernel's outputs are named in
    the same way. A plain function returns a gradient, or None, for each input in turn.
    """
    from tilelang.pytorch._operator import Operator
    from tilelang.pytorch._pairing import Pairing
    from tilelang.pytorch._sources import declared_source

    source = declared_source(kernel, arguments)
    plan = source.sample_plan()
    pairing = None if backward is None else Pairing(plan, backward, arguments)
    operator = Operator(source, plan, name, pairing.digest if pairing else "")
    if pairing:
        operator.definition.register_autograd(pairing.backward, setup_context=pairing.save)
    else:
        operator.guard_writes()
    return operator.definition
