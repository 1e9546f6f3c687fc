"""Keeps PyTorch's CUDA or NPU tensors in host memory, while they go on saying that they are on the device.

The storage of a tensor that the program put on the host carries a mark, and every other tensor says "cuda".
That way round, gradients that autograd makes out of our sight come out on the GPU.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils import _device
from torch.utils._pytree import tree_map_only

_GPU, _HOST = torch.device("cuda", 0), torch.device("cpu")  # `install` may put an NPU in the GPU's place.
_Tensor: Any = torch.Tensor
_NARROW = (torch.float16, torch.bfloat16)

# PyTorch's CPU forms of these are very slow for 16-bit floats.
_MATMULS = {"matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "mv", "addmm", "baddbmm", "einsum", "linear"}
_MATMULS |= {"tensordot", "conv1d", "conv2d", "conv3d"}

_RANDOM = {"rand", "randn", "randint", "randperm", "normal", "uniform", "random", "bernoulli", "multinomial"}
_RANDOM |= {"exponential", "poisson", "dropout", "rand_like", "randn_like", "randint_like"}

_UNIFORM = {"rand", "rand_like", "uniform_"}
_CONTINUOUS = {*_UNIFORM, "randn", "randn_like", "normal_", "exponential_"}

gpu_generator = torch.Generator().manual_seed(torch.initial_seed())
_drawing = threading.RLock()


@contextlib.contextmanager
def _drawing_on_gpu() -> Iterator[None]:
    """What is drawn on a GPU does not change the numbers that the host draws next."""
    with _drawing:
        of_host = torch.default_generator.get_state()
        torch.default_generator.set_state(gpu_generator.get_state())
        try:
            yield
        finally:
            gpu_generator.set_state(torch.default_generator.get_state())
            torch.default_generator.set_state(of_host)


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


def _has_storage(tensor: torch.Tensor) -> bool:
    return bool(torch._C._has_storage(tensor))


def _mark(value: Any, mark: str = "_on_host") -> Any:
    for tensor in filter(_has_storage, tensors_in(value)):
        setattr(tensor.untyped_storage(), mark, True)
    return value


def _is_marked(tensor: torch.Tensor, mark: str = "_on_host") -> bool:
    return _has_storage(tensor) and hasattr(tensor.untyped_storage(), mark)


def device_of(tensor: torch.Tensor) -> torch.device:
    with torch._C.DisableTorchFunction():  # type: ignore[no-untyped-call]
        return _GPU if tensor.is_cpu and not _is_marked(tensor) else tensor.device


def checked(device: Any) -> torch.device:
    named = torch.device(_GPU.type, device) if isinstance(device, int) else torch.device(device)
    if named.type == _GPU.type and named.index:
        kind = "GPU" if _GPU.type == "cuda" else "NPU"
        raise RuntimeError(f"there is no {named}: `tilewright run` poses as one {kind}")
    return _GPU if named.type == _GPU.type else named


def _move(tensor: Any, device: torch.device, copy: bool = False, **options: Any) -> Any:
    copy = copy or device != device_of(tensor)
    moved = tensor.to(_HOST if device == _GPU else device, copy=copy, **options)
    return _mark(moved) if device == _HOST else moved


def _to(tensor: Any, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
    like = args[0] if args and isinstance(args[0], torch.Tensor) else None
    device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    where = device_of(like) if like is not None else checked(device) if device else device_of(tensor)
    return _move(tensor, where, copy, dtype=dtype, memory_format=memory_format or torch.preserve_format)


def _cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
    return _move(tensor, checked(device or "cuda"), **options)


def _pin(tensor: Any, device: Any = None) -> Any:
    return tensor if _is_marked(tensor, "_pinned") else _mark(_move(tensor, _HOST, copy=True), "_pinned")


def _scaled_mm(
    input: Any,
    mat2: Any,
    scale_a: Any,
    scale_b: Any,
    bias: Any = None,
    scale_result: Any = None,
    out_dtype: Any = None,
    use_fast_accum: bool = False,
) -> Any:
    (rows, _), (_, columns) = input.shape, mat2.shape
    by_tensor = scale_a.numel() == scale_b.numel() == 1
    if scale_result is not None or not (
        by_tensor or (scale_a.shape, scale_b.shape) == ((rows, 1), (1, columns))
    ):
        raise NotImplementedError("under `tilewright run`, `_scaled_mm` scales only by tensor or by row")
    product = input.float() @ mat2.float() * scale_a * scale_b
    return (product if bias is None else product + bias).to(out_dtype or input.dtype)


def _divide(tensor: Any, other: Any, **options: Any) -> Any:
    """On a GPU, PyTorch multiplies by the reciprocal of a plain number, which can round the other way."""
    if (
        type(other) in (int, float)
        and other
        and not options
        and tensor.dtype == torch.float32
        and not _is_marked(tensor)
    ):
        return tensor * (1 / torch.tensor(other, dtype=torch.float32)).item()
    result = torch.div(tensor, other, **options)
    return _mark(result) if all(map(_is_marked, tensors_in((tensor, other)))) else result


def _histc(input: Any, *args: Any, **kwargs: Any) -> Any:
    """Only CUDA's counts integers."""
    wide = input if input.is_floating_point() else input.double()
    counts = torch.histc(wide, *args, **kwargs).to(input.dtype)
    return _mark(counts) if _is_marked(input) else counts


