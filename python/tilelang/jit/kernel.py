"""`tilelang.compile`, and the kernel object that it returns."""

from __future__ import annotations

import functools
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tilelang import _backends, _core, env
from tilelang._backends import TargetLike
from tilelang._backends.base import Built, CompiledArtifact, postprocessors
from tilelang._backends.cuda.arch import built_for, sm_of
from tilelang._compat.adapter import BaseKernelAdapter
from tilelang._errors import CompileError, ToolchainError
from tilelang._lazy import lazy_property
from tilelang._runs import store
from tilelang._runtime import devices, host, posed
from tilelang._runtime.options import Flags, OutIdx, configs_of, outputs_of
from tilelang._runtime.params import KernelParam
from tilelang._traceable import CompiledKernel, is_being_traced, new_handle
from tilelang.jit import _reports
from tilelang.language import PrimFunc

if TYPE_CHECKING:
    from tilelang.simulator import Estimate

__all__ = ["JITKernel"]

_Path = str | os.PathLike[str]

_EXECUTION_BACKENDS = ("auto", "tvm_ffi", "cython", "nvrtc", "torch")

interceptors: list[Callable[[JITKernel, Sequence[Any]], Any]] = []
"""While `tilelang.debug` has put one here, it makes every call of a kernel."""


def _save(path: _Path, data: bytes) -> None:
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    with open(path, "wb") as file:
        file.write(data)


class Launch(NamedTuple):
    """One launch of a generated kernel. Sizes are along x, y and z."""

    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    """With any warps that the compiler adds."""
    shared_bytes: int
    """The dynamic shared memory of a block."""
    cluster: tuple[int, ...]


