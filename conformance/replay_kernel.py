"""Prints the CPU seconds that one recorded call of a `@tilelang.jit` function takes to become an sm_80 cubin.

It runs under either implementation.
"""

import os
import pickle
import runpy
import sys
from pathlib import Path

import torch

import tilelang
import tilelang.language as T


def restored(argument):
    kind, value = argument
    if kind == "tensor":
        return torch.empty_strided(value[0], value[1], dtype=value[2])
    return T.dtype(value) if kind == "dtype" else value


def cpu_seconds():
    return sum(os.times()[:4])


recipe = pickle.loads(Path(sys.argv[1]).read_bytes())
sys.path[0] = os.path.dirname(recipe["file"])
function = runpy.run_path(recipe["file"])[recipe["name"]]
while not hasattr(function, "get_tir"):
    function = getattr(function, "jit_impl", None) or function.__wrapped__
args, kwargs = map(restored, recipe["args"]), {k: restored(v) for k, v in recipe["kwargs"].items()}
target = tilelang.tvm.target.Target({"kind": "cuda", "arch": "sm_80"})

start = cpu_seconds()
with target, tilelang.tvm.transform.PassContext(config=function.pass_configs or {}):
    tilelang.lower(function.get_tir(*args, **kwargs), target=target, enable_device_compile=True)
print(cpu_seconds() - start)
