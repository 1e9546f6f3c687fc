"""Descriptions of devices."""

from __future__ import annotations

from tilelang._runtime import targets
from tilelang.carver.arch import driver

__all__ = ["CUDA", "driver", "get_arch"]


class CUDA:
    """The limits of the current GPU, for a CUDA target."""

    platform = "CUDA"

    def __init__(self, target: targets.TargetLike = "cuda") -> None:
        self.target = targets.resolve(target)
        device = driver.get_cuda_device_properties()
        if self.target.kind.name != "cuda" or device is None:
            raise ValueError(f"only a CUDA target with a GPU can be described, not {self.target}")
        self.name = device.name
        self.sm_version = targets.sm_of(self.target.arch)
        self.compute_capability = f"{device.major}{device.minor}"
        self.compute_max_core = device.multi_processor_count
        self.warp_size = device.warp_size
        self.smem_cap = device.shared_memory_per_block
        self.reg_cap = device.regs_per_multiprocessor
        self.l2_cache_size_bytes = device.L2_cache_size


def get_arch(target: targets.TargetLike = "cuda") -> CUDA:
    return CUDA(target)
