"""A kernel that runs the C statements of its configuration, and a search over such configurations."""

import numpy as np

import tilelang.language as T
from tilelang.autotuner import AutoTuner, set_autotune_inputs

HEADERS = "".join(f"#include <{name}.h>\n" for name in ("fcntl", "signal", "stdio", "stdlib", "unistd"))
CRASH, HANG = "raise(SIGSEGV);", "for (;;) pause();"


def killed_once(marker):
    marker.touch()
    return f'if (unlink("{marker}") == 0) raise(SIGKILL);'


def adding(does="", amount=1):
    @T.prim_func
    def main(x: T.Tensor(8), y: T.Tensor(8)):
        with T.Kernel(1, prelude=f"{HEADERS}int misbehave() {{ {does} return 0; }}"):
            zero = T.call_extern("int32", "misbehave")
            for i in T.serial(8):
                y[i] = x[i] + amount + zero

    return main


def search(configs, ref_prog=lambda x: x + 1, **options):
    tuner = AutoTuner(adding, configs).set_compile_args(out_idx=1, target="c")
    with set_autotune_inputs(np.arange(8, dtype=np.float32)):
        return tuner.set_profile_args(warmup=0, rep=0, ref_prog=ref_prog).run(
            **{"early_stop": False, **options}
        )


def statuses(result):
    return [trial.status for trial in result.trials]
