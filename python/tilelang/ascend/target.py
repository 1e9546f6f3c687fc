"""Questions about Ascend targets. "pto" names the same chip, and gets the same code."""

from __future__ import annotations

from tilelang import _backends
from tilelang._backends.ascend.host import torch_npu
from tilelang.tvm.target import Target

__all__ = [
    "check_ascend_availability",
    "normalize_asc_target",
    "normalize_ascend_target",
    "normalize_pto_target",
]
__all__ += ["target_is_ascend", "target_is_plain_ascend", "target_is_pto"]


def target_is_pto(target: Target) -> bool:
    return Target(target).kind.name == "pto"


def target_is_plain_ascend(target: Target) -> bool:
    return Target(target).kind.name in ("ascend", "asc")


def target_is_ascend(target: Target) -> bool:
    return target_is_plain_ascend(target) or target_is_pto(target)


def check_ascend_availability() -> bool:
    return bool(torch_npu() and torch_npu().is_available())


def normalize_ascend_target(target: _backends.TargetLike) -> Target | None:
    """The target with its chip, or None if it is not "ascend"."""
    return _backends.resolve(target) if target_is_plain_ascend(Target(target)) else None


def normalize_asc_target(target: _backends.TargetLike) -> Target | None:
    """The same for "asc", which is short for "ascend"."""
    return _backends.resolve(target) if Target(target).kind.name == "asc" else None


def normalize_pto_target(target: _backends.TargetLike) -> Target | None:
    """The target itself, or None if it is not "pto"."""
    return Target(target) if target_is_pto(Target(target)) else None
