"""Lets PyTorch and upstream pose as an H200, on which kernels are only noted and large tensors are free."""

import contextlib
import functools
import sys
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch._library.custom_ops import OPDEFS
from torch._ops import OpOverload, OpOverloadPacket
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from benchmarks.gpu.upstream.tracing import Traced, answer_for, target_of
from benchmarks.timing.launches import untouched

ARCH = "sm_90a"
MOST_ELEMENTS = 1 << 23
"""Of a tensor that is computed whole."""
LEADING_ELEMENTS = 1 << 16
"""Of a larger one, so many are computed. The rest are zero."""

_MULTIPROCESSORS = 132
_PROPERTIES = {
    "name": "NVIDIA H200",
    "total_memory": 141 * 10**9,
    "L2_cache_size": 50 << 20,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_multiprocessor": 228 << 10,
    "max_threads_per_multi_processor": 2048,
    "regs_per_multiprocessor": 65536,
    "warp_size": 32,
}
# These launch no kernel on a GPU.
_FREE = ("empty", "empty_like", "empty_strided", "new_empty", "_local_scalar_dense")
# These are element-wise, though PyTorch does not tag them so.
_FILLS = (
    "rand",
    "randn",
    "randint",
    "normal",
    "uniform",
    "bernoulli",
    "full",
    "fill",
    "ones",
    "copy",
    "to_copy",
)


class Call(NamedTuple):
    traced: Traced
    arguments: list[Any]
    """One for each parameter, the outputs among them."""
    outputs: list[int]

    @property
    def sizes(self) -> dict[str, Any]:
        """The values of the scalars and of the run-time extents."""
        func, sizes = self.traced.func, {}
        for param, value in zip(func.params, self.arguments, strict=True):
            if param not in func.buffer_map:
                sizes[param.name] = value
            elif value is not None:
                buffer = func.buffer_map[param]
                for declared, actual in ((buffer.shape, value.shape), (buffer.strides, value.stride())):
                    sizes |= {x.name: n for x, n in zip(declared, actual, strict=False) if hasattr(x, "name")}
        return sizes


launched: list[Call | str] = []
"""The calls of upstream's kernels, and the names of PyTorch's operators, that would have run on the GPU."""


def _call(traced: Traced, out_idx: Sequence[int], *inputs: Any) -> Any:
    params, given = traced.func.params, iter(inputs)
    outputs = [place % len(params) for place in out_idx]
    call = Call(traced, [None if place in outputs else next(given) for place in range(len(params))], outputs)
    for place in outputs:
        buffer = traced.func.buffer_map[params[place]]
        shape = [call.sizes[x.name] if hasattr(x, "name") else int(x) for x in buffer.shape]
        call.arguments[place] = torch.empty(shape, dtype=buffer.dtype.as_torch())
    launched.append(call)
    results = [call.arguments[place] for place in outputs]
    return results[0] if len(results) == 1 else results


def _compile(func: Any, out_idx: Any, pass_configs: Any, compile_flags: Any, **_: Any) -> Any:
    configs = {getattr(key, "value", key): value for key, value in (pass_configs or {}).items()}
    flags = [compile_flags] if isinstance(compile_flags, str) else [*(compile_flags or ())]
    outputs = [out_idx] if isinstance(out_idx, int) else [*map(int, out_idx or ())]
    return functools.partial(_call, Traced(func, configs, flags), outputs)


def _moved(value: Any) -> Any:
    is_device = isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"
    return torch.device("cpu") if is_device else value


def _custom_op(func: OpOverload | OpOverloadPacket) -> Any:
    return OPDEFS.get(getattr(func, "overloadpacket", func)._qualified_op_name)


class _OnTheCpu(TorchFunctionMode):
    """Every tensor is on the CPU, and says that it is on the GPU."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func == torch.Tensor.is_cuda.__get__:
            return True
        if func == torch.Tensor.device.__get__:
            return torch.device("cuda", 0)
        if func is torch.Tensor.get_device:
            return 0
        if func is torch.Tensor.cuda:
            return args[0]
        if isinstance(func, OpOverload | OpOverloadPacket) and (custom := _custom_op(func)):
            with self:  # Past the dispatcher, its body would not pose.
                return custom._init_fn(*args, **kwargs or {})
        if func is torch.device:
            return func(*args, **kwargs or {})
        return func(*map(_moved, args), **{name: _moved(each) for name, each in (kwargs or {}).items()})


def _is_large(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.numel() > MOST_ELEMENTS


def _shape_only(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    return torch.device("meta") if isinstance(value, torch.device) else value


def _zeros(like: Any) -> Any:
    if not isinstance(like, torch.Tensor):
        return like
    memory = torch.from_numpy(untouched(like.untyped_storage().nbytes()))
    return torch.empty(0, dtype=like.dtype).set_(memory.untyped_storage(), 0, like.shape, like.stride())


def _leading(value: Any, shape: Sequence[int]) -> Any:
    """An argument of an element-wise operator, cut down to the first elements of a result of that shape."""
    if isinstance(value, torch.Tensor) and value.shape == shape and value.is_contiguous():
        return value.view(-1)[:LEADING_ELEMENTS]
    if isinstance(value, torch.Tensor) and value.dim():
        return value.expand(shape)[torch.unravel_index(torch.arange(LEADING_ELEMENTS), shape)]
    return [LEADING_ELEMENTS] if value == list(shape) else value


class _WithoutLargeWork(TorchDispatchMode):
    """Of a large result, only the first elements are computed, and only if the operator is element-wise."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if func.is_view or name == "_unsafe_view":
            return func(*args, **kwargs)
        if name not in _FREE:
            launched.append(name)
        try:
            result = func(*tree_map(_shape_only, args), **tree_map(_shape_only, kwargs))
        except (NotImplementedError, RuntimeError):  # The result's shape depends on the values.
            return func(*args, **kwargs)
        if not any(map(_is_large, tree_leaves((result, args, kwargs)))):
            return func(*args, **kwargs)
        result = kwargs.get("out", args[0]) if func._schema.is_mutable else tree_map(_zeros, result)
        if _is_large(result) and result.is_contiguous() and name not in _FREE and _is_element_wise(func):
            first = func(*(_leading(each, result.shape) for each in args), **kwargs)
            result.view(-1)[:LEADING_ELEMENTS] = first
        return result


def _is_element_wise(func: Any) -> bool:
    name = func.overloadpacket.__name__.strip("_").removesuffix("_like")
    return torch.Tag.pointwise in func.tags or name in _FILLS


@contextlib.contextmanager
def as_an_h200() -> Iterator[None]:
    """Changes the process for good, though tensors pose only within it."""
    answer_for(ARCH, _MULTIPROCESSORS)
    vars(torch.cuda.get_device_properties()).update(_PROPERTIES)
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": _PROPERTIES["name"],
        "mem_get_info": (_PROPERTIES["total_memory"],) * 2,
        "current_stream": SimpleNamespace(cuda_stream=0),
        "device": contextlib.nullcontext(),
        "is_current_stream_capturing": False,
        **dict.fromkeys(["synchronize", "empty_cache", "manual_seed_all"]),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    sys.modules["tilelang.jit"].cached = _compile
    with target_of(ARCH), _OnTheCpu(), _WithoutLargeWork():
        yield
