"""CUDA graphs: a capture notes each operation and kernel, and a replay does them again on the same memory."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from tilelang._pose.tensors import tensors_in
from tilelang._runtime import posed


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[tuple[Callable[..., Any], Any, Any, Any]] = []
        self.before: dict[torch.UntypedStorage, torch.UntypedStorage] = {}

    def record(self, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        with _disable_current_modes():
            for tensor in tensors_in((args, kwargs)):
                if (storage := tensor.untyped_storage()) not in self.before:
                    self.before[storage] = storage.clone()  # type: ignore[no-untyped-call]
            result = func(*args, **kwargs)
        self.steps.append((func, args, kwargs, result))
        return result

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.record(func, args, kwargs or {})


class CUDAGraph:
    def __init__(self, keep_graph: bool = False) -> None:
        self.reset()

    def reset(self) -> None:
        self._recorder = _Recorder()

    def pool(self) -> tuple[int, int]:
        return (0, 0)

    def capture_begin(self, pool: object = None, capture_error_mode: str = "global") -> None:
        self.reset()
        self._recorder.__enter__()  # type: ignore[no-untyped-call]
        posed.capture = self._recorder.record

    def capture_end(self) -> None:
        posed.capture = None
        self._recorder.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        # On a GPU, nothing runs during a capture.
        while self._recorder.before:
            storage, contents = self._recorder.before.popitem()
            storage.copy_(contents)

    def replay(self) -> None:
        with torch.no_grad():
            for func, args, kwargs, captured in self._recorder.steps:
                for old, new in zip(tensors_in(captured), tensors_in(func(*args, **kwargs)), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)


@contextlib.contextmanager
def graph(
    cuda_graph: CUDAGraph, pool: object = None, stream: object = None, capture_error_mode: str = "global"
) -> Iterator[None]:
    cuda_graph.capture_begin()
    try:
        yield
    finally:
        cuda_graph.capture_end()
