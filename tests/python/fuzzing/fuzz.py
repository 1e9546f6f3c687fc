"""Compares the back ends with the interpreter on random programs, and shrinks those that fail."""

import argparse
import collections
import multiprocessing
import os
import resource
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from judge import CHIPS, SCALING_CHIP, TARGETS, Verdict, cpu_levels, judge
from programs import Program
from shrink import shrink

import tilelang

CPU_SECONDS = 60
"""More than this for one program is a hang. It is not wall time, so a busy machine raises no alarm."""
IDLE_SECONDS = 1200
"""For a hang that uses no CPU."""
MOST_REFUSED, MOST_UNFIT = 0.01, 0.25
"""Past these shares of the programs, a run shows too little to pass."""
SECONDS_TO_SHRINK = 60
CACHE_MEGABYTES = 8192
WARM_UP = """import tilelang.language as T
@T.prim_func
def kernel(x: T.Tensor((1,), 'bfloat16')):
    with T.Kernel(1):
        x[0] = 1
"""
FORK = multiprocessing.get_context("fork")


def judge_apart(source, where, assemble=False):
    """In a process of its own, which may die."""

    def work():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.alarm(IDLE_SECONDS)
        try:
            verdict = judge(source, where, assemble)
        except Exception as error:
            verdict = Verdict("crash", "front end", type(error).__name__, repr(error))
        sender.send(verdict)

    receiver, sender = FORK.Pipe(duplex=False)
    process = FORK.Process(target=work)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        name = signal.Signals(-process.exitcode).name
        return Verdict("hang" if name in ("SIGXCPU", "SIGALRM") else "crash", "", name)
    finally:
        process.join()


def seeds_in(text):
    return range(*map(int, text.split(":")))


def targets_for(seed, wanted):
    """Half of the programs get the best level that this CPU has, and the rest take turns."""
    level = cpu_levels()[-1 if seed % 2 else seed // 2 % len(cpu_levels())]
    return [level if target == "cpu" else target for target in wanted]


def try_seed(seed, wanted=TARGETS, judge=judge_apart):
    """The first program of that seed that has an exact meaning, its verdict, and how many came before it."""
    for attempt in range(100):
        source = Program(f"{seed} {attempt}").source()
        verdict = judge(source, targets_for(seed, wanted), assemble=seed % 10 == 0)
        if verdict.kind != "unfit":
            return source, verdict, attempt
    raise AssertionError(f"no program of seed {seed} has an exact meaning")


def shrunk(source, verdict, where):
    if verdict.target in (*where, SCALING_CHIP):
        where = [verdict.target]
    elif verdict.target:
        where = []
    deadline = time.monotonic() + SECONDS_TO_SHRINK

    def still_fails(text):
        return time.monotonic() < deadline and judge_apart(text, where)[:3] == verdict[:3]

    source = shrink(source, still_fails)
    return source, judge_apart(source, where)


def prepare(cache):
    os.environ["TILELANG_CPU_THREADS"] = "1"
    tilelang.disable_cache()
    # NVRTC and NumPy set themselves up at their first use, and each fork then inherits that.
    for chip in CHIPS:
        judge(WARM_UP, [chip], assemble=True)
    if cache:
        os.environ.update(TILELANG_CACHE_DIR=str(cache), TILELANG_CACHE_MEGABYTES=str(CACHE_MEGABYTES))
        tilelang.enable_cache()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=seeds_in, help="FIRST:END")
    parser.add_argument("--targets", nargs="*", default=TARGETS, choices=TARGETS)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"), help="where failing programs go")
    parser.add_argument("--first", action="store_true", help="stop at the first failure")
    parser.add_argument("--whole", action="store_true", help="do not shrink")
    parser.add_argument("--cache", type=Path, help="keeps builds, so that a run after a fix is quick")
    options = parser.parse_args()
    seeds = options.seeds
    prepare(options.cache)

    counts, unfit, failures = collections.Counter(), 0, 0
    with ProcessPoolExecutor(options.jobs, FORK) as pool:
        results = pool.map(partial(try_seed, wanted=options.targets), seeds)
        for seed, (source, verdict, attempts) in zip(seeds, results, strict=True):
            counts[verdict.kind] += 1
            unfit += attempts
            failures += verdict.failed
            if verdict.failed and not options.whole:
                source, verdict = shrunk(source, verdict, targets_for(seed, options.targets))
            if verdict.kind != "right":
                options.out.mkdir(parents=True, exist_ok=True)
                (path := options.out / f"{verdict.kind}_{seed}.py").write_text(source)
                print(
                    path, verdict.target, verdict.cause, verdict.details.partition("\n")[0][:200], flush=True
                )
            if counts.total() % 500 == 0:
                print(f"up to seed {seed}: {dict(counts)}", flush=True)
            if failures and options.first:
                pool.shutdown(cancel_futures=True)
                break
    print(f"{counts.total()} programs: {dict(counts)}; {unfit} more had no exact meaning and were left out")
    total = max(counts.total(), 100)
    return failures > 0 or counts["refused"] > MOST_REFUSED * total or unfit > MOST_UNFIT * total


if __name__ == "__main__":
    sys.exit(main())
