"""`tilewright run`: lets a program that was written for a GPU or an NPU believe that it has one."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import json
import os
import re
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tilelang import env
from tilelang._backends.cuda.chips import CHIPS
from tilelang._pose.imports import after_importing
from tilelang._runtime import devices, posed

NPU = "dav-3510"
ARCHS = [*CHIPS, NPU]

# The module here that adapts each library, once the program imports it.
_ADAPTERS = {"torch": "cuda", "torch._dynamo": "dynamo", "triton": "triton_driver"}


def _adapt(module: str, *chip: object) -> None:
    importlib.import_module(f"{__name__}.{module}").install(*chip)


def arch_for(command: Sequence[str]) -> str:
    """The NPU if the Python files on a command line are written for it and never name CUDA; else a GPU."""
    paths = [Path(word.partition("::")[0]) for word in command]
    text = b"".join(path.read_bytes() for path in paths if path.suffix == ".py" and path.is_file())
    names_npu = re.search(rb"""tilelang\.ascend|torch_npu|["']npu["':]|\.npu\b""", text)
    return NPU if names_npu and not re.search(rb"""["']cuda["':]|\.cuda\b""", text) else "sm_90"


def pose_as(arch: str, simulate: bool, lower: bool = False) -> None:
    """Lasts for the rest of the process. With `lower`, what the chip would refuse does not run on the CPU."""
    if arch == NPU:
        posed.npu = True
        env.env.TILELANG_SIMULATE = "1"
        after_importing("torch", functools.partial(_adapt, "npu"))
        return
    chip = CHIPS[arch]
    posed.sm = chip.major * 10 + chip.minor
    posed.lowers_for_chip = lower
    if simulate:
        env.env.TILELANG_SIMULATE = "1"
    os.environ.setdefault("TRITON_INTERPRET", "1")
    for library, module in _ADAPTERS.items():
        after_importing(library, functools.partial(_adapt, module, chip))


def start(**settings: Any) -> None:
    """Calls `pose_as` here, and in each Python that this one starts, through `startup/sitecustomize.py`."""
    pose_as(**settings)
    startup = os.path.join(os.path.dirname(__file__), "startup")
    paths = [each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each not in ("", startup)]
    os.environ["PYTHONPATH"] = os.pathsep.join([startup, *paths])
    os.environ["TILEWRIGHT_POSE"] = json.dumps({"prefix": sys.prefix, **settings})

    # PyTorch poses in the thread that imports it, and in those that start later.
    if importlib.util.find_spec("torch"):
        importlib.import_module("torch")
    where = "in the simulator" if devices.simulating() else "on the CPU"
    device = "an NPU" if posed.npu else "a GPU"
    notice = f"posing as {settings['arch']}; kernels run {where}, so timings are not {device}'s"
    print(f"tilewright: {notice}", file=sys.stderr)


def run_main(command: Sequence[str], is_module: bool) -> None:
    """Runs a script or a module as `python` would."""
    sys.argv = list(command)
    sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(command[0]))
    if is_module:
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(command[0], run_name="__main__")