_REPLACED: dict[Any, Callable[..., Any]] = {
    _Tensor.device.__get__: device_of,
    _Tensor.is_cuda.__get__: lambda tensor: device_of(tensor).type == "cuda",
    _Tensor.is_cpu.__get__: lambda tensor: device_of(tensor) == _HOST,
    _Tensor.get_device: lambda tensor: 0 if device_of(tensor) == _GPU else -1,
    _Tensor.to: _to,
    _Tensor.type_as: lambda tensor, other: _to(tensor, other),
    _Tensor.cuda: _cuda,
    _Tensor.cpu: lambda tensor, **options: _move(tensor, _HOST, **options),
    _Tensor.pin_memory: _pin,
    _Tensor.is_pinned: lambda tensor, device=None: _is_marked(tensor, "_pinned"),
    _Tensor.div: _divide,
    _Tensor.__truediv__: _divide,
    _Tensor.histc: _histc,
    torch.histc: _histc,
    torch._scaled_mm: _scaled_mm,
}


def _widened(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_widened, value)]
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in _NARROW else value


def _in_float32(func: Any, args: Any, kwargs: dict[str, Any], inputs: list[torch.Tensor]) -> Any:
    dtype, *others = {tensor.dtype for tensor in inputs if tensor.is_floating_point()} or {torch.int64}
    if others or dtype not in _NARROW or kwargs.get("out") is not None:
        return func(*args, **kwargs)
    result_dtype = kwargs.pop("out_dtype", dtype)
    result = func(*_widened(args), **{name: _widened(each) for name, each in kwargs.items()})
    return tree_map_only(
        torch.Tensor, lambda each: each.to(result_dtype) if each.is_floating_point() else each, result
    )


def _draw(func: Any, args: Any, kwargs: dict[str, Any], inputs: list[torch.Tensor]) -> Any:
    """A GPU draws in `float32` and rounds. The CPU's own bfloat16 normals are lumpy, and end at 3.3."""
    name = func.__name__
    dtype = kwargs.get("dtype") or (inputs[0].dtype if inputs else torch.get_default_dtype())
    if name not in _CONTINUOUS or dtype not in _NARROW or kwargs.get("out") is not None:
        return func(*args, **kwargs)
    in_place, requires_grad = name.endswith("_"), kwargs.pop("requires_grad", False)
    options = {key: _widened(each) for key, each in kwargs.items()}
    wide = func(*_widened(args), **(options if in_place else {**options, "dtype": torch.float32}))
    drawn = wide.to(dtype)
    if name in _UNIFORM:  # Rounding must not reach the end of the range.
        bounds = {**dict(zip(("from", "to"), args[1:] if in_place else (), strict=False)), **kwargs}
        low, high = bounds.get("from", bounds.get("a", 0)), bounds.get("to", bounds.get("b", 1))
        drawn[drawn == high] = low
    return inputs[0].copy_(drawn) if in_place else drawn.requires_grad_(requires_grad)


def _call(func: Any, args: Any, kwargs: dict[str, Any], inputs: list[torch.Tensor]) -> Any:
    """Some operators have 16-bit forms only for CUDA."""
    try:
        return func(*args, **kwargs)
    except NotImplementedError as error:
        if not str(error).endswith(("for 'Half'", "for 'BFloat16'")) or func.__name__.endswith("_"):
            raise
    return _in_float32(func, args, kwargs, inputs)


def dynamo_is_at_work() -> bool:
    """It computes with tensors that have no data, and so can truly be CUDA tensors."""
    return torch._guards.CompileContext.try_get() is not None


