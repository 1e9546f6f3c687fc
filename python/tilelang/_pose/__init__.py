"""`tilewright run`: lets a program that was written for a GPU believe that it has one."""

from __future__ import annotations

import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence

from tilelang import env
from tilelang._pose.chips import CHIPS
from tilelang._runtime import targets


def pose_as(arch: str, simulate: bool) -> None:
    """Lasts for the rest of the process."""
    chip = CHIPS[arch]
    targets.posed_sm = chip.major * 10 + chip.minor
    if simulate:
        env.env.TILELANG_SIMULATE = "1"
    os.environ.setdefault("TRITON_INTERPRET", "1")
    if importlib.util.find_spec("torch"):
        from tilelang._pose import cuda, tensors

        cuda.install(chip)
        tensors.install()
    where = "in the simulator" if targets.simulating() else "on the CPU"
    print(f"tilewright: posing as {arch}; kernels run {where}, so timings are not a GPU's", file=sys.stderr)


def run_main(command: Sequence[str], is_module: bool) -> None:
    """Runs a script or a module as `python` would."""
    sys.argv = list(command)
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(command[0]))
    if is_module:
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(command[0], run_name="__main__")
