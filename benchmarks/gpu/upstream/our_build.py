"""Builds a traced function with Tilewright, and works out its launches from the plan."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import tilelang
from benchmarks.gpu.upstream.builds import Build, Launch, Scalar, TensorMap
from benchmarks.gpu.upstream.tracing import Traced, target_of
from tilelang import _core

_PROMOTE_TO_128_BYTES = 2  # As our runtime asks of the L2 cache for every tensor map.


def build(traced: Traced, arch: str, sizes: Mapping[str, int], outputs: Sequence[int] | None = None) -> Build:
    """`sizes` has the values of the run-time extents and scalars."""
    func, configs, flags = traced
    kernel = tilelang.compile(
        func, outputs, target=target_of(arch), pass_configs=configs, compile_flags=flags
    )
    plan = kernel.artifact._native.plan.as_data()
    symbols, names = ([each["name"].decode() for each in plan[key]] for key in ("symbols", "tensors"))

    def value(formula: Mapping[str, Any]) -> Any:
        if formula["op"] == _core.FormulaOp.Symbol:
            return sizes[symbols[formula["constant"]["integer"]]]
        return _core.evaluate_formula(formula, [*map(value, formula["args"])])

    def argument(is_tensor: bool, index: int) -> str | Scalar:
        return (
            names[index]
            if is_tensor
            else Scalar(plan["symbols"][index]["type"]["text"], sizes[symbols[index]])
        )

    def tensor_map(each: Mapping[str, Any]) -> TensorMap:
        extents = [*map(value, each["sizes"])], [*map(value, each["strides"][1:])]
        options = each["steps"], 0, each["swizzle"], _PROMOTE_TO_128_BYTES, 0
        corners = [each["lower_corner"], each["upper_corner"]] if each["lower_corner"] else None
        return TensorMap(names[each["tensor"]], each["type"], *extents, each["box"], *options, corners)

    tensors, workspaces, launches = {}, {}, []
    for each, tensor in zip(names, plan["tensors"], strict=True):
        shape = [*map(value, tensor["shape"])]
        if tensor["role"] == _core.TensorRole.Workspace:
            workspaces[each] = math.prod(shape) * -(-tensor["type"]["bits"] // 8)
        else:
            tensors[each] = {"shape": shape, "dtype": tensor["type"]["text"]}
    for launch in plan["launches"]:
        if value(launch["condition"]):
            arguments = [
                *(argument(**slot) for slot in launch["arguments"]),
                *map(tensor_map, launch["maps"]),
            ]
            shape = [*map(value, launch["grid"])], launch["threads"], launch["cluster"]
            launches.append(Launch(launch["entry"].decode(), *shape, launch["shared_bytes"], arguments))
    log = kernel._built["log"].decode(errors="replace")
    return Build(kernel.cubin, kernel.ptx.encode(), tensors, workspaces, launches, kernel.kernel_source, log)
