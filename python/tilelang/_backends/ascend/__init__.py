"""Huawei's Ascend NPUs: Ascend C that CANN builds and launches, or that the pipe simulator runs."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from tilelang import _core, env
from tilelang._backends.base import Backend, Built, Call, CompiledArtifact
from tilelang._errors import ExportError, warn_of_mistake
from tilelang._runtime import devices, posed
from tilelang.tvm.target import Target

# The bytes of UB that Huawei's compiler keeps for itself unless it is given the flag.
_RESERVED_UB = {"--cce-disable-vf-stack-reserved-ubuf": 6 << 10, "--cce-disable-asc-reserved-ubuf": 2 << 10}


class AscendBackend(Backend):
    kind = "ascend"
    source_suffix = "asc"
    parts = ("binary",)
    can_load_elsewhere = can_be_probed = False

    def complete(self, requested: Target) -> Target:
        arch = requested.arch or requested.attrs.get("mcpu") or env.ASCEND_NPU_ARCH
        if not re.fullmatch(r"dav-[0-9a-z]+", arch):
            raise ValueError(f"an Ascend target's arch is a name such as dav-3510, not {arch!r}")
        return Target({"kind": self.kind, "arch": arch})

    def generate(self, artifact: CompiledArtifact, alignments: Sequence[int]) -> Any:
        freed = sum(size for flag, size in _RESERVED_UB.items() if flag in artifact._flags)
        native = _core.ascend.compile(artifact._func._ir, artifact._outputs, artifact._options, freed)
        for found in native.warnings:
            warn_of_mistake(found)
        return native

    def build(self, artifact: CompiledArtifact) -> Built:
        from tilelang._backends.ascend import toolchain

        return toolchain.build(
            artifact._source, artifact._native.headers, artifact.target.arch, artifact._flags
        )

    def prepare(self, artifact: CompiledArtifact) -> Call:
        """The simulator needs no build, so there is one only where CANN is installed."""
        from tilelang._backends.ascend import toolchain

        return artifact._load(
            artifact._built if toolchain.find_compiler() and not devices.simulating() else {}
        )

    def load(self, artifact: CompiledArtifact, built: Built, host: ModuleType) -> Call:
        from tilelang._backends.ascend import host as npu_host
        from tilelang._backends.ascend import toolchain

        native = artifact._native
        launch = toolchain.launcher(native)
        simulated = _core.Executable.in_simulator(native.plan, posed if posed.npu else host, launch).call

        @functools.cache
        def on_npu() -> Any:
            binary = (built or artifact._built)["binary"]
            return _core.Executable.on_npu(native.plan, npu_host, binary, toolchain.find_runtime()).call

        return lambda *args: simulated(*args) if devices.simulating() else on_npu()(*args)

    @property
    def torch_device(self) -> str:
        return "npu" if posed.npu or not devices.simulating() else "cpu"

    def export_targets(self, target: Target, requested: Mapping[str, Any]) -> list[Target]:
        raise ExportError("a library can be exported for the CPU and for CUDA, but not for Ascend")


ASCEND = AscendBackend()
