"""The GPUs that the timing model knows."""

from __future__ import annotations

import operator
import re
from typing import Any

from tilelang import _core

Gpu = Any
"""A `_core.Gpu`."""

_GPUS: dict[str, Gpu] = {gpu.name: gpu for gpu in _core.gpu_models()}


_SHARES = ("clock_droop", "l2_dirty", "following")


def _key(name: str) -> str:
    return re.sub(r"nvidia|geforce|rtx|\W|_", "", name.lower())


def gpu_model(gpu: str | Gpu, **constants: float) -> Gpu:
    """The timing model's constants for a GPU, such as "H100" or "sm_80", with any of them changed.

    `gpu_model("H200", megahertz=1830)` can be given wherever a GPU's name can.
    """
    if isinstance(gpu, str):
        matching = [
            each for each in _GPUS.values() if re.fullmatch(rf"sm{each.sm}[af]?|{_key(each.name)}", _key(gpu))
        ]
        if not matching:
            raise ValueError(
                f"there is no timing model of the GPU {gpu!r}; there is one of {', '.join(_GPUS)}"
            )
        gpu = matching[0]
    elif not isinstance(gpu, _core.Gpu):
        raise TypeError(f'`gpu` must be a name such as "H100", or what `gpu_model` gives, not {gpu!r}')
    model = _core.Gpu(gpu)
    for name, value in constants.items():
        if name not in (*model.CONSTANTS, "multiprocessors"):
            raise TypeError(
                f"a GPU has no constant `{name}`; it has multiprocessors, {', '.join(model.CONSTANTS)}"
            )
        if not (0 <= value < 1 if name in _SHARES else 0 < value < 1e9):
            wanted = "from 0 to less than 1" if name in _SHARES else "a positive number"
            raise ValueError(f"`{name}` must be {wanted}, not {value!r}")
        setattr(model, name, operator.index(value) if name == "multiprocessors" else value)  # type: ignore[arg-type]
    if constants:
        model.basis += f", with {', '.join(constants)} changed"
    return model


def usual_gpu(sm: int) -> Gpu:
    """The first with this compute capability, or else with the latest one before it."""
    latest = max(each.sm for each in _GPUS.values() if each.sm <= max(sm, 80))
    return gpu_model(f"sm_{latest}")
