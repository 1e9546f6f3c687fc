import os

import numpy as np
import pytest
import torch

import tilelang

os.environ["TILELANG_VERIFY_IR"] = "1"

TARGETS = {"cpu": "c", **{arch: {"kind": "cuda", "arch": arch} for arch in ("sm_80", "sm_90a", "sm_100a")}}
if torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 0):
    TARGETS["gpu"] = "cuda"


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache, unless the user has named one."""
    with pytest.MonkeyPatch.context() as patch:
        if not os.environ.get("TILELANG_CACHE_DIR"):
            patch.setenv("TILELANG_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.gpu] * (name == "gpu")) for name in TARGETS])
def target(request, monkeypatch):
    """Where a kernel can run: the CPU, three chips in the simulator, and a real GPU if there is one."""
    monkeypatch.setenv("TILELANG_SIMULATE", "1" if request.param.startswith("sm_") else "0")
    return TARGETS[request.param]


def _as_torch(array):
    if isinstance(array, np.ndarray) and array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.as_tensor(array)


def _as_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        import ml_dtypes

        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def _whole_storage(tensor):
    return torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())


def _call_on_gpu(kernel, args):
    """Moves each tensor with all of its storage, so that strides and guard zones go along."""
    arrays = {i: arg for i, arg in enumerate(args) if isinstance(arg, np.ndarray | torch.Tensor)}
    tensors = {i: _as_torch(array) for i, array in arrays.items()}
    copies = {t.untyped_storage().data_ptr(): _whole_storage(t).cuda() for t in tensors.values()}
    storages = {i: copies[t.untyped_storage().data_ptr()] for i, t in tensors.items()}
    moved = {i: storages[i].as_strided(t.shape, t.stride(), t.storage_offset()) for i, t in tensors.items()}
    result = kernel(*(moved.get(i, arg) for i, arg in enumerate(args)))
    for i, tensor in tensors.items():
        _whole_storage(tensor).copy_(storages[i])

    def back(output):
        return (
            _as_numpy(output.cpu())
            if isinstance(next(iter(arrays.values()), None), np.ndarray)
            else output.cpu()
        )

    return None if result is None else [*map(back, result)] if isinstance(result, list) else back(result)


@pytest.fixture
def run(target):
    """Compiles a function for `target` and calls it with NumPy arrays or PyTorch tensors on the CPU."""

    def run(func, *args, out_idx=None, pass_configs=None):
        kernel = tilelang.compile(func, out_idx=out_idx, target=target, pass_configs=pass_configs)
        return _call_on_gpu(kernel, args) if target == "cuda" else kernel(*args)

    return run
