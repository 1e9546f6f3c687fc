"""Tries each of a kernel's configurations and keeps the fastest."""

from tilelang.autotuner._decorator import autotune
from tilelang.autotuner._tuner import AutoTuner, AutotuneResult, set_autotune_inputs

__all__ = ["AutoTuner", "AutotuneResult", "autotune", "set_autotune_inputs"]
