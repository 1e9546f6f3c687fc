"""The work of a traced function, and an estimate of its time."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tilelang import _backends, _core
from tilelang._backends.cuda.arch import built_for, sm_of
from tilelang._backends.cuda.chips import CHIPS
from tilelang._errors import CompileError, ToolchainError
from tilelang.language import PrimFunc

if TYPE_CHECKING:
    from tilelang.simulator import Estimate


@dataclasses.dataclass(frozen=True)
class AnalysisResult:
    """`estimated_time` is in seconds. The two rates are the device's peaks, not measurements."""

    total_flops: int
    total_global_bytes: int
    estimated_time: float | None
    """The timing model's. None, with a warning, if the function cannot be estimated for the device."""
    expected_tflops: float | None
    expected_bandwidth_GBps: float
    estimate: Estimate | None = dataclasses.field(default=None, compare=False)


class Analyzer:
    """Counts the work of `T.gemm`, and the bytes that `T.copy` moves to and from global memory."""

    def __init__(self, fn: PrimFunc, device: Any) -> None:
        if not isinstance(fn, PrimFunc):
            raise TypeError(f"only a `@T.prim_func` can be analysed, not {fn!r}; `get_tir` gives one")
        self.fn = fn
        self.device = device
        self.total_flops = self.total_global_bytes = 0

    def ir_pass(self) -> Analyzer:
        self.total_flops, self.total_global_bytes = _core.count_work(self.fn._ir)
        return self

    def _estimate(self, inputs: Sequence[Any]) -> Estimate | None:
        from tilelang._backends.cuda import estimates
        from tilelang.simulator._fault import Fault
        from tilelang.simulator._gpus import usual_gpu

        try:
            arch = built_for(f"sm_{self.device.compute_capability}")
            artifact = _backends.lower(self.fn, {"kind": "cuda", "arch": arch})
            return estimates.estimate(artifact, artifact._build(), inputs, usual_gpu(sm_of(arch)))
        except (CompileError, Fault, ToolchainError, TypeError, ValueError) as error:
            if inputs and isinstance(error, TypeError | ValueError):
                raise
            warnings.warn(f"`estimated_time` is None: {error}", stacklevel=3)
            return None

    def calculate(self, *inputs: Any) -> AnalysisResult:
        """`inputs` are as for `JITKernel.estimate`."""
        card = CHIPS.get(f"sm_{self.device.compute_capability}")
        peaks = card.tflops if card else None, self.device.bandwidth[1] / 1e3
        estimate = self._estimate(inputs)
        seconds = estimate.seconds if estimate else None
        return AnalysisResult(self.total_flops, self.total_global_bytes, seconds, *peaks, estimate)

    @classmethod
    def analysis(cls, fn: PrimFunc, device: Any, *inputs: Any) -> AnalysisResult:
        return cls(fn, device).ir_pass().calculate(*inputs)
