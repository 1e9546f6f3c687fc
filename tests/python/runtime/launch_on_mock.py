"""Run by test_driver.py, in a process whose libcuda is the mock. Evaluates each of its arguments."""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

import numpy as np

import tilelang
import tilelang.language as T

streams = []


class OnGpu:
    """A NumPy array whose DLPack export says that it is at `address` on a GPU.

    Its library works on `stream`: by default that of the launch, and with None one that it does not tell.
    """

    def __init__(self, shape, gpu=0, address=4096, dtype=np.float32, stream=0):
        self.array, self.gpu, self.address, self.stream = np.zeros(shape, dtype), gpu, address, stream

    @property
    def __cuda_array_interface__(self):
        return {"version": 2} if self.stream is None else {"version": 3, "stream": self.stream or streams[-1]}

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, stream=None):
        streams.append(stream)
        capsule = self.array.__dlpack__()
        pointer = ctypes.pythonapi.PyCapsule_GetPointer
        pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
        words = (ctypes.c_uint32 * 4).from_address(pointer(capsule, b"dltensor"))
        words[:] = [self.address, 0, 2, self.gpu]
        return capsule


def use_torch_stream(handle):
    cuda = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: 0)
    sys.modules["torch"] = SimpleNamespace(
        cuda=cuda,
        float32=np.float32,
        device=lambda kind, gpu: gpu,
        empty=lambda shape, dtype, device: (
            print("output", flush=True) or OnGpu(shape, device, 1 << 16, dtype)
        ),
        compiler=SimpleNamespace(is_dynamo_compiling=lambda: False),
        _C=SimpleNamespace(
            _cuda_getCurrentRawStream=lambda gpu: handle + gpu,
            _len_torch_dispatch_stack=lambda: 0,
            _is_tracing=lambda: False,
        ),
    )


@contextlib.contextmanager
def capturing(stream):
    """As `torch.cuda.graph` does, with a replay at the end."""
    driver, graph = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    use_torch_stream(stream)
    assert driver.cuStreamBeginCapture_v2(ctypes.c_void_p(stream), 0) == 0
    yield
    assert driver.cuStreamEndCapture(ctypes.c_void_p(stream), ctypes.byref(graph)) == 0
    print("replay", flush=True)
    assert driver.cuGraphLaunch(graph, ctypes.c_void_p(stream)) == 0


def compiled(sync=False, target="cuda", dependent=False, wide=False, hit_ratio=None):
    n = T.dynamic("n")

    @T.prim_func
    def fill(y: T.Tensor((n,)), value: T.float32, unused: T.Tensor((1,))):
        with T.Kernel(3, T.ceildiv(n, 16), threads=(32, 2)) as (_, block):
            tile = T.alloc_shared((16384,), "float32")
            T.fill(tile, value)
            if hit_ratio:
                T.annotate_l2_hit_ratio({y: hit_ratio})
            if dependent:
                T.pdl_sync()
            if sync:
                T.sync_grid()
            T.copy(tile[0 : 1024 if wide else 16], y[block * 16])

    return tilelang.compile(fill, target=target)


def with_tensor_map(arch="sm_90a"):
    rows = T.dynamic("rows")

    @T.prim_func
    def store(y: T.Tensor((rows, 192), "float16"), value: T.float32):
        with T.Kernel(T.ceildiv(rows, 32)) as block:
            tile = T.alloc_shared((32, 64), "float16")
            T.annotate_layout({tile: tilelang.layout.make_swizzled_layout(tile)})
            T.fill(tile, value)
            T.tma_copy(tile, y[block * 32, 64])
            T.tma_store_wait()

    return tilelang.compile(store, target=f"cuda -arch={arch}")


def exported(path, *chips):
    n = T.dynamic("n")

    @T.prim_func
    def fill(y: T.Tensor((n,)), value: T.float32):
        spare = T.alloc_global((n, 2), "float32")
        with T.Kernel(n, threads=32) as block:
            y[block] = spare[block, 0] = value

    targets = [chip if chip == "c" else f"cuda -arch={chip}" for chip in chips]
    tilelang.export_library({"fill": fill}, path, targets)
    return tilelang.load_library(path).fill


def tiled(path, patches=False):
    """It has a producer warp group only if TMA can load `x`."""
    n = T.dynamic("n")

    @T.prim_func
    def tiled(x: T.Tensor((n, 9, 7, 64) if patches else (n, 64), "float16"), value: T.float32):
        y = T.empty((64, 64), "float32")
        with T.Kernel(1):
            tile = T.alloc_shared((64, 64), "float16")
            total = T.alloc_fragment((64, 64), "float32")
            T.fill(total, value)
            for k in T.Pipelined(T.ceildiv(n, 64), num_stages=2):
                if patches:
                    T.im2col(x, tile, k, 0, 3, 2, 2, 1)
                else:
                    T.copy(x[k * 64, 0], tile)
                T.gemm(tile, tile, total)
            T.copy(total, y)
        return y

    tilelang.export_library({"tiled": tiled}, path, "cuda -arch=sm_90a")
    return tilelang.load_library(path).tiled


kernel = compiled()
for step in sys.argv[1:]:
    try:
        exec(step)
    except RuntimeError as error:
        print(f"{type(error).__name__}: {error}")
    sys.stdout.flush()
