"""The options and the result of a search."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from tilelang.autotuner._trials import Trial, Trials
from tilelang.jit.kernel import compile
from tilelang.language import PrimFunc
from tilelang.utils.tensor import TensorSupplyType

__all__ = ["AutotuneResult", "CompileArgs", "ProfileArgs"]

_FORMAT = "tilewright-tuning 2"
_EARLIER_FORMAT = "tilewright-tuning 1"  # It has no `estimated_for`, since all of its times were measured.
_RESULT_FILE = "result.json"


@dataclasses.dataclass(frozen=True)
class CompileArgs:
    """The options of `tilelang.compile`."""

    out_idx: Sequence[int] | int | None = None
    execution_backend: str | None = None
    target: Any = None
    target_host: Any = None
    verbose: bool | None = None
    pass_configs: Mapping[str, Any] | None = None
    compile_flags: Sequence[str] | str | None = None

    def compile_program(self, program: PrimFunc) -> Any:
        return compile(program, **vars(self))


class _Default(float):
    """A tolerance that the user did not choose, so it excuses no gross error."""


@dataclasses.dataclass(frozen=True)
class ProfileArgs:
    """How each configuration is checked and timed. `timeout` is in seconds, and 0 or less is none."""

    warmup: float = 25
    rep: float = 100
    timeout: float = 30
    supply_type: TensorSupplyType = TensorSupplyType.Auto
    ref_prog: Callable[..., Any] | None = None
    supply_prog: Callable[[list[Any]], Sequence[Any]] | None = None
    rtol: float = 1e-2
    atol: float = _Default(1e-2)
    max_mismatched_ratio: float = _Default(0.01)
    skip_check: bool = False
    manual_check_prog: Callable[[list[Any], list[Any]], Any] | None = None
    cache_input_tensors: bool = False
    backend: str = "event"


def _not_stored(*args: object) -> NoReturn:
    raise NotImplementedError("a saved result has no kernel; compile the function with its `config`")


@dataclasses.dataclass(frozen=True)
class AutotuneResult:
    """The fastest configuration, with its milliseconds, generated source, traced function and kernel.

    `trials` has the outcome of every configuration. If there was no GPU to time them on, the milliseconds are
    the timing model's estimates, and `estimated_for` names the GPU.
    """

    latency: float | None = None
    config: dict[str, Any] | None = None
    ref_latency: float | None = None
    libcode: str | None = None
    func: PrimFunc | None = None
    kernel: Any = None
    trials: Trials = dataclasses.field(default=Trials(), repr=False)
    estimated_for: str | None = None

    def save_to_disk(self, path: str | os.PathLike[str], verbose: bool = False) -> None:
        """Writes all but `func` and `kernel` into the folder `path`, as JSON."""
        fields = {
            name: getattr(self, name)
            for name in ("latency", "estimated_for", "config", "ref_latency", "libcode")
        }
        text = json.dumps({"format": _FORMAT, **fields, "trials": [*map(vars, self.trials)]}, indent=1)
        os.makedirs(path, exist_ok=True)
        Path(path, _RESULT_FILE).write_text(text)
        if verbose:
            print(f"saved {Path(path, _RESULT_FILE)}")

    @classmethod
    def load_from_disk(
        cls, path: str | os.PathLike[str], compile_args: CompileArgs | None = None
    ) -> AutotuneResult | None:
        """What `save_to_disk` wrote, or None if there is nothing. Its `kernel` cannot be called."""
        file = Path(path, _RESULT_FILE)
        if not file.exists():
            return None
        fields = json.loads(file.read_text())
        if not isinstance(fields, dict) or fields.pop("format", None) not in (_FORMAT, _EARLIER_FORMAT):
            raise ValueError(f"{file} is not in the format {_FORMAT!r}")
        trials = Trials(Trial(**each) for each in fields.pop("trials", ()))
        return cls(**fields, kernel=_not_stored, trials=trials)
