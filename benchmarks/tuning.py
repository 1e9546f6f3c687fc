"""What a search of 100 GEMM configurations spends on compiling, beside upstream TileLang, and its memory.

Usage: tuning.py UPSTREAM_PYTHON [--arch ARCH] [--configs N]

Our search runs whole, with the simulator for a GPU. Upstream's cannot without one, so it is given only the
compilations. Each has a fresh process and an empty cache, and times are processor time.
"""

import argparse
import itertools
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "examples"))

SIZES = 256, 256, 1024
SPACE = {
    "block_M": (64, 128, 256),
    "block_N": (64, 128, 256),
    "block_K": (32, 64),
    "num_stages": (0, 1, 2, 3),
    "threads": (128, 256),
}


def configurations(count):
    """Those whose sums fit in registers, in a fixed random order."""
    every = [dict(zip(SPACE, values, strict=True)) for values in itertools.product(*SPACE.values())]
    fitting = [each for each in every if each["block_M"] * each["block_N"] <= 128 * each["threads"]]
    random.Random(0).shuffle(fitting)
    return fitting[:count]


def processor_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def megabytes():
    """What this process and its workers have resident."""
    children = [
        pid for task in Path("/proc/self/task").iterdir() for pid in (task / "children").read_text().split()
    ]
    pages = sum(int(Path("/proc", pid, "statm").read_text().split()[1]) for pid in ["self", *children])
    return pages * resource.getpagesize() / 2**20


def our_search(target, configs):
    import numpy as np
    from gemm import gemm, reference

    from tilelang.autotuner import AutoTuner, set_autotune_inputs

    M, N, K = SIZES
    inputs = [np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float16) for shape in ((M, K), (K, N))]
    tuner = AutoTuner(lambda **config: gemm(*SIZES, **config), configs).set_compile_args(-1, target)
    tuner.set_profile_args(warmup=0, rep=0, ref_prog=lambda a, b: reference(a, b).astype(np.float16))
    memory = []
    with set_autotune_inputs(inputs):
        trials = tuner.run(early_stop=False, on_trial=lambda _: memory.append(megabytes())).trials
    if failed := [trial for trial in trials if trial.status != "ok"]:
        sys.exit(f"{len(failed)} configurations failed, such as {failed[0]}")
    return [trial.compile_seconds for trial in trials], memory


def their_compilations(target, configs):
    from gemm import gemm

    import tilelang

    seconds = []
    for config in configs:
        started = processor_seconds()
        try:
            tilelang.compile(gemm(*SIZES, **config), out_idx=-1, target=target)
            seconds.append(processor_seconds() - started)
        except Exception:
            seconds.append(None)
    return seconds


def measure(python, function, options):
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "TILELANG_CACHE_DIR": folder, "TILELANG_SIMULATE": "1"}
        if function is their_compilations:
            environment.pop("PYTHONPATH", None)
        answer = Path(folder, "answer.json")
        arguments = ["--arch", options.arch, "--configs", str(options.configs), "--as", function.__name__]
        done = subprocess.run(
            [python, __file__, answer, *arguments],
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        return json.loads(answer.read_text()) if done.returncode == 0 else sys.exit(done.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", metavar="UPSTREAM_PYTHON")
    parser.add_argument("--arch", default="sm_80")
    parser.add_argument("--configs", type=int, default=100)
    parser.add_argument("--as", dest="part", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part:
        result = globals()[options.part](
            {"kind": "cuda", "arch": options.arch}, configurations(options.configs)
        )
        Path(options.path).write_text(json.dumps(result))
        return

    seconds, memory = measure(sys.executable, our_search, options)
    quarter = max(len(memory) // 4, 1)
    peaks = [f"{max(memory[start : start + quarter]):.0f}" for start in range(0, len(memory), quarter)]
    print(
        f"Most megabytes resident in the search and its workers, in each quarter: {', '.join(peaks)}\n",
        flush=True,
    )
    both = [
        pair
        for pair in zip(seconds, measure(options.path, their_compilations, options), strict=True)
        if pair[1]
    ]
    ours, theirs = map(sum, zip(*both, strict=True))
    print("| Seconds of compiling | Tilewright | Upstream | Times less |\n|---|---|---|---|")
    print(f"| {len(both)} GEMMs for {options.arch} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f} |")
    if len(both) < len(seconds):
        print(f"Upstream could not compile {len(seconds) - len(both)} more, which are left out for both.")


if __name__ == "__main__":
    main()
