"""Runs GPU code without a GPU, finds races, stray accesses and deadlocks in it, and estimates its time.

Set `TILELANG_SIMULATE=1` to run kernels compiled for CUDA here, or give `run_ptx` anyone's PTX.
"""

from tilelang.simulator._counters import Counters, Counts, count
from tilelang.simulator._estimate import Estimate, estimate_ptx
from tilelang.simulator._fault import Fault, MalformedPtx
from tilelang.simulator._gpus import gpu_model
from tilelang.simulator._ignore import ignore_races
from tilelang.simulator._module import run_ptx
from tilelang.simulator._tensor_map import tensor_map

__all__ = [
    "Counters",
    "Counts",
    "Estimate",
    "Fault",
    "MalformedPtx",
    "count",
    "estimate_ptx",
    "gpu_model",
    "ignore_races",
    "run_ptx",
    "tensor_map",
]
