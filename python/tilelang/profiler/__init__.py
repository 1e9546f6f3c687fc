"""Checks and times a kernel on made-up PyTorch tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilelang._backends import backend_of
from tilelang.profiler.bench import do_bench
from tilelang.utils.tensor import TensorSupplyType, get_tensor_supply, torch_assert_close

__all__ = ["Profiler", "TensorSupplyType", "do_bench"]


def _as_list(results: Any) -> list[Any]:
    return [] if results is None else list(results) if isinstance(results, list | tuple) else [results]


def _copies(inputs: Sequence[Any]) -> list[Any]:
    return [value.clone() if hasattr(value, "clone") else value for value in inputs]


class Profiler:
    """What `JITKernel.get_profiler` gives. `adapter` takes the `params` that are not in `result_idx`."""

    def __init__(
        self,
        params: Sequence[Any],
        result_idx: Sequence[int] | int | None,
        supply_type: TensorSupplyType = TensorSupplyType.Auto,
        adapter: Any = None,
    ) -> None:
        self.params = list(params)
        positions = [result_idx] if isinstance(result_idx, int) else result_idx or []
        self.result_idx = [range(len(self.params))[position] for position in positions]
        self.supply_type = supply_type
        self.adapter = adapter

    def with_default_adapter(self, adapter: Any) -> Profiler:
        self.adapter = adapter
        return self

    @property
    def func(self) -> Any:
        if self.adapter is None:
            raise ValueError("this profiler has no kernel; use `kernel.get_profiler()`")
        return self.adapter

    def __call__(self, *args: Any) -> Any:
        return self.func(*args)

    def _get_params(self, with_output: bool = False) -> list[Any]:
        return [p for i, p in enumerate(self.params) if with_output or i not in self.result_idx]

    def _get_inputs(
        self, with_output: bool = False, dynamic_symbolic_constraints: Mapping[str, int] | None = None
    ) -> list[Any]:
        device = None
        if target := getattr(self.adapter, "target", None):
            device = backend_of(target).torch_device
        supply = get_tensor_supply(self.supply_type, device, dynamic_symbolic_constraints)
        return [supply(param) for param in self._get_params(with_output)]

    def _results(
        self, reference: Callable[..., Any], inputs: Sequence[Any] | None
    ) -> tuple[list[Any], list[Any]]:
        inputs = self._get_inputs() if inputs is None else inputs
        theirs = _copies(inputs)
        want = _as_list(reference(*theirs))
        got = _as_list(self.func(*inputs))
        if got or want:
            return got, want
        # Both work in place.
        return [x for x in inputs if hasattr(x, "shape")], [x for x in theirs if hasattr(x, "shape")]

    def assert_consistent(self, repeat: int = 10) -> None:
        """Looks for races: runs on the same inputs must agree."""
        inputs = self._get_inputs()
        for _ in range(repeat):
            for ours, first in zip(*self._results(self.func, _copies(inputs)), strict=True):
                torch_assert_close(ours, first, 1e-5, 1e-8, 0, base_name="one run", ref_name="another")

    def run_once(self, func: Callable[..., Any] | None = None) -> Any:
        return (func or self.func)(*self._get_inputs())

    def assert_allclose(
        self,
        reference_program: Callable[..., Any],
        input_tensors: Sequence[Any] | None = None,
        atol: float = 1e-2,
        rtol: float = 1e-2,
        max_mismatched_ratio: float = 0.01,
    ) -> None:
        """Compares the kernel's outputs with the reference's; one that it gives as None is skipped."""
        got, want = self._results(reference_program, input_tensors)
        if len(got) != len(want) or not got:
            raise AssertionError(f"the kernel returns {len(got)} tensors and the reference {len(want)}")
        for ours, theirs in zip(got, want, strict=True):
            if theirs is not None:
                torch_assert_close(
                    ours,
                    theirs,
                    rtol,
                    atol,
                    max_mismatched_ratio,
                    base_name="the result",
                    ref_name="the reference",
                )

    def manual_assert_close(
        self,
        reference_program: Callable[..., Any],
        input_tensors: Sequence[Any] | None = None,
        manual_check_prog: Callable[[list[Any], list[Any]], Any] | None = None,
    ) -> None:
        """Hands the kernel's and the reference's outputs to `manual_check_prog`."""
        if manual_check_prog is None:
            raise TypeError("`manual_assert_close` needs `manual_check_prog`")
        manual_check_prog(*self._results(reference_program, input_tensors))

    def do_bench(
        self,
        func: Callable[..., Any] | None = None,
        warmup: float = 25,
        rep: float = 100,
        n_warmup: int = 0,
        n_repeat: int = 0,
        input_tensors: Sequence[Any] | None = None,
        backend: str = "event",
        quantiles: Sequence[float] | None = None,
        return_mode: str = "mean",
        dynamic_symbolic_constraints: Mapping[str, int] | None = None,
        **options: Any,
    ) -> Any:
        """The milliseconds that the kernel, or `func`, takes. Other options are those of `do_bench`."""
        inputs = (
            self._get_inputs(False, dynamic_symbolic_constraints) if input_tensors is None else input_tensors
        )
        timed = func or self.func
        return do_bench(
            lambda: timed(*inputs),
            warmup,
            rep,
            n_warmup,
            n_repeat,
            quantiles,
            backend,
            return_mode,
            **options,
        )