class JITKernel(CompiledKernel):
    """A compiled function. Call it with its parameters in order, except the outputs, which it returns."""

    __module__ = "tilelang"

    # Set by the autotuner.
    latency: float | None = None
    estimated_for: str | None = None
    config: dict[str, Any] | None = None
    ref_latency: float | None = None
    trials: Any = None

    def __init__(
        self,
        func: PrimFunc,
        out_idx: OutIdx = None,
        execution_backend: str | None = None,
        target: TargetLike | None = None,
        target_host: TargetLike | None = None,
        verbose: bool | None = None,
        pass_configs: Mapping[str, Any] | None = None,
        compile_flags: Flags = None,
    ) -> None:
        if execution_backend not in (None, *_EXECUTION_BACKENDS):
            raise ValueError(f"the execution backend {execution_backend!r} is not supported; leave it out")
        started = time.perf_counter()
        self._handle = new_handle(self)
        self.prim_func = func
        self.execution_backend = execution_backend or "auto"
        self.pass_configs = dict(pass_configs or {})
        self._outputs = outputs_of(func, out_idx)
        self._configs = configs_of(func, pass_configs)
        self.target = _backends.resolve(target, func._ir)
        self._names_chip = self.target.kind.name == "cuda" and bool(_backends.requested(target).arch)
        self._backend = _backends.backend_of(self.target)
        self._lower: Callable[..., CompiledArtifact] = functools.partial(
            _backends.lower,
            func,
            out_idx=out_idx,
            pass_configs=self.pass_configs,
            compile_flags=compile_flags,
        )
        self._call: Callable[..., Any]
        if self._backend.is_posed:
            self._call = posed.capturable(posed.watched(self, self._stand_in()))
        else:
            self._call = self._backend.prepare(self.artifact) or self._load_and_call
        _reports.report(self)
        if func._origins:
            chip = f" -arch={self.target.arch}" * self._backend.is_gpu
            store.save(func._origins, func.params, self._backend.kind + chip)
        if verbose or env._is_on("TILELANG_PRINT_ON_COMPILATION"):
            spent = (time.perf_counter() - started) * 1e3
            print(
                f"tilewright: compiled `{func.__name__}` for {self.target} in {spent:.0f} ms", file=sys.stderr
            )

    @lazy_property
    def artifact(self) -> CompiledArtifact:
        return self._lower(self.target)

    @lazy_property
    def _running(self) -> CompiledArtifact:
        """What a call runs, which under `tilewright run` may be the CPU's code."""
        return self.artifact

    def _stand_in(self) -> Any:
        """What runs in place of a GPU under `tilewright run`."""
        if not devices.simulating() and self._backend.kind not in postprocessors:
            if posed.lowers_for_chip:
                _ = self.artifact  # What the chip would refuse is refused here.
            try:
                on_cpu = self._lower("c")
                return self._load_on_cpu(on_cpu)
            except CompileError as refusal:
                if refusal.code != "needs-cuda":
                    raise
            except ToolchainError:
                # The host's compiler fails on CUDA C. The simulator can run a kernel's own, and what only the
                # flags bring in is never called.
                if not self.prim_func._ir.has_own_code:
                    _ = self._built
                    return self._load_on_cpu(on_cpu._again(_flags=[]))
        return self.artifact._load(self._built, posed)

    def _load_on_cpu(self, artifact: CompiledArtifact) -> Any:
        call = artifact._load(artifact._build(), posed)
        self._running = artifact
        return call

    def _load_and_call(self, *args: Any) -> Any:
        self._call = self.artifact._load(self._built)
        return self._call(*args)

    def __call__(self, *args: Any, stream: int | None = None, skip_tensor_validation: bool = False) -> Any:
        """`stream` is a CUDA stream's handle; by default, PyTorch's current one."""
        if stream is not None and stream != -1 and self._backend.is_gpu:
            with host.on_stream(stream):
                return self(*args)
        if is_being_traced():
            from tilelang.pytorch._graph import call

            return call(self._handle, args, {})
        return interceptors[0](self, args) if interceptors else self._call(*args)

    def _run(self, *args: Any) -> Any:
        """A call that PyTorch is not to trace."""
        return interceptors[0](self, args) if interceptors else self._call(*args)

    def __class_getitem__(cls, item: object) -> type[JITKernel]:
        return cls

    def __repr__(self) -> str:
        return f"<JITKernel `{self.prim_func.__name__}` for {self.target}>"

    @property
    def params(self) -> list[KernelParam]:
        """Outputs included."""
        return [KernelParam._of(param) for param in self.prim_func.params]

    @classmethod
    def from_tilelang_function(cls, tilelang_func: PrimFunc, **kwargs: Any) -> JITKernel:
        return cls(tilelang_func, **kwargs)

    @property
    def adapter(self) -> BaseKernelAdapter:
        return BaseKernelAdapter(self)

    @property
    def torch_function(self) -> Callable[..., Any]:
        return self.__call__

    @property
    def out_idx(self) -> list[int]:
        return list(self._outputs)

    @property
    def kernel_source(self) -> str:
        return self.artifact.kernel_source

    def get_kernel_source(self, kernel_only: bool = True) -> str:
        """The generated C++, CUDA or Ascend C."""
        return self.kernel_source

    @property
    def host_source(self) -> str:
        return self.get_host_source()

    def get_host_source(self) -> str:
        """No host code is generated, so this only describes the launches, as C++ comments."""
        return "".join(
            f"// launch {name}: {x}x{y}x{z} threads, {size} bytes of tiles for each block\n"
            for name, (x, y, z), size, _ in self.artifact._native.kernels
        )

    def show_source(self, which: str = "kernel") -> None:
        """Prints the "kernel" source, the "host" source, or "both"."""
        if which not in ("kernel", "host", "both"):
            raise ValueError(f'`which` must be "kernel", "host" or "both", not {which!r}')
        print(
            (self.kernel_source if which != "host" else "") + (self.host_source if which != "kernel" else "")
        )

    def print_source_code(self, which: str = "kernel", file: _Path | None = None) -> None:
        """The same as `show_source`, or with `file` of `export_sources`."""
        self.show_source(which) if file is None else self.export_sources(file)

    def export_library(self, kernel_file: _Path, targets: Sequence[TargetLike] | None = None) -> None:
        """Writes a shared library with its C header; see `tilelang.export_library`."""
        from tilelang._export import header
        from tilelang._export.library import export_library

        name = header.identifier(self.prim_func.__name__)
        export_library({name + "_kernel" * (name in header.OWN_NAMES): self}, kernel_file, targets)

    def export_sources(self, kernel_path: _Path | None = None, host_path: _Path | None = None) -> None:
        if kernel_path is None and host_path is None:
            raise ValueError("give `kernel_path`, `host_path` or both")
        for path, text in ((kernel_path, self.kernel_source), (host_path, self.host_source)):
            if path is not None:
                _save(path, text.encode())

    def get_profiler(self, tensor_supply_type: Any = None) -> Any:
        """A `tilelang.Profiler`, which checks and times this kernel on made-up tensors."""
        from tilelang.profiler import Profiler, TensorSupplyType

        return Profiler(self.params, self.out_idx, tensor_supply_type or TensorSupplyType.Auto, self.adapter)

    def run_once(self, func: Callable[..., Any] | None = None) -> Any:
        return self.get_profiler().run_once(func)

    def update_tuner_result(
        self,
        latency: float,
        config: dict[str, Any],
        ref_latency: float | None,
        estimated_for: str | None = None,
    ) -> JITKernel:
        self.latency, self.config, self.ref_latency = latency, config, ref_latency
        self.estimated_for = estimated_for
        return self

    def get_tuner_result(self) -> dict[str, Any]:
        if self.latency is None:
            raise ValueError(f"`{self.prim_func.__name__}` has not been tuned")
        result = {"latency": self.latency, "config": self.config, "ref_latency": self.ref_latency}
        return {**result, "estimated_for": self.estimated_for} if self.estimated_for else result

    def launches(self, *args: Any) -> list[Launch]:
        """What a call with these arguments would launch, in order. Nothing runs, so tensors may be anywhere.

        The arguments may be left out if no grid depends on them.
        """
        main = self.artifact
        found = _core.launches_of(
            main._native.plan, host, lambda each: main._version(each)._native.plan, *args
        )
        return [
            Launch(name, tuple(grid), tuple(block), shared_bytes, tuple(cluster))
            for name, grid, block, shared_bytes, cluster in found
        ]

    def estimate(self, *inputs: Any, gpu: Any = None) -> Estimate:
        """Estimates the time of a call on a GPU, such as "H100". It needs NVRTC but no GPU, and runs nothing.

        The inputs may be left out if their shapes are constant. The code is what this function compiles to
        for that GPU, unless its target names a chip. By default the GPU is the target's, or else the H100.
        """
        from tilelang._backends.cuda import estimates
        from tilelang.simulator._gpus import gpu_model, usual_gpu

        if self._backend.kind == "ascend":
            raise ValueError(f"only GPUs have a timing model, and `{self.prim_func.__name__}` is for an NPU")
        is_cuda = self._backend.kind == "cuda"
        has_chip = is_cuda and (self._names_chip or self._backend.is_posed or devices.current_sm())
        model = gpu_model(gpu) if gpu is not None else usual_gpu(sm_of(self.target.arch) if has_chip else 90)
        arch = built_for(f"sm_{model.sm}")
        if is_cuda and (self._names_chip or self.target.arch == arch):
            artifact = self.artifact
        else:
            artifact = self._for_other_chips.get(arch) or self._lower({"kind": "cuda", "arch": arch})
            self._for_other_chips[arch] = artifact
        return estimates.estimate(artifact, artifact._built, inputs, model)

    @lazy_property
    def _for_other_chips(self) -> dict[str, CompiledArtifact]:
        return {}

    @property
    def _built(self) -> Built:
        return self.artifact._built

    def _built_part(self, part: str, what: str) -> bytes:
        if part not in self._backend.parts:
            raise ValueError(f"only CUDA kernels have {what}, and this one is for {self.target}")
        return self._built[part]

    @property
    def cubin(self) -> bytes:
        """The machine code, as the driver loads it."""
        return self._built_part("cubin", "a cubin")

    @property
    def ptx(self) -> str:
        return self._ptx().decode(errors="replace")

    @property
    def build_log(self) -> str:
        """What NVRTC and ptxas said."""
        return self._built_part("log", "a build log").decode(errors="replace")

    def _ptx(self) -> bytes:
        return self._built_part("ptx", "PTX")

    def show_ptx(self) -> None:
        print(self.ptx)

    def export_ptx(self, path: _Path) -> None:
        _save(path, self._ptx())

    def _get_sass(self) -> str:
        from tilelang._backends.cuda import sass

        return sass.disassemble(self._built_part("cubin", "SASS"))

    def show_sass(self) -> None:
        print(self._get_sass())

    def export_sass(self, path: _Path) -> None:
        _save(path, self._get_sass().encode())

    @property
    def n_regs(self) -> int | None:
        """Registers for each thread, in the kernel that uses the most. None on the CPU."""
        return max((each.n_regs for each in self.resource_usage.values()), default=None)

    @property
    def n_spills(self) -> int | None:
        """The 32-bit words that each thread keeps in memory for want of registers. None on the CPU."""
        return max((each.n_spills for each in self.resource_usage.values()), default=None)

    @property
    def n_max_threads(self) -> int:
        """The threads of a block, in the kernel that has the most."""
        return max((int(x * y * z) for _, (x, y, z), *_ in self.artifact._native.kernels), default=0)

    @property
    def resource_usage(self) -> dict[str, Any]:
        """By the name of each CUDA kernel, its `n_regs`, `n_spills`, `stack_bytes` and `n_max_threads`."""
        return self._backend.resource_usage(self.artifact)


def compile(
    func: PrimFunc,
    out_idx: OutIdx = None,
    execution_backend: str | None = None,
    target: TargetLike | None = None,
    target_host: TargetLike | None = None,
    verbose: bool | None = None,
    pass_configs: Mapping[str, Any] | None = None,
    compile_flags: Flags = None,
) -> JITKernel:
    """Compiles a `T.prim_func`.

    `out_idx` names the parameters that each call allocates and returns. `target` is "cuda", "c" for the
    CPU, or a dict such as `{"kind": "cuda", "arch": "sm_80"}`; by default, the GPU if there is one.
    There is one way to launch, so `execution_backend` and `target_host` change nothing.
    """
    return JITKernel(
        func, out_idx, execution_backend, target, target_host, verbose, pass_configs, compile_flags
    )
