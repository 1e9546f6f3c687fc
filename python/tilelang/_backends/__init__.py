"""One object for each kind of target, and the choice between them.

The rest of the package asks a `Backend`, and never tests a target's kind. A new target is a folder here and
an entry in `_BY_KEY`. Each imports its toolchain only when it builds, so a program pays for none but its own.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tilelang import _core, env
from tilelang._backends.ascend import ASCEND
from tilelang._backends.base import Backend, CompiledArtifact
from tilelang._backends.cpu import CPU
from tilelang._backends.cuda import CUDA
from tilelang._runtime import posed
from tilelang._runtime.options import Flags, OutIdx
from tilelang.language import PrimFunc
from tilelang.tvm.target import Target

TargetLike = str | Mapping[str, Any] | Target

# TileLang's "pto" is a second code generator for the same chip and the same programs.
_BY_KEY: dict[str, Backend] = {"cpu": CPU, "cuda": CUDA, "ascend": ASCEND, "asc": ASCEND, "pto": ASCEND}


def backend_of(target: Target) -> Backend:
    if backend := _BY_KEY.get(target.keys[0]):
        return backend
    raise ValueError(
        f'the target {target.kind.name!r} is not supported; use "cuda", "c" (the CPU), "ascend" or "auto"'
    )


def _automatic(function: Any) -> Target:
    current = Target.current()
    if function and _core.ascend.is_used_by(function):
        return current if current and ASCEND.kind in current.keys else Target(ASCEND.kind)
    if posed.npu:
        return current or Target(ASCEND.kind)
    return current or Target(CUDA.kind if CUDA.is_available() else CPU.kind)


def requested(target: TargetLike | None) -> Target:
    return Target(env.get_default_target() if target is None else target)


def resolve(target: TargetLike | None, function: Any = None) -> Target:
    """A target of kind "c" with its `level`, or "cuda" or "ascend" with its `arch`."""
    wanted = requested(target)
    if wanted.kind.name == "auto":
        wanted = _automatic(function)
    return backend_of(wanted).complete(wanted)


def lower(
    func: PrimFunc,
    target: TargetLike | None,
    out_idx: OutIdx = None,
    pass_configs: Mapping[str, Any] | None = None,
    compile_flags: Flags = None,
) -> CompiledArtifact:
    # What is no `PrimFunc` is refused by the artifact.
    resolved = resolve(target, getattr(func, "_ir", None))
    return CompiledArtifact(func, backend_of(resolved), resolved, out_idx, pass_configs, compile_flags)
