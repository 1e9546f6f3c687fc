"""Builds a traced function with upstream, in upstream's environment, as its own `compile` would."""

import hashlib
import math
import pickle
import shlex
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import tilelang
from benchmarks.gpu.upstream.builds import Build, Launch, Scalar, TensorMap
from benchmarks.gpu.upstream.tracing import Traced, target_of

tirx = tilelang.tvm.tirx
_SHARED_BYTES = "tirx.use_dyn_shared_memory"


def _number(expression: Any, sizes: dict[str, int]) -> int:
    if isinstance(expression, tirx.Var):
        return sizes[expression.name]
    given = tirx.stmt_functor.substitute(
        expression,
        {var: tirx.IntImm(var.dtype, sizes[var.name]) for var in tirx.analysis.undefined_vars(expression)},
    )
    return int(tilelang.tvm.arith.Analyzer().simplify(given))


def _tensor_map(maker: str, tensor: str, data_type: int, rank: int, numbers: list[int]) -> TensorMap:
    # The strides start with that of the first axis, which the driver does not take.
    sizes, strides, rest = numbers[:rank], numbers[rank + 1 : 2 * rank], numbers[2 * rank : -4]
    if maker.endswith("tiled"):
        return TensorMap(tensor, data_type, sizes, strides, rest[:rank], rest[rank:], *numbers[-4:])
    *corners, pixels, channels = rest[rank:]
    lower, upper = corners[: rank - 2], corners[rank - 2 :]
    return TensorMap(
        tensor, data_type, sizes, strides, [channels, pixels], rest[:rank], *numbers[-4:], [lower, upper]
    )


def _read_host_code(lowered: Any, sizes: dict[str, int]) -> tuple[dict[str, int], list[Launch]]:
    """The workspaces and the launches, from the calls that upstream's own launcher would make."""
    kernels = {symbol.name_hint: kernel for symbol, kernel in lowered.device_mod.functions.items()}
    (host,) = lowered.host_mod.functions.values()
    nodes: list[Any] = []
    tirx.stmt_functor.post_order_visit(host.body, nodes.append)
    number = partial(_number, sizes=sizes)
    workspaces, launches = {}, []
    # A tensor's address may have the name of a view of it. The declarations of the parameters tell.
    meanings: dict[str, str | TensorMap] = {}
    for node in nodes:
        if isinstance(node, tirx.AllocBuffer):
            bits = math.prod(map(number, node.buffer.shape)) * tilelang.tvm.DataType(node.buffer.dtype).bits
            workspaces[node.buffer.data.name] = bits // 8
        if isinstance(node, tirx.DeclBuffer):
            meanings.setdefault(node.buffer.data.name, node.buffer.name)
    meanings |= {name: name for name in workspaces}

    for node in nodes:
        if not (isinstance(node, tirx.Call) and getattr(node.op, "name", "").endswith("call_packed")):
            continue
        callee, *args = node.args
        if callee.value.startswith("__tvm_tensormap_create"):
            handle, data_type, rank, tensor, *rest = args
            numbers = int(data_type), int(rank), [*map(number, rest)]
            meanings[handle.name] = _tensor_map(callee.value, meanings[tensor.name], *numbers)
        elif (kernel := kernels.get(callee.value)) is not None:
            args, extents = args[: len(kernel.params)], args[len(kernel.params) :]
            tags = map(str, kernel.attrs["tirx.kernel_launch_params"])
            config = dict(zip(tags, map(number, extents), strict=True))
            grid, block, cluster = (
                [config.pop(f"{tag}{axis}", 1) for axis in "xyz"]
                for tag in ("blockIdx.", "threadIdx.", "tir.cluster_dim_")
            )
            arguments = [
                meanings[arg.name] if param.dtype == "handle" else Scalar(str(param.dtype), number(arg))
                for param, arg in zip(kernel.params, args, strict=True)
            ]
            launches.append(
                Launch(callee.value, grid, block, cluster, config.pop(_SHARED_BYTES, 0), arguments)
            )
            if config:
                raise NotImplementedError(f"`{callee.value}` is launched with {config}")
        elif callee.value != "__tvm_set_device":
            raise NotImplementedError(f"the host code calls `{callee.value}`")
    return workspaces, launches


def _assemble(
    source: str, arch: str, chip: str, configs: dict[str, Any], flags: list[str]
) -> tuple[bytes, bytes, str]:
    """The cubin, the PTX and the log. A driver older than nvcc loads its cubins, but not its PTX."""
    env = tilelang.env
    words = [word for flag in flags for word in shlex.split(flag)]
    words += ["--use_fast_math"] * bool(configs.get("tl.enable_fast_math"))
    if (level := configs.get("tl.ptxas_register_usage_level")) is not None:
        words.append(f"--ptxas-options=--register-usage-level={int(level)}")
    words += [
        "-std=c++20",
        "-O3",
        "-lineinfo",
        "-Xptxas=-v",
        "-w",
        f"-I{env.TILELANG_TEMPLATE_PATH}",
        f"-I{env.CUTLASS_INCLUDE_DIR}",
    ]
    code = chip if arch == chip else chip.rstrip("a")
    words.append(f"-gencode=arch={arch.replace('sm', 'compute')},code={code}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(source)
        nvcc = Path(env.CUDA_HOME, "bin", "nvcc")
        command = [nvcc, *words, "--keep", "-cubin", "kernel.cu", "-o", "built"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"nvcc failed: {done.stderr}")
        return Path(folder, "built").read_bytes(), Path(folder, "kernel.ptx").read_bytes(), done.stderr


def _assemble_once(cache: Path, *request: Any) -> tuple[bytes, bytes, str]:
    path = cache / hashlib.sha256(repr((tilelang.__version__, *request)).encode()).hexdigest()[:32]
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".partial").write_bytes(pickle.dumps(_assemble(*request)))
        path.with_suffix(".partial").rename(path)
    return pickle.loads(path.read_bytes())


def build(traced: Traced, arch: str, chip: str, sizes: dict[str, int], cache: Path | None = None) -> Build:
    """Code for `arch`, assembled for `chip`. `sizes` has the values of the run-time extents and scalars.

    The folder `cache` keeps what nvcc made of each source.
    """
    func, configs, flags = traced
    configs = configs | dict(func.attrs.get("tilelang_pass_configs", {}))
    flags = flags + [
        *map(
            str, [*func.attrs.get("tilelang_compile_flags", []), *configs.get("tl.device_compile_flags", [])]
        )
    ]
    with target_of(arch) as target, tilelang.transform.PassContext(opt_level=3, config=configs):
        lowered = tilelang.lower(func, target=target)
    tensors = {
        buffer.name: {
            "shape": [_number(extent, sizes) for extent in buffer.shape],
            "dtype": str(buffer.dtype),
        }
        for buffer in (func.buffer_map[param] for param in func.params if param in func.buffer_map)
    }
    launching = _read_host_code(lowered, sizes)
    assemble = partial(_assemble_once, cache) if cache else _assemble
    cubin, ptx, log = assemble(lowered.kernel_source, arch, chip, configs, flags)
    return Build(cubin, ptx, tensors, *launching, lowered.kernel_source, log)
