"""Runs GPU code without a GPU, and finds races, stray accesses and deadlocks in it.

Set `TILELANG_SIMULATE=1` to run kernels compiled for CUDA here, or give `run_ptx` anyone's PTX.
"""

from tilelang.simulator._counters import Counters, Counts, count
from tilelang.simulator._fault import Fault, MalformedPtx
from tilelang.simulator._ignore import ignore_races
from tilelang.simulator._module import run_ptx
from tilelang.simulator._tensor_map import tensor_map

__all__ = ["Counters", "Counts", "Fault", "MalformedPtx", "count", "ignore_races", "run_ptx", "tensor_map"]
