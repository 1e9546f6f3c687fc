"""`torch.npu` and `torch_npu` for one Ascend NPU, on which everything has finished once it is launched."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from tilelang._pose import cuda, tensors

_CHIP = SimpleNamespace(
    name="Ascend950", cube_core_num=32, vector_core_num=64, total_memory=128 << 30, L2_cache_size=128 << 20
)


def _module(name: str, **attributes: Any) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(attributes, __spec__=ModuleSpec(name, None))
    return module


def _to_npu(tensor: torch.Tensor, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    return tensor.to(tensors.checked(device or 0), **options)


def install() -> None:
    npu = _module(
        "torch.npu",
        **cuda.device_functions(),
        get_device_properties=lambda device=None: _CHIP,
        get_device_name=lambda device=None: _CHIP.name,
        mem_get_info=lambda device=None: (_CHIP.total_memory, _CHIP.total_memory),
        set_op_timeout_ms=lambda timeout: None,
        _is_in_bad_fork=lambda: False,
    )
    # This teaches PyTorch the name "npu", as importing the real `torch_npu` does.
    _setup_privateuseone_for_python_backend(rename="npu", backend_module=npu)
    sys.modules["torch_npu"] = _module("torch_npu", npu=npu, __version__=torch.__version__)
    sys.modules["torch_npu.npu"] = npu

    device = torch.device("npu", 0)
    cuda.Stream.device = device
    vars(torch).update(Generator=cuda.Generator)
    tensor: Any = torch.Tensor
    tensor.npu = _to_npu
    tensor.is_npu = property(lambda self: tensors.device_of(self) == device)
    tensors.install(device)
