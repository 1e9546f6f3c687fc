"""What a CUDA target has."""

from __future__ import annotations

from tilelang._runtime import targets
from tilelang.tvm.target import Target


def _sm(target: Target) -> int:
    return targets.sm_of(targets.resolve(target).arch) if target_is_cuda(target) else 0


def check_cuda_availability() -> bool:
    return targets.resolve("auto").kind.name == "cuda"


def normalize_cutedsl_target(target: targets.TargetLike) -> None:
    """None for any target but CuTe DSL, which is refused."""
    if "cutedsl" in str(target):
        raise ValueError('the target "cutedsl" is not supported; use "cuda"')


def target_is_cuda(target: Target) -> bool:
    return Target(target).kind.name == "cuda"


def target_is_ampere(target: Target) -> bool:
    return 80 <= _sm(target) < 90


def target_is_hopper(target: Target) -> bool:
    return 90 <= _sm(target) < 100


def target_is_sm120(target: Target) -> bool:
    return 120 <= _sm(target) < 130


def target_has_async_copy(target: Target) -> bool:
    return _sm(target) >= 80


def target_has_ldmatrix(target: Target) -> bool:
    return _sm(target) >= 75


def target_has_bulk_copy(target: Target) -> bool:
    return _sm(target) >= 90
