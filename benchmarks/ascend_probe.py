"""Lowers one of upstream's Ascend examples with whichever `tilelang` this Python has, for `ascend.py`.

Usage: ascend_probe.py EXAMPLES MODULE CALL UPSTREAM_PREFIX
"""

import contextlib
import importlib
import json
import sys
import time
from pathlib import Path

import tilelang
import tilelang.ascend.language
import tilelang.engine
import tilelang.layout  # Neither compiler is timed while it imports its own modules.
from tilelang.ascend.transform import z3_scheduler

folder, module, call, prefix = sys.argv[1:]
sys.path[:0] = [folder, f"{folder}/flash_attention", f"{folder}/../.."]
# DeepGEMM's choice of tiles is a compiled module in upstream's wheel.
sys.path += map(str, Path(prefix).glob("lib/python*/site-packages/tilelang/lib"))
is_ours = hasattr(tilelang.ascend, "report_schedules")
solve, problems = z3_scheduler.z3_schedule_loop_python, []


def recorded(*args, **kwargs):
    answer = solve(*args, **kwargs)
    problems.append((args, kwargs, answer[2]))
    return answer


def deepgemm_config(*description):
    config = importlib.import_module("deepgemm.config")
    gemm = config.GemmDesc(*description)
    return config.execution_config(gemm, config.select_gemm_config(gemm))


z3_scheduler.z3_schedule_loop_python = recorded
# Some examples compile as soon as they are called, which takes Huawei's compiler.
tilelang.jit = lambda function=None, **_: function or (lambda function: function)
names = vars(importlib.import_module(module)) | {"deepgemm_config": deepgemm_config}

configs = {"tl.device_compile_flags": names["COMPILE_FLAGS"]} if is_ours and "COMPILE_FLAGS" in names else {}

with (
    contextlib.redirect_stdout(sys.stderr),
    tilelang.tvm.target.Target("ascend"),
    tilelang.transform.PassContext(config=configs),
):
    start = time.process_time()
    function = eval(call, names)
    assert tilelang.lower(function, target="ascend").kernel_source
    seconds = time.process_time() - start
loops = tilelang.ascend.report_schedules(function, None, configs) if is_ours else []
interval = max(loops, key=lambda loop: loop["num_tasks"])["minimal_II"] if loops else None
print(json.dumps({"seconds": seconds, "interval": interval, "problems": problems}, default=list))
