"""Compares the kernels of upstream's examples, and of TileOPs, with upstream's builds of them.

Everything is saved as it is done, so a run goes on where the last one stopped. The cache depends only on
upstream and the kernels, so several checkouts can share it.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import torch

from benchmarks.counts import sides
from benchmarks.counts.cases import Store
from benchmarks.counts.report import Comparison, report
from benchmarks.gpu.settings import ROOT


def _python(interpreter: list[str], module: str, *arguments: object) -> None:
    command = [*interpreter, "-m", f"benchmarks.counts.{module}", *map(str, arguments)]
    paths = os.pathsep.join([str(ROOT / "conformance"), *sys.path])
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": paths}, stdout=sys.stderr, check=True)


def _compare(store: Store, patterns: list[str], out: Path) -> str:
    comparisons, problems = [], {}
    for case in store.cases(patterns):
        if case.problem:
            problems[case.name] = case.problem
        elif "problem" in (theirs := sides.upstream(store, case, out)):
            problems[case.name] = f"upstream: {theirs['problem']}"
        elif "problem" in (ours := sides.ours(store, case, out)):
            problems[case.name] = f"OURS: {ours['problem']}"
        else:
            comparisons.append(Comparison(case.name, ours["figures"], theirs["figures"]))
            print(f"{comparisons[-1].ratio('instructions'):.2f} {case.name}", file=sys.stderr, flush=True)
    if not comparisons and not problems:
        sys.exit(f"{store.root} has no such kernel; `--upstream` fills it")
    return report(comparisons, problems)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", help="compare only kernels whose names hold one of these")
    parser.add_argument("--upstream", help="the Python that has TileLang, to fill the cache first")
    parser.add_argument(
        "--tileops", type=Path, help="a checkout of TileOPs, whose kernels are added to the cache"
    )
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "counts-cache")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "counts", help="for each kernel's code")
    options = parser.parse_args()
    if options.tileops and not options.upstream:
        parser.error("--tileops needs --upstream")
    if options.tileops and not (options.tileops / "src" / "tileops").is_dir():
        parser.error(f"{options.tileops} is no checkout of TileOPs: it has no src/tileops")

    store = Store(options.cache.resolve())
    if options.upstream:
        _python([sys.executable], "capture", store.root)
        if options.tileops:
            _python([sys.executable], "capture", store.root, options.tileops.resolve())
        _python([options.upstream, "-E"], "upstream", store.root, *options.patterns)
    torch.set_num_threads(1)
    sys.dont_write_bytecode = True
    print(_compare(store, options.patterns, options.out.resolve()), end="")


if __name__ == "__main__":
    main()
