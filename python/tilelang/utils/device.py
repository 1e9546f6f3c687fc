"""Asking PyTorch about the device."""

from __future__ import annotations

import os
from typing import Any

import torch

__all__ = ["device_synchronize", "get_available_cpu_count", "get_current_device"]
__all__ += ["get_max_dynamic_shared_memory"]


def get_current_device() -> int | str:
    return torch.cuda.current_device() if torch.cuda.is_available() else "cpu"


def get_max_dynamic_shared_memory(device: Any = None) -> int:
    """The most bytes of shared memory that a block can have."""
    properties: Any = torch.cuda.get_device_properties(device)
    return int(properties.shared_memory_per_block_optin)


def device_synchronize(device: Any = None) -> None:
    if torch.cuda.is_available() and str(device) != "cpu":
        torch.cuda.synchronize(device)


def get_available_cpu_count() -> int:
    return len(os.sched_getaffinity(0))
