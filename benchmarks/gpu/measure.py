"""Checks and times our GPU kernels beside their peers. A ratio is the peer's time over ours."""

import argparse
import os
import sys
import timeit
from typing import Any

TOLERANCE = 1e-2  # Of the error's norm, relative to the result's.


def error_of(result: Any, expected: Any) -> float:
    if isinstance(expected, tuple):
        return sum(map(error_of, result, expected))
    return float((result.double() - expected).norm() / expected.double().norm())


def milliseconds(entry: Any, on_host: bool) -> float:
    from triton.testing import do_bench

    if on_host:
        return min(timeit.repeat(entry, number=500, repeat=9)) / 500 * 1e3
    return float(do_bench(entry, warmup=50, rep=200, return_mode="median"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rehearse", metavar="ARCH", help="with no GPU: only check our results, small and in the simulator"
    )
    rehearsed = parser.parse_args().rehearse
    if rehearsed:
        os.environ["TILELANG_SIMULATE"] = "1"

    import contests
    import torch

    import tilelang

    if rehearsed:
        contests.TARGET = {"kind": "cuda", "arch": rehearsed}
    elif torch.cuda.is_available():
        torch.set_default_device("cuda")
        print(torch.cuda.get_device_name())
    else:
        sys.exit("There is no GPU. `--rehearse sm_90a` checks the kernels without one.")

    rows, wrong = [], 0
    for contest in contests.contests(small=bool(rehearsed)):
        times = {}
        for name, entry in (contest.ours if rehearsed else contest.ours | contest.peers).items():
            try:
                error = error_of(entry(), contest.expected)
            except (RuntimeError, tilelang.CompileError) as refusal:
                # A peer's back end may not take a task, and a chip may be too small for a tiling.
                print(f"{contest.name}, {name}: did not run: {str(refusal).splitlines()[0]}")
                continue
            right = error < TOLERANCE
            wrong += name in contest.ours and not right
            if right:
                times[name] = 0.0 if rehearsed else milliseconds(entry, contest.on_host)
            verdict = "WRONG" if not right else "right" if rehearsed else f"{times[name]:.4g} ms"
            print(f"{contest.name}, {name}: error {error:.1e}, {verdict}", flush=True)
        best = min((name for name in contest.ours if name in times), key=times.__getitem__, default=None)
        wrong += best is None
        if best and not rehearsed:
            rate = f"{contest.operations / times[best] / 1e9:.0f}" if contest.operations else ""
            ratios = (f"{name} {times[name] / times[best]:.2f}" for name in contest.peers if name in times)
            rows.append(f"| {contest.name} | {best} | {times[best]:.4g} | {rate} | {', '.join(ratios)} |")
    if rows:
        print("\n| Task | Best tiling | ms | TFLOPS | Ratios |\n|---|---|---|---|---|", *rows, sep="\n")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
