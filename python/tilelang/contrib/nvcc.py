"""Questions about compute capabilities. Kernels are built with NVRTC, so nothing here runs nvcc."""

from __future__ import annotations

from tilelang._runtime import nvrtc, targets
from tilelang.cuda.target import target_has_async_copy, target_has_bulk_copy, target_is_hopper
from tilelang.tvm.target import Target

have_tma = have_pdl = target_has_bulk_copy
have_mbarrier = target_has_async_copy
is_hopper = target_is_hopper


def get_cuda_version(cuda_path: str | None = None) -> tuple[int, int]:
    """The version of NVRTC."""
    return nvrtc.find().version


def get_target_compute_version(target: Target | None = None) -> str:
    """Such as "9.0": of `target`, or else of the current target or GPU."""
    resolved = targets.resolve(target or "auto")
    if resolved.kind.name != "cuda":
        raise ValueError('there is no GPU to ask; pass a target such as `Target("cuda -arch=sm_80")`')
    return "{}.{}".format(*divmod(targets.sm_of(resolved.arch), 10))


def parse_compute_version(compute_version: str) -> tuple[int, int]:
    major, minor = compute_version.split(".")[:2]
    return int(major), int(minor)


def get_target_arch(compute_version: str | tuple[int, int]) -> str:
    """Such as "80" or "90a"."""
    major, minor = (
        parse_compute_version(compute_version) if isinstance(compute_version, str) else compute_version
    )
    return f"{major}{minor}{'a' if major >= 9 else ''}"


def have_fp16(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (5, 3)


def have_int8(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (6, 1)


def have_tensorcore(compute_version: str | None = None, target: Target | None = None) -> bool:
    return parse_compute_version(compute_version or get_target_compute_version(target)) >= (7, 0)


def have_bf16(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (8, 0)


def have_fp8(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (8, 9)
