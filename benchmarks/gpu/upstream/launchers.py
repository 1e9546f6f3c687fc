"""Turns a `Build` and its tensors into a function that launches it: on the GPU, or in the simulator."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_uint32, c_uint64, c_void_p
from dataclasses import asdict
from typing import Any

import torch

from benchmarks.gpu.upstream.builds import Build, Launch, Scalar, TensorMap
from tilelang.simulator import _module, ignore_races, tensor_map
from tilelang.simulator._module import Array, Module, Sample, sample

Tensors = Mapping[str, torch.Tensor]

_NO_BINARY_FOR_GPU = 209  # CUDA_ERROR_NO_BINARY_FOR_GPU
_MAX_DYNAMIC_SHARED_BYTES = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
_CLUSTER_DIMENSION = 4  # CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
_MAP_BYTES = 128


class _Attribute(ctypes.Structure):
    _fields_ = [("id", c_int), ("padding", c_int), ("value", c_uint * 16)]


class _Config(ctypes.Structure):
    _fields_ = [
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", POINTER(_Attribute)),
        ("attribute_count", c_uint),
    ]


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _check(result: int, action: str) -> None:
    if result:
        _driver().cuGetErrorName(result, byref(name := c_char_p(b"an unknown error")))
        raise RuntimeError(f"the driver cannot {action}: {(name.value or b'').decode()} ({result})")


def _array(kind: Any, values: Sequence[Any]) -> Any:
    return (kind * len(values))(*values)


def _parameter(data: bytes) -> ctypes.Array[ctypes.c_char]:
    """The bytes in memory that is aligned as a tensor map must be."""
    room = ctypes.create_string_buffer(len(data) + _MAP_BYTES)
    aligned = (ctypes.c_char * len(data)).from_buffer(room, -ctypes.addressof(room) % _MAP_BYTES)
    aligned.raw = data
    return aligned


def _encoded(each: TensorMap, address: int) -> ctypes.Array[ctypes.c_char]:
    result = _parameter(bytes(_MAP_BYTES))
    tensor = [each.data_type, len(each.sizes), c_void_p(address)]
    tensor += [_array(c_uint64, each.sizes), _array(c_uint64, each.strides or [0])]
    rest = [
        _array(c_uint32, each.element_strides),
        each.interleave,
        each.swizzle,
        each.l2_promotion,
        each.fill,
    ]
    if each.corners:
        corners = [_array(c_int, corner) for corner in each.corners]
        status = _driver().cuTensorMapEncodeIm2col(result, *tensor, *corners, *each.box, *rest)
    else:
        status = _driver().cuTensorMapEncodeTiled(result, *tensor, _array(c_uint32, each.box), *rest)
    _check(status, f"describe `{each.tensor}`")
    return result


class _OnGpu:
    """One launch on the default stream, in the context that PyTorch has made current."""

    def __init__(self, module: c_void_p, launch: Launch, tensors: Tensors) -> None:
        self._name, self._function, self._tensors = launch.name, c_void_p(), tensors
        found = _driver().cuModuleGetFunction(byref(self._function), module, launch.name.encode())
        _check(found, f"find `{launch.name}`")
        allowed = _driver().cuFuncSetAttribute(self._function, _MAX_DYNAMIC_SHARED_BYTES, launch.shared_bytes)
        _check(allowed, f"give `{launch.name}` {launch.shared_bytes} bytes of shared memory")
        self._values = [
            _encoded(each, tensors[each.tensor].data_ptr())
            if isinstance(each, TensorMap)
            else _parameter(
                bytes(Scalar("uint64", tensors[each].data_ptr()) if isinstance(each, str) else each)
            )
            for each in launch.arguments
        ]
        self._pointers = _array(c_void_p, [ctypes.addressof(value) for value in self._values])
        cluster = ctypes.pointer(_Attribute(_CLUSTER_DIMENSION, 0, tuple(launch.cluster)))
        sizes = tuple(launch.grid), tuple(launch.block), launch.shared_bytes
        self._config = _Config(*sizes, None, cluster, max(launch.cluster) > 1)

    def __call__(self) -> None:
        status = _driver().cuLaunchKernelEx(byref(self._config), self._function, self._pointers, None)
        _check(status, f"launch `{self._name}`")


def _in_order(launches: Sequence[Callable[[], Any]]) -> Callable[[], None]:
    def run() -> None:
        for launch in launches:
            launch()

    return run


def on_gpu(build: Build, tensors: Tensors) -> Callable[[], None]:
    module = c_void_p()
    status = _driver().cuModuleLoadData(byref(module), build.cubin)
    if status == _NO_BINARY_FOR_GPU:
        status = _driver().cuModuleLoadData(byref(module), build.ptx)
    _check(status, "load the kernel")
    return _in_order([_OnGpu(module, launch, tensors) for launch in build.launches])


def described(launch: Launch, tensors: Tensors) -> _module.Launch:
    """As the simulator and the timing model take it."""
    arrays = {
        name: Array(
            name, each.data_ptr(), each.itemsize, each.shape, [n * each.itemsize for n in each.stride()]
        )
        for name, each in tensors.items()
    }

    def argument(each: str | Scalar | TensorMap) -> Array | bytes:
        if isinstance(each, TensorMap):
            return tensor_map(**asdict(each) | {"tensor": tensors[each.tensor].data_ptr()})
        return arrays[each] if isinstance(each, str) else bytes(each)

    return _module.Launch(
        launch.name,
        grid=launch.grid,
        block=launch.block,
        cluster=launch.cluster if max(launch.cluster) > 1 else None,
        arguments=[*map(argument, launch.arguments)],
        shared_bytes=launch.shared_bytes,
        mapped_arrays=[array for name, array in arrays.items() if name not in launch.arguments],
    )


def simulate(module: Module, launch: Launch, tensors: Tensors, taken: Sample) -> None:
    """Races pass, since some examples have them."""
    token = sample.set(taken)
    try:
        with ignore_races(launch.name):
            module.run(described(launch, tensors), workers=1)
    finally:
        sample.reset(token)


def in_simulator(build: Build, tensors: Tensors) -> Callable[[], None]:
    """Only the first and the last cluster of a grid run.

    With several launches only the first cluster does, since a later one would show which tile came last.
    """
    module, taken = Module(build.ptx), Sample(2 if len(build.launches) == 1 else 1, [])
    return _in_order([functools.partial(simulate, module, each, tensors, taken) for each in build.launches])