class Posing(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling() or dynamo_is_at_work():
            return func(*args, **(kwargs or {}))
        kwargs = dict(kwargs or {})
        if replacement := _REPLACED.get(func):
            return replacement(*args, **kwargs)
        if func in (torch.device, torch._C._nn._parse_to):
            return func(*args, **kwargs)

        device = kwargs.get("device")
        if device is None and func in _device._device_constructors():
            device = _device.CURRENT_DEVICE
        inputs = list(tensors_in((args, kwargs)))
        if device is None:
            on_host = all(map(_is_marked, inputs))
        else:
            device = checked(device)
            on_host = device == _HOST
            kwargs["device"] = _HOST if device == _GPU else device
        pinned = kwargs.pop("pin_memory", False)

        name = getattr(func, "__name__", "")
        if name == "scaled_dot_product_attention":
            # The program may have allowed only forms that the CPU lacks.
            with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
                result = _in_float32(func, args, kwargs, inputs)
        elif name in _MATMULS:
            result = _in_float32(func, args, kwargs, inputs)
        elif name.rstrip("_") in _RANDOM and not on_host:
            with contextlib.nullcontext() if kwargs.get("generator") else _drawing_on_gpu():
                result = _draw(func, args, kwargs, inputs)
        else:
            result = _call(func, args, kwargs, inputs)
        if device is not None and func in (torch.as_tensor, torch.asarray) and args:
            # These share the memory of their argument where they can, which a move never does.
            source = device_of(args[0]) if isinstance(args[0], torch.Tensor) else _HOST
            result = result if source == device else result.clone()
        if on_host:
            _mark(result)
        return _mark(result, "_pinned") if pinned else result


def _posing(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        modes = _get_current_function_mode_stack()  # type: ignore[no-untyped-call]
        if any(isinstance(mode, Posing) for mode in modes):
            return function(*args, **kwargs)
        with Posing():
            return function(*args, **kwargs)

    return call


def _pose_in_custom_operators() -> None:
    """An operator's code runs inside a call that the mode handles, and PyTorch never picks its CUDA form."""
    register: Any = torch.library.Library.impl

    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
        key = dispatch_key or library.dispatch_key
        device = "any" if key == "" or key.startswith("Composite") else key
        if library.ns == "aten" or device not in ("CPU", "CUDA", "any"):
            return register(library, op_name, fn, dispatch_key, **options)
        forms = vars(library).setdefault("_forms", {}).setdefault(str(op_name), {})
        is_first_for_a_device = not forms.keys() & {"CPU", "CUDA"}
        forms[device] = _posing(fn)

        def either(*args: Any, **kwargs: Any) -> Any:
            wanted = "CPU" if all(map(_is_marked, tensors_in((args, kwargs)))) else "CUDA"
            return (forms.get(wanted) or forms.get("any") or forms[device])(*args, **kwargs)

        if device == "any":
            register(library, op_name, forms[device], dispatch_key, **options)
        elif is_first_for_a_device:
            register(library, op_name, either, "CPU", **options)

    torch.library.Library.impl = impl  # type: ignore[method-assign, assignment]


def install(device: torch.device) -> None:
    global _GPU
    _GPU = device
    Posing().__enter__()  # type: ignore[no-untyped-call]

    # A mode is off inside the calls that it handles, and `backward` is one, yet it runs the user's code.
    autograd: Any = torch.autograd
    autograd._engine_run_backward = _posing(autograd._engine_run_backward)

    # So do operators that take functions, such as `flex_attention`, and the hooks of checkpointing.
    higher_order: Any = torch._ops.HigherOrderOperator
    higher_order.dispatch = _posing(higher_order.dispatch)
    hooks = autograd.graph.saved_tensors_hooks
    construct = hooks.__init__
    hooks.__init__ = lambda self, pack_hook, unpack_hook: construct(
        self, _posing(pack_hook), _posing(unpack_hook)
    )

    _pose_in_custom_operators()

    # `torch.load` leaves in host memory what is meant for the GPU.
    torch.serialization.register_package(
        0, lambda storage: None, lambda storage, place: storage if place.startswith(device.type) else None
    )

    # A mode belongs to one thread.
    start = threading.Thread.start

    def start_posing(thread: Any) -> None:
        thread.run = _posing(thread.run)
        start(thread)

    threading.Thread.start = start_posing  # type: ignore[method-assign, assignment]

    _Tensor.record_stream = lambda tensor, stream: None  # It refuses our streams before a mode sees it.

    from_numpy = torch.from_numpy  # Modes do not see it.
    torch.from_numpy = lambda array: _mark(from_numpy(array))  # type: ignore[assignment]
