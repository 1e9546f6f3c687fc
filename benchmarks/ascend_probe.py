"""Lowers one of upstream's Ascend examples with whichever `tilelang` this Python has, for `ascend.py`.

Usage: ascend_probe.py EXAMPLES MODULE CALL
"""

import contextlib
import importlib
import json
import sys
import time

import tilelang
import tilelang.ascend.language
from tilelang.ascend.transform import z3_scheduler

folder, module, call = sys.argv[1:]
sys.path[:0] = [folder, f"{folder}/flash_attention"]
is_ours = hasattr(tilelang.ascend, "report_schedules")
solve, problems = z3_scheduler.z3_schedule_loop_python, []


def recorded(*args, **kwargs):
    answer = solve(*args, **kwargs)
    problems.append((args, kwargs, answer[2]))
    return answer


z3_scheduler.z3_schedule_loop_python = recorded
# Some examples compile as soon as they are called, which takes Huawei's compiler.
tilelang.jit = lambda function=None, **_: function or (lambda function: function)
names = vars(importlib.import_module(module))

with contextlib.redirect_stdout(sys.stderr), tilelang.tvm.target.Target("ascend"):
    start = time.process_time()
    function = eval(call, names)
    assert tilelang.lower(function, target="ascend").kernel_source
    seconds = time.process_time() - start
interval = tilelang.ascend.report_schedules(function, None)[0]["minimal_II"] if is_ours else problems[0][2]
print(json.dumps({"seconds": seconds, "interval": interval, "problems": problems}, default=list))
