"""The limits of a GPU, as PyTorch reports them."""

from __future__ import annotations

from typing import Any

import torch

_UNITS = {"bytes": 1, "kb": 1 << 10, "mb": 1 << 20}


def _properties(device_id: int) -> Any:
    return torch.cuda.get_device_properties(device_id)


def _in_units(size: int, format: str) -> int:
    if format not in _UNITS:
        raise ValueError(f"`format` must be one of {', '.join(_UNITS)}, but is {format!r}")
    return size // _UNITS[format]


def get_cuda_device_properties(device_id: int = 0) -> Any:
    """None without a GPU."""
    return torch.cuda.get_device_properties(device_id) if torch.cuda.is_available() else None


def get_device_name(device_id: int = 0) -> str | None:
    return torch.cuda.get_device_name(device_id) if torch.cuda.is_available() else None


def get_num_sms(device_id: int = 0) -> int:
    return int(_properties(device_id).multi_processor_count)


def get_shared_memory_per_block(device_id: int = 0, format: str = "bytes") -> int:
    return _in_units(_properties(device_id).shared_memory_per_block, format)


def get_max_dynamic_shared_size_bytes(device_id: int = 0, format: str = "bytes") -> int:
    """Of a whole multiprocessor."""
    return _in_units(_properties(device_id).shared_memory_per_multiprocessor, format)


def get_registers_per_block(device_id: int = 0) -> int:
    return int(_properties(device_id).regs_per_multiprocessor)
