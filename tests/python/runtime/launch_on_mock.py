"""Run by test_driver.py, in a process whose libcuda is the mock. Evaluates each of its arguments."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np

import tilelang
import tilelang.language as T


class OnGpu:
    """A NumPy array whose DLPack export says that it is at `address` on a GPU."""

    def __init__(self, length, gpu=0, address=4096):
        self.array, self.gpu, self.address = np.zeros(length, np.float32), gpu, address

    def __dlpack__(self):
        capsule = self.array.__dlpack__()
        pointer = ctypes.pythonapi.PyCapsule_GetPointer
        pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
        words = (ctypes.c_uint32 * 4).from_address(pointer(capsule, b"dltensor"))
        words[:] = [self.address, 0, 2, self.gpu]
        return capsule


def use_torch_stream(handle):
    cuda = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: 0)
    sys.modules["torch"] = SimpleNamespace(
        cuda=cuda, _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda gpu: handle + gpu)
    )


def compiled(sync=False, target="cuda"):
    n = T.dynamic("n")

    @T.prim_func
    def fill(y: T.Tensor((n,)), value: T.float32, unused: T.Tensor((1,))):
        with T.Kernel(3, T.ceildiv(n, 16), threads=(32, 2)) as (_, block):
            tile = T.alloc_shared((16384,), "float32")
            T.fill(tile, value)
            if sync:
                T.sync_grid()
            T.copy(tile[0:16], y[block * 16])

    return tilelang.compile(fill, target=target)


kernel = compiled()
for step in sys.argv[1:]:
    try:
        exec(step)
    except RuntimeError as error:
        print(f"{type(error).__name__}: {error}")
    sys.stdout.flush()
