"""Fills in what the user left open about a target."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Any

from tilelang import _core, env
from tilelang._runtime import host
from tilelang.tvm.target import Target

TargetLike = str | Mapping[str, Any] | Target

CPU_LEVELS = ("portable", "avx2", "avx512", "avx512_bf16")
OLDEST_SM = 80

posed_sm = 0
"""The compute capability that `tilewright run` poses as, or 0."""


@functools.cache
def gpus() -> list[tuple[str, int]]:
    """The name and compute capability of each GPU; none without a working driver."""
    try:
        return list(_core.gpus())
    except RuntimeError:
        return []


def simulating() -> bool:
    return env._is_on("TILELANG_SIMULATE")


def _current_sm() -> int:
    return posed_sm or (gpus()[host.current_gpu()][1] if gpus() else 0)


def sm_of(arch: str) -> int:
    match = re.fullmatch(r"sm_([0-9]{2,3})[af]?", arch)
    if not match or int(match[1]) < OLDEST_SM:
        raise ValueError(
            f"a CUDA target's arch must be sm_{OLDEST_SM} or later, such as sm_90a, not {arch!r}"
        )
    return int(match[1])


def built_for(arch: str) -> str:
    """From Hopper on, a chip's fastest instructions need the suffix that names it alone."""
    return f"{arch}a" if sm_of(arch) >= 90 and arch[-1].isdigit() else arch


def _cpu(requested: Target) -> Target:
    level = requested.attrs.get("level") or env.TILELANG_CPU_LEVEL or CPU_LEVELS[_core.cpu_level()]
    if level not in CPU_LEVELS:
        raise ValueError(f"the CPU level must be one of {', '.join(CPU_LEVELS)}, not {level!r}")
    return Target({"kind": "c", "level": level})


def _cuda(requested: Target) -> Target:
    arch = requested.arch
    if not arch:
        sm = posed_sm or (OLDEST_SM if simulating() else _current_sm() or OLDEST_SM)
        arch = built_for(f"sm_{sm}")
    sm_of(arch)
    return Target({"kind": "cuda", "arch": arch})


def _ascend(requested: Target) -> Target:
    arch = requested.arch or requested.attrs.get("mcpu") or env.ASCEND_NPU_ARCH
    if not re.fullmatch(r"dav-[0-9a-z]+", arch):
        raise ValueError(f"an Ascend target's arch is a name such as dav-3510, not {arch!r}")
    return Target({"kind": "ascend", "arch": arch})


def resolve(target: TargetLike | None, function: Any = None) -> Target:
    """A target of kind "c" with its `level`, or "cuda" or "ascend" with its `arch`."""
    requested = Target(env.get_default_target() if target is None else target)
    if requested.kind.name == "auto" and function and _core.ascend.is_used_by(function):
        current = Target.current()
        requested = current if current and current.kind.name == "ascend" else Target("ascend")
    if requested.kind.name == "auto":
        on_gpu = simulating() or _current_sm() >= OLDEST_SM
        requested = Target.current() or Target("cuda" if on_gpu else "c")
    if requested.kind.name == "cuda":
        return _cuda(requested)
    if requested.kind.name == "ascend":
        return _ascend(requested)
    if "cpu" in requested.keys:
        return _cpu(requested)
    raise ValueError(
        f'the target {requested.kind.name!r} is not supported; use "cuda", "c" (the CPU), "ascend" or "auto"'
    )
