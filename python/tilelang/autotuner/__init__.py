"""Tries each of a kernel's configurations and keeps the fastest."""

from tilelang.autotuner._executors import Executor, InProcess, Processes, Ray
from tilelang.autotuner._trials import Trial, Trials
from tilelang.autotuner.capture import get_autotune_inputs, set_autotune_inputs
from tilelang.autotuner.param import AutotuneResult
from tilelang.autotuner.tuner import AutoTuner, autotune

__all__ = ["AutoTuner", "AutotuneResult", "autotune", "get_autotune_inputs", "set_autotune_inputs"]
__all__ += ["Executor", "InProcess", "Processes", "Ray", "Trial", "Trials"]
