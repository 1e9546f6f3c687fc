"""`torch.cuda` for one GPU on which everything has finished by the time that it is launched."""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import torch

from tilelang._backends.cuda.chips import Chip
from tilelang._pose import graphs, tensors
from tilelang._pose.tensors import checked, gpu_generator
from tilelang._runtime import posed

_RealGenerator: Any = torch.Generator

# What `torch.accelerator` has under the same name as `torch.cuda`.
_ON_ANY_ACCELERATOR = """is_available device_count synchronize set_stream empty_cache memory_stats
    memory_allocated max_memory_allocated memory_reserved max_memory_reserved reset_peak_memory_stats"""


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class Event:
    synchronize = wait = _returning(None)
    query = _returning(True)

    def __init__(self, enable_timing: bool = False, *args: Any, **kwargs: Any) -> None:
        self._at: float | None = None

    def record(self, stream: object = None) -> None:
        self._at = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        if self._at is None or end_event._at is None:
            raise ValueError("both events must be recorded before the time between them is asked for")
        return (end_event._at - self._at) * 1e3


class Stream:
    synchronize = wait_event = wait_stream = _returning(None)
    query = _returning(True)
    device = torch.device("cuda", 0)
    device_index = cuda_stream = npu_stream = stream_id = 0

    def __init__(self, device: object = None, priority: int = 0, **kwargs: Any) -> None:
        self.priority = priority

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def __enter__(self) -> Stream:
        _streams.entered.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _streams.entered.pop()


_DEFAULT_STREAM = Stream()


class _Streams(threading.local):
    def __init__(self) -> None:
        self.entered = [_DEFAULT_STREAM]


_streams = _Streams()


def _set_stream(stream: Stream) -> None:
    _streams.entered[-1] = stream


class _Device(contextlib.nullcontext[None]):
    def __init__(self, device: Any) -> None:
        super().__init__()
        if device not in (None, -1):
            checked(device)


class _AnyGenerator(type(_RealGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _RealGenerator)


class Generator(_RealGenerator, metaclass=_AnyGenerator):  # type: ignore[misc]
    def __new__(cls, device: Any = "cpu") -> Any:
        return super().__new__(cls)

    def __init__(self, device: Any = "cpu") -> None:
        self._device = checked(device)

    @property
    def device(self) -> torch.device:
        return self._device


def _autocast_on_host() -> None:
    """CUDA's autocast answers the program's questions, and the CPU's, entered with it, does the casting."""
    autocast: Any = torch.autocast
    enter, leave = autocast.__enter__, autocast.__exit__

    def enter_both(self: Any) -> Any:
        if self.device == "cuda":
            self._on_host = enter(autocast("cpu", self.fast_dtype, self._enabled, self._cache_enabled))
        return enter(self)

    def leave_both(self: Any, *exception: object) -> Any:
        leave(self, *exception)
        return self.device == "cuda" and leave(self._on_host, *exception)

    autocast.__enter__, autocast.__exit__ = enter_both, leave_both


def _profile_the_host() -> None:
    construct = torch.profiler.profile.__init__

    def construct_for_host(self: Any, *, activities: Any = None, **options: Any) -> None:
        construct(self, activities=[torch.profiler.ProfilerActivity.CPU], **options)

    torch.profiler.profile.__init__ = construct_for_host  # type: ignore[method-assign]


def _compile_without_generating() -> None:
    """PyTorch's own back ends would write code for a GPU, or ask its driver about streams."""
    compile: Any = torch.compile

    @functools.wraps(compile)
    def trace(model: Any = None, *, backend: Any = "inductor", **options: Any) -> Any:
        if isinstance(backend, str) and backend.startswith(("inductor", "cudagraphs", "aot_")):
            backend, options = "eager", {**options, "mode": None, "options": None}
        return compile(model, backend=backend, **options)

    torch.compile = trace


def device_functions() -> dict[str, Any]:
    """What `torch.cuda` and `torch.npu` have in common."""
    constants = {
        "is_available is_initialized is_bf16_supported": True,
        "device_count": 1,
        "current_device memory_allocated max_memory_allocated memory_reserved max_memory_reserved": 0,
        "memory_stats": collections.defaultdict(int),
        "memory_summary": "no memory is in use",
        "_exchange_device _maybe_exchange_device": 0,
        "ipc_collect reset_accumulated_memory_stats reset_max_memory_cached": None,
        "init synchronize empty_cache reset_peak_memory_stats reset_max_memory_allocated _sleep": None,
        "default_stream": _DEFAULT_STREAM,
    }
    replaced: dict[str, Any] = {
        name: _returning(value) for names, value in constants.items() for name in names.split()
    }
    generator = gpu_generator
    replaced.update(
        Event=Event,
        Stream=Stream,
        ExternalStream=lambda stream_ptr, device=None: Stream(),
        stream=lambda stream: stream or contextlib.nullcontext(),
        current_stream=lambda device=None: _streams.entered[-1],
        set_stream=_set_stream,
        device=_Device,
        set_device=lambda device: _Device(device).__enter__(),
        default_generators=(generator,),
        initial_seed=generator.initial_seed,
        get_rng_state_all=lambda: [generator.get_state()],
        set_rng_state_all=lambda new_states: generator.set_state(*new_states),
        manual_seed=generator.manual_seed,
        manual_seed_all=generator.manual_seed,
        get_rng_state=lambda device="cuda": generator.get_state(),
        set_rng_state=lambda new_state, device="cuda": generator.set_state(new_state),
    )
    return replaced


def install(chip: Chip) -> None:
    replaced = device_functions()
    replaced.update(
        get_device_properties=_returning(chip),
        get_device_name=_returning(chip.name),
        get_device_capability=_returning((chip.major, chip.minor)),
        mem_get_info=_returning((chip.total_memory, chip.total_memory)),
        graph_pool_handle=_returning((0, 0)),
        _CudaDeviceProperties=Chip,
        CUDAGraph=graphs.CUDAGraph,
        graph=graphs.graph,
        is_current_stream_capturing=lambda: posed.capture is not None,
    )
    vars(torch.cuda).update(replaced)
    for namespace in (vars(torch.cuda.memory), vars(torch.cuda.random)):
        namespace.update({name: replaced[name] for name in replaced.keys() & namespace.keys()})
    vars(torch._C).update(_cuda_getCurrentRawStream=_returning(0))
    accelerator = vars(torch.accelerator)
    accelerator.update({name: replaced[name] for name in _ON_ANY_ACCELERATOR.split()})
    accelerator.update(
        current_device_index=replaced["current_device"],
        set_device_index=replaced["set_device"],
        device_index=_Device,
        current_stream=lambda device=None: _streams.entered[-1],  # Dynamo wants it apart from CUDA's.
        current_accelerator=_returning(torch.device("cuda")),
    )
    vars(torch.cuda.nvtx).update(
        dict.fromkeys(("range_push", "range_pop", "range_start", "range_end", "mark"), _returning(0))
    )
    vars(torch.cuda.profiler).update(start=_returning(None), stop=_returning(None))
    vars(torch).update(Generator=Generator)
    _compile_without_generating()
    _autocast_on_host()
    _profile_the_host()
    tensors.install(torch.device("cuda", 0))
