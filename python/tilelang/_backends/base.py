"""The two halves of the contract with a target: its `Backend`, and the artifacts that it works on."""

from __future__ import annotations

import abc
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from tilelang import _core
from tilelang._lazy import lazy_property
from tilelang._runtime import devices, forks, host, includes, posed
from tilelang._runtime.options import Flags, OutIdx, configs_of, outputs_of, split_flags
from tilelang._runtime.params import KernelParam
from tilelang.language import PrimFunc
from tilelang.transform import PassConfigKey as Key
from tilelang.tvm.target import Target

Built = Mapping[str, bytes]
Call = Callable[..., Any]
Postprocessor = Callable[[str, Any], str]

postprocessors: dict[str, Postprocessor] = {}
"""What `tilelang.engine.callback` has registered, by the kind of target."""


class Exported(NamedTuple):
    """What one artifact adds to an exported library."""

    builds: list[tuple[Any, ...]]
    """For each `tl::exported::Build`, its plan and then its other fields: bytes, numbers or C++ text."""
    definitions: str = ""
    linker_flags: Sequence[str] = ()
    drivers: tuple[int, int] = (0, 0)
    """The oldest CUDA drivers that load its cubins and its PTX."""


class Backend(abc.ABC):
    """All that Python knows of one kind of target. It has no state."""

    kind: str
    """As in `Target.kind.name`."""
    source_suffix: str
    parts: tuple[str, ...]
    """The keys of what `build` gives."""
    is_gpu = False
    can_load_elsewhere = True
    """Whether a pickled artifact can be built and loaded, as the autotuner's workers do."""

    @abc.abstractmethod
    def complete(self, requested: Target) -> Target:
        """Checks a target, and fills in what the user left open."""

    @abc.abstractmethod
    def generate(self, artifact: CompiledArtifact, alignments: Sequence[int]) -> Any:
        """Runs the compiler in `_core`, which gives the source, the launch plan and the facts."""

    @abc.abstractmethod
    def build(self, artifact: CompiledArtifact) -> Built:
        """Turns the source into machine code with the target's toolchain."""

    @abc.abstractmethod
    def load(self, artifact: CompiledArtifact, built: Built, host: ModuleType) -> Call:
        """Gives the function that checks a call's arguments and launches. `host` allocates its outputs."""

    def prepare(self, artifact: CompiledArtifact) -> Call | None:
        """What `tilelang.compile` does, to report mistakes early. None leaves `load` to the first call."""
        return artifact._load(artifact._build())

    def flags_for(self, configs: Mapping[Key, Any]) -> list[str]:
        """The toolchain's flags that stand for keys of `pass_configs`."""
        return []

    def warn(self, artifact: CompiledArtifact, built: Built) -> None:  # noqa: B027
        """Warns of what will make the built kernel slow."""

    def resource_usage(self, artifact: CompiledArtifact) -> dict[str, Any]:
        return {}

    def user_files(self, artifact: CompiledArtifact) -> list[str]:
        """Changes with the user's headers and libraries that the build reads, if there are any.

        Where the toolchain cannot list them, it is new each time.
        """
        reads = includes.may_be_the_users(artifact._source, artifact._native.headers, artifact._flags)
        return [os.urandom(16).hex()] * reads

    def export_targets(self, target: Target, requested: Mapping[str, Any]) -> list[Target]:
        """What a library is built for, if the user's target had the `requested` attributes."""
        return [target]

    def export(self, name: str, artifact: CompiledArtifact, path: Path) -> Exported:
        """It may leave an object file at `path`, whose stem is its own to use as a C++ name."""
        raise NotImplementedError

    @property
    def is_posed(self) -> bool:
        """Whether `tilewright run` stands in for the device."""
        return self.is_gpu and bool(posed.sm)

    @property
    def takes_gpu_tensors(self) -> bool:
        """A simulator takes tensors on the CPU, unless they pose as a GPU's."""
        return self.is_posed or (self.is_gpu and not devices.simulating())

    @property
    def torch_device(self) -> str:
        """Where PyTorch must put the tensors of a call."""
        return "cuda" if self.takes_gpu_tensors else "cpu"

    @property
    def can_be_probed(self) -> bool:
        """Whether `tilelang.debug` works, which needs the kernel to write its logs to host memory."""
        return self.is_posed or not self.takes_gpu_tensors


class CompiledArtifact:
    """The generated source of a function, and what is needed to build and call it."""

    def __init__(
        self,
        func: PrimFunc,
        backend: Backend,
        target: Target,
        out_idx: OutIdx,
        pass_configs: Mapping[str, Any] | None,
        compile_flags: Flags,
    ) -> None:
        self._func = func
        self._backend = backend
        self._outputs = outputs_of(func, out_idx)
        self._name = func.__name__
        self.target = target
        self.params = [KernelParam._of(param) for param in func.params]
        configs = configs_of(func, pass_configs)
        self._flags = split_flags(func._compile_flags) + split_flags(compile_flags)
        self._flags += split_flags(configs.get(Key.TL_DEVICE_COMPILE_FLAGS)) + backend.flags_for(configs)
        self._options = _core.Options()
        for key, value in configs.items():
            self._options.apply(key.value, value if isinstance(value, int) else bool(value))

        self._edit = postprocessors.get(backend.kind)
        self._is_version = False
        self._probe = None
        self._generate()

    def _generate(self, alignments: Sequence[int] = ()) -> None:
        self._native = self._backend.generate(self, alignments)
        self._source = bytes(self._native.source)
        if self._edit:
            self._source = self._edit(self._source.decode(errors="surrogateescape"), self.target).encode(
                errors="surrogateescape"
            )

    def _again(self, alignments: Sequence[int] = (), **changes: Any) -> CompiledArtifact:
        other = object.__new__(CompiledArtifact)
        derived = ("kernel_source", "_built")
        vars(other).update({name: value for name, value in vars(self).items() if name not in derived})
        vars(other).update(changes)
        other._generate(alignments)
        return other

    def _version(self, alignments: Sequence[int]) -> CompiledArtifact:
        """For tensors that start at multiples of only so many bytes, in the plan's order. 0 is no limit."""
        return self._again(alignments, _is_version=True)

    def _with_probe(self, probe: Any) -> CompiledArtifact:
        """For `tilelang.debug`."""
        return self._again(_probe=probe)

    @lazy_property
    def kernel_source(self) -> str:
        return self._source.decode(errors="replace")

    @forks.held_off()
    def _build(self) -> Built:
        return self._backend.build(self)

    @lazy_property
    def _built(self) -> Built:
        """The build that the user gets, with its warnings."""
        built = self._build()
        self._backend.warn(self, built)
        return built

    @forks.held_off()
    def _user_files(self) -> list[str]:
        return self._backend.user_files(self)

    def _load(self, built: Built, host: ModuleType = host) -> Call:
        return self._backend.load(self, built, host)

    def __getstate__(self) -> dict[str, Any]:
        """Enough to build and load it in another process, which needs none of the user's code."""
        native = SimpleNamespace(
            **{part: getattr(self._native, part) for part in ("plan", "headers", "kernels")}
        )
        options = SimpleNamespace(fast_math=self._options.fast_math)
        kept = {name: vars(self)[name] for name in ("target", "_backend", "_name", "_source", "_flags")}
        return {**kept, "_native": native, "_options": options}
