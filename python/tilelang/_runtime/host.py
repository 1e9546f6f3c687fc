"""What the native launcher asks of NumPy and PyTorch. PyTorch is used only if the program has imported it."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import mmap
import sys
from typing import Any

_CACHE_LINE = 64
_LARGE = 1 << 16
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0  # Python names it only since 3.13.
_BYTES = {"int4": "int8", "uint4": "uint8", "float4_e2m1fn": "uint8", "float4_e2m1_unpacked": "uint8"}
_IN_TORCH = {
    **_BYTES,
    "float4_e2m1fn": "float4_e2m1fn_x2",
    "float6_e2m3fn": "uint8",
    "float6_e3m2fn": "uint8",
}


marks_outputs = contextvars.ContextVar("marks_outputs", default=False)
"""While it is set, new tensors are filled with `mark_of` their type, to show what a kernel skips."""


def mark_of(dtype: str) -> int:
    """A byte that makes a float NaN, and an integer unlike the -1 that kernels often store."""
    return 0xFF if "float" in dtype else 0xA5


@functools.cache
def _numpy_dtype(name: str) -> Any:
    import numpy

    if name.startswith(("bfloat", "float8", "float6_")):
        import ml_dtypes

        return numpy.dtype(getattr(ml_dtypes, name))
    return numpy.dtype(_BYTES.get(name, name))


def _span(shape: list[int], strides: list[int]) -> int:
    """The elements from a tensor's first to its last."""
    if not strides or not all(shape):
        return math.prod(shape)
    return sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)) + 1


def untouched(shape: list[int], strides: list[int], name: str) -> Any:
    """Zeros that cost nothing until they are used. They may exceed the machine's memory."""
    import numpy

    dtype, flags = _numpy_dtype(name), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    memory = mmap.mmap(-1, max(_span(shape, strides) * dtype.itemsize, 1), flags=flags)
    return numpy.ndarray(
        shape, dtype, memory, strides=[stride * dtype.itemsize for stride in strides] or None
    )


def _numpy_empty(shape: list[int], strides: list[int], name: str) -> Any:
    dtype = _numpy_dtype(name)
    numpy = sys.modules["numpy"]
    if not strides:
        array = numpy.empty(shape, dtype)
        if array.nbytes < _LARGE:
            return array
        size = array.nbytes
        del array
    else:
        size = _span(shape, strides) * dtype.itemsize
    # NumPy aligns to 16 bytes, which would make every vector straddle two cache lines.
    memory = numpy.empty(size + _CACHE_LINE, numpy.uint8)
    byte_strides = [stride * dtype.itemsize for stride in strides] or None
    return numpy.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE, byte_strides)


def torch_dtype(name: str) -> Any:
    return getattr(sys.modules["torch"], _IN_TORCH.get(name, name))


def allocate(
    shape: list[int],
    strides: list[int],
    dtype: str,
    like_torch: bool | None,
    gpu: int | None,
    kind: str = "cuda",
) -> Any:
    """An uninitialised tensor of the same kind as the call's first. No `strides` means row-major."""
    torch = sys.modules.get("torch")
    if gpu is None and (like_torch is False or torch is None):
        array = _numpy_empty(shape, strides, dtype)
        if marks_outputs.get():
            array.view(f"u{array.itemsize}").fill(int.from_bytes([mark_of(dtype)] * array.itemsize, "little"))
        return array
    if torch is None:
        raise RuntimeError(
            f"allocating a kernel's tensors on {'a GPU' if kind == 'cuda' else 'an NPU'} needs PyTorch; "
            "import it before the call"
        )
    device = "cpu" if gpu is None else torch.device(kind, gpu)
    stored = torch_dtype(dtype)
    if strides:
        tensor = torch.empty_strided(shape, strides, dtype=stored, device=device)
    else:
        tensor = torch.empty(shape, dtype=stored, device=device)
    if marks_outputs.get():
        tensor.untyped_storage().fill_(mark_of(dtype))
    return tensor


def _torch_using_cuda() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None


def current_gpu() -> int:
    torch = _torch_using_cuda()
    return int(torch.cuda.current_device()) if torch else 0


def current_stream(gpu: int) -> int:
    """PyTorch's current stream on that GPU, or else the default stream."""
    torch = _torch_using_cuda()
    # `torch.cuda.current_stream` takes longer than the rest of a launch; PyTorch's own compiler calls this.
    return int(torch._C._cuda_getCurrentRawStream(gpu)) if torch else 0


def on_stream(handle: int) -> contextlib.AbstractContextManager[Any]:
    """Makes it PyTorch's current stream, so that outputs are allocated for it too."""
    import torch

    if not torch.cuda.is_available():  # The simulator has no streams.
        return contextlib.nullcontext()
    cuda: Any = torch.cuda
    return cuda.stream(cuda.ExternalStream(handle) if handle else cuda.default_stream())  # type: ignore[no-any-return]


def stream_of(array: Any) -> int | None:
    """The stream on which another library, such as CuPy, works on its array. JAX does not tell."""
    try:
        stream: int | None = array.__cuda_array_interface__.get("stream")
    except Exception:  # Libraries raise all kinds for a type that this older protocol cannot describe.
        return None
    return stream
