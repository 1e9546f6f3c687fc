"""Raises an error where a gradient would otherwise be lost."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch


@torch.library.custom_op("tilewright::refuse_gradient", mutates_args=())
def refuse(gradient: torch.Tensor, message: str) -> torch.Tensor:
    """A zero, for the caller to add to its gradients so that no graph drops the check.

    As an operator, it raises when a graph runs, not when it is traced. There, zeros stand for no gradient.
    """
    if (gradient != 0).any():
        raise RuntimeError(message)
    return gradient.new_zeros(())


@refuse.register_fake
def _pretend(gradient: torch.Tensor, message: str) -> torch.Tensor:
    return gradient.new_zeros(())


class _Kernel(torch.autograd.Function):
    """Stands in autograd's graph for a kernel that has written `result`."""

    @staticmethod
    def forward(result: torch.Tensor, message: str, *arguments: torch.Tensor) -> torch.Tensor:
        return result

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.mark_dirty(inputs[0])
        ctx.message = inputs[1]
        ctx.layouts = [(each.shape, each.dtype, each.device) for each in inputs[2:]]

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        zero = refuse(gradient.detach(), ctx.message)
        zeros = [zero.to(device, dtype).expand(shape) for shape, dtype, device in ctx.layouts]
        return zero.expand(gradient.shape), None, *zeros


def _is_parameter(tensor: torch.Tensor) -> bool:
    """Autograd starts at its values, however they came about."""
    base = tensor if tensor._base is None else tensor._base
    return (tensor.is_leaf and tensor.requires_grad) or (base.is_leaf and base.requires_grad)


def cut_off(kernel: str, arguments: Sequence[Any], results: Sequence[Any], advice: str = "") -> None:
    """Makes `backward` fail if it reaches one of the `results` that a kernel made from `arguments`."""
    sources = [each for each in arguments if getattr(each, "requires_grad", False)]
    if not sources or not torch.is_grad_enabled():
        return
    advice = advice or (
        "pair it with a backward kernel by `tilelang.pytorch.custom_op`, "
        "or detach its arguments if its results are meant as constants"
    )
    for result in results:
        if result is not None and result.is_floating_point() and not _is_parameter(result):
            others = [each for each in sources if each is not result]
            _Kernel.apply(result, f"no gradient can pass through `{kernel}`; {advice}", *others)  # type: ignore[no-untyped-call]
