"""Builds upstream's cubins for a chip, and copies the examples that ours are compiled from.

It runs in upstream's environment and needs no GPU. Kernels that the folder has already are kept.
"""

import argparse
import math
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import tilelang
from benchmarks.gpu import processes
from benchmarks.gpu.settings import PORTABLE, PREPARED, ROOT
from benchmarks.gpu.upstream.builds import Build, Launch, Scalar, TensorMap
from benchmarks.gpu.upstream.kernel_list import KERNELS, SIZES
from benchmarks.gpu.upstream.tracing import target_of, trace

tirx = tilelang.tvm.tirx
_SHARED_BYTES = "tirx.use_dyn_shared_memory"


def _number(expression: Any, sizes: dict[str, int]) -> int:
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
                [config.pop(f"{index}.{axis}", 1) for axis in "xyz"]
                for index in ("blockIdx", "threadIdx", "clusterDim")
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


def _assemble(source: str, arch: str, chip: str, configs: dict[str, Any], flags: list[str]) -> list[bytes]:
    """The cubin and the PTX. A driver that is older than nvcc loads its cubins, but not its PTX."""
    env = tilelang.env
    words = [word for flag in flags for word in shlex.split(flag)]
    words += ["--use_fast_math"] * bool(configs.get("tl.enable_fast_math"))
    if (level := configs.get("tl.ptxas_register_usage_level")) is not None:
        words.append(f"--ptxas-options=--register-usage-level={int(level)}")
    words += ["-std=c++20", "-O3", "-w", f"-I{env.TILELANG_TEMPLATE_PATH}", f"-I{env.CUTLASS_INCLUDE_DIR}"]
    code = chip if arch == chip else chip.rstrip("a")
    words.append(f"-gencode=arch={arch.replace('sm', 'compute')},code={code}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(source)
        nvcc = Path(env.CUDA_HOME, "bin", "nvcc")
        subprocess.run([nvcc, *words, "--keep", "-cubin", "kernel.cu", "-o", "built"], cwd=folder, check=True)
        return [Path(folder, name).read_bytes() for name in ("built", "kernel.ptx")]


def build(name: str, chip: str, folder: Path) -> None:
    func, configs, flags = trace(name, folder / "examples")
    configs |= dict(func.attrs.get("tilelang_pass_configs", {}))
    flags += map(
        str, [*func.attrs.get("tilelang_compile_flags", []), *configs.get("tl.device_compile_flags", [])]
    )
    with target_of(name) as target, tilelang.transform.PassContext(opt_level=3, config=configs):
        lowered = tilelang.lower(func, target=target)
    sizes = SIZES.get(name, {})
    tensors = {
        buffer.name: {
            "shape": [_number(extent, sizes) for extent in buffer.shape],
            "dtype": str(buffer.dtype),
        }
        for buffer in (func.buffer_map[param] for param in func.params if param in func.buffer_map)
    }
    launching = _read_host_code(lowered, sizes)
    code = _assemble(lowered.kernel_source, KERNELS[name][0], chip, configs, flags)
    Build(*code, tensors, *launching).save(folder / chip / name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="KERNEL")
    parser.add_argument("--chip", default="sm_90a")
    parser.add_argument("--folder", type=Path, default=PREPARED)
    options = parser.parse_args()
    runnable = [name for name, (arch, *_) in KERNELS.items() if arch in (options.chip, PORTABLE)]
    if unknown := set(options.names) - set(runnable):
        parser.error(f"{options.chip} runs no kernel named {', '.join(sorted(unknown))}")

    sys.dont_write_bytecode = True
    folder, names = options.folder.resolve(), options.names or runnable
    (folder / options.chip).mkdir(parents=True, exist_ok=True)
    examples = runpy.run_path(str(ROOT / "conformance" / "suite.py"))["fetch"]() / "examples"
    for top in {KERNELS[name][1].split("/")[0] for name in names}:
        for path in (examples / top).rglob("*.py"):
            os.makedirs((copy := folder / "examples" / path.relative_to(examples)).parent, exist_ok=True)
            shutil.copyfile(path, copy)

    failed = 0
    for name in names:
        if not (folder / options.chip / f"{name}.json").exists():
            result = processes.alone(partial(build, name, options.chip, folder), 600)
            failed += isinstance(result, processes.Lost)
            print(name, f"FAILED: {result.why}" if result else "built", flush=True)
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    print(f"{folder} has {len(names) - failed} of {len(names)} kernels in {size / 2**20:.1f} MiB.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
