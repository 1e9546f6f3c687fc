"""NVIDIA's GPUs: CUDA C++ that NVRTC builds, and that the driver or the PTX simulator runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from tilelang import _core
from tilelang._backends.base import Backend, Built, Call, CompiledArtifact, Exported
from tilelang._backends.cuda import ptxas
from tilelang._backends.cuda.arch import OLDEST_SM, built_for, sm_of
from tilelang._errors import ExportError
from tilelang._runtime import devices, posed
from tilelang.transform import PassConfigKey as Key
from tilelang.tvm.target import Target


def other_versions(main: CompiledArtifact, load: Call, host: ModuleType) -> Call | None:
    """What a call asks for the version that its tensors' alignment allows."""
    # What was sent to one of the autotuner's workers has no function, and gets only aligned copies.
    if "_func" not in vars(main) or main._is_version:
        return None

    def build_and_load(alignments: Sequence[int]) -> Any:
        from tilelang._backends.cuda import versions

        version = versions.for_call(main, alignments)
        return load(version, version._built, host)

    return build_and_load


class CudaBackend(Backend):
    kind = "cuda"
    source_suffix = "cu"
    parts = ("cubin", "ptx", "log")
    is_gpu = True

    def is_available(self) -> bool:
        return devices.simulating() or devices.current_sm() >= OLDEST_SM

    def complete(self, requested: Target) -> Target:
        arch = requested.arch
        if not arch:
            sm = posed.sm or (OLDEST_SM if devices.simulating() else devices.current_sm() or OLDEST_SM)
            arch = built_for(f"sm_{sm}")
        sm_of(arch)
        return Target({"kind": self.kind, "arch": arch})

    def flags_for(self, configs: Mapping[Key, Any]) -> list[str]:
        level = configs.get(Key.TL_PTXAS_REGISTER_USAGE_LEVEL)
        return [] if level is None else [f"--ptxas-options=--register-usage-level={int(level)}"]

    def generate(self, artifact: CompiledArtifact, alignments: Sequence[int]) -> Any:
        arch, inputs = artifact.target.arch, (artifact._func._ir, artifact._outputs, artifact._options)
        return _core.compile_for_cuda(*inputs, sm_of(arch), arch.endswith("f"), alignments, artifact._probe)

    def build(self, artifact: CompiledArtifact) -> Built:
        from tilelang._backends.cuda import nvrtc

        arch, fast_math = built_for(artifact.target.arch), artifact._options.fast_math
        return nvrtc.build(artifact._source, artifact._native.headers, arch, fast_math, artifact._flags)

    def warn(self, artifact: CompiledArtifact, built: Built) -> None:
        for found in artifact._native.warnings:
            ptxas.warn_of_speed(f"{found.message}; {found.hint}", found.place.file, found.place.line)
        ptxas.warn(built, artifact._native.register_use, artifact._is_version)

    def prepare(self, artifact: CompiledArtifact) -> None:
        """A kernel needs the driver or the simulator only once it is called."""
        _ = artifact._built

    def load(self, artifact: CompiledArtifact, built: Built, host: ModuleType) -> Any:
        load = self.load_simulated if self.is_posed or devices.simulating() else self._load_on_gpu
        return load(artifact, built, host)

    def _load_on_gpu(self, artifact: CompiledArtifact, built: Built, host: ModuleType) -> Any:
        _core.cuda_driver_version()  # Raises, saying what to do, if there is no driver.
        others = other_versions(artifact, self._load_on_gpu, host)
        return _core.Executable.on_gpu(artifact._native.plan, host, built["cubin"], built["ptx"], others).call

    def load_simulated(self, artifact: CompiledArtifact, built: Built, host: ModuleType) -> Any:
        from tilelang._backends.cuda import simulated

        launch = simulated.launcher(built["ptx"], artifact._native.kernels, built["log"])
        others = other_versions(artifact, self.load_simulated, host)
        return _core.Executable.in_simulator(artifact._native.plan, host, launch, others).call

    def resource_usage(self, artifact: CompiledArtifact) -> dict[str, Any]:
        usage = ptxas.usage(artifact._built["log"].decode(errors="replace"))
        return {
            name: SimpleNamespace(
                n_regs=usage[name].registers,
                n_spills=usage[name].spilled_bytes // 4,
                stack_bytes=usage[name].stack_bytes,
                n_max_threads=x * y * z,
            )
            for name, (x, y, z), *_ in artifact._native.kernels
            if name in usage
        }

    def export(self, name: str, artifact: CompiledArtifact, path: Path) -> Exported:
        from tilelang._backends.cuda import versions

        if _core.maps_host_memory(artifact._native.plan):
            raise ExportError(f"`{name}` has a host-mapped tensor, which an exported library cannot take")
        arch, builds = built_for(artifact.target.arch), list[tuple[Any, ...]]()
        chip = "TW_CUDA", sm_of(arch), ord(arch[-1]) * arch[-1].isalpha()
        for version in versions.for_library(artifact):
            is_fallback = bool(builds)
            built = version._build() if is_fallback else version._built
            code = built["cubin"], built["ptx"]
            builds.append((version._native.plan, *chip, "nullptr", *code, int(is_fallback)))
        return Exported(builds, drivers=_core.driver_needs(built["ptx"]))


CUDA = CudaBackend()
