"""The two forms in which a worker gets a kernel to build, load and estimate."""

from __future__ import annotations

import contextvars
import dataclasses
from collections.abc import Callable
from typing import Any

from tilelang._backends.base import Built, Call, CompiledArtifact
from tilelang._backends.cuda import CUDA, ptxas
from tilelang._runtime import host


def quietly(function: Callable[..., Any], *args: Any) -> Any:
    """The winner is compiled once more for the user, and warns then."""
    context = contextvars.copy_context()
    context.run(ptxas.is_quiet.set, True)
    return context.run(function, *args)


@dataclasses.dataclass
class Generated:
    """Generated code, which can be sent to another process."""

    artifact: CompiledArtifact
    needs_simulator: bool
    """It is for a GPU, there is none, and the program has asked for nothing in its place."""

    def build(self) -> Built:
        return self.artifact._build()

    def load(self, built: Built) -> Call:
        return (
            CUDA.load_simulated(self.artifact, built, host)
            if self.needs_simulator
            else self.artifact._load(built)
        )

    def code(self, built: Built) -> tuple[CompiledArtifact, Built]:
        return self.artifact, built


@dataclasses.dataclass
class WholeKernel:
    """A kernel as the user gets it, which never leaves this process."""

    compile: Callable[[], Any]
    needs_simulator: bool

    def build(self) -> Any:
        return quietly(self.compile)

    def load(self, kernel: Any) -> Any:
        return CUDA.load_simulated(*self.code(kernel), host) if self.needs_simulator else kernel

    def code(self, kernel: Any) -> tuple[CompiledArtifact, Built]:
        """Under `tilewright run`, this is the first time that it is built for the GPU."""
        return kernel.artifact, quietly(lambda: kernel._built)


Program = Generated | WholeKernel
"""What `build` gives goes to `load` and `code`, perhaps on another machine."""
