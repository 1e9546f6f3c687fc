"""Checks and times a kernel on made-up PyTorch tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilelang._runtime import targets
from tilelang.profiler.bench import do_bench
from tilelang.utils.tensor import TensorSupplyType, get_tensor_supply, torch_assert_close

__all__ = ["Profiler", "TensorSupplyType", "do_bench"]


def _as_list(results: Any) -> list[Any]:
    return [] if results is None else list(results) if isinstance(results, list | tuple) else [results]


def _copies(inputs: Sequence[Any]) -> list[Any]:
    return [value.clone() if hasattr(value, "clone") else value for value in inputs]


class Profiler:
    """What `JITKernel.get_profiler` gives. `func` is the kernel."""

    def __init__(self, kernel: Any, supply_type: TensorSupplyType = TensorSupplyType.Auto) -> None:
        self.func = kernel
        self.supply_type = supply_type

    def _get_inputs(self, sizes: Mapping[str, int] | None = None) -> list[Any]:
        on_gpu = self.func.target.kind.name == "cuda" and (targets.posed_sm or not targets.simulating())
        supply = get_tensor_supply(self.supply_type, "cuda" if on_gpu else "cpu", sizes)
        return [supply(p) for i, p in enumerate(self.func.params) if i not in self.func.out_idx]

    def _results(
        self, reference: Callable[..., Any], inputs: Sequence[Any] | None
    ) -> tuple[list[Any], list[Any]]:
        inputs = self._get_inputs() if inputs is None else inputs
        want = _as_list(reference(*_copies(inputs)))
        return _as_list(self.func(*inputs)), want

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
        input_tensors: Sequence[Any] | None,
        manual_check_prog: Callable[[list[Any], list[Any]], Any],
    ) -> None:
        """Hands the kernel's and the reference's outputs to `manual_check_prog`."""
        manual_check_prog(*self._results(reference_program, input_tensors))

    def do_bench(
        self,
        func: Callable[..., Any] | None = None,
        warmup: float = 25,
        rep: float = 100,
        n_warmup: int = 0,
        n_repeat: int = 0,
        input_tensors: Sequence[Any] | None = None,
        *,
        dynamic_symbolic_constraints: Mapping[str, int] | None = None,
        **options: Any,
    ) -> Any:
        """The milliseconds that the kernel, or `func`, takes. Other options are those of `do_bench`."""
        inputs = self._get_inputs(dynamic_symbolic_constraints) if input_tensors is None else input_tensors
        timed = func or self.func
        return do_bench(lambda: timed(*inputs), warmup, rep, n_warmup, n_repeat, **options)
