"""Run by test_driver.py, in a process whose libcuda is the mock. Evaluates each of its arguments."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np

import tilelang
import tilelang.language as T


class OnGpu:
    """A NumPy array whose DLPack export says that it is at `address` on a GPU."""

    def __init__(self, shape, gpu=0, address=4096, dtype=np.float32):
        self.array, self.gpu, self.address = np.zeros(shape, dtype), gpu, address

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


def with_tensor_map():
    rows = T.dynamic("rows")

    @T.prim_func
    def store(y: T.Tensor((rows, 192), "float16"), value: T.float32):
        with T.Kernel(T.ceildiv(rows, 32)) as block:
            tile = T.alloc_shared((32, 64), "float16")
            T.annotate_layout({tile: tilelang.layout.make_swizzled_layout(tile)})
            T.fill(tile, value)
            T.tma_copy(tile, y[block * 32, 64])
            T.tma_store_wait()

    return tilelang.compile(store, target="cuda -arch=sm_90a")


kernel = compiled()
for step in sys.argv[1:]:
    try:
        exec(step)
    except RuntimeError as error:
        print(f"{type(error).__name__}: {error}")
    sys.stdout.flush()
