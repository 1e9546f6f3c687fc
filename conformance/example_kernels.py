"""Checks every kernel of TileLang's CUDA examples in the simulator, against the CPU.

`example_definitions.py` finds the kernels and their chips, `example_driver.py` runs each example as
`example_runs.txt` says, and `example_check.py` compares the first and last cluster of each launch.
Whatever does not simply agree must be in `example_exceptions.txt`, with its reason.
"""

from __future__ import annotations

import argparse
import collections
import hashlib
import json
import multiprocessing
import os
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import build_times
import suite
import torch
from example_check import Result
from example_definitions import chips_of, definitions
from example_driver import Run, drive

from tilelang import _core


def runs() -> list[Run]:
    lines = (suite.HERE / "example_runs.txt").read_text().replace("\n    ", " ").splitlines()
    listed = [Run(*map(str.strip, line.split("|"))) for line in lines if line and not line.startswith("#")]
    files = dict.fromkeys(each.file for each in definitions())
    return [run for file in files for run in [each for each in listed if each.file == file] or [Run(file)]]


def _drive_quietly(run: Run, results: Path) -> None:
    os.chdir(results.parent)
    with results.with_suffix(".log").open("w") as log, results.open("a", buffering=1) as out:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        drive(run, lambda result: print(json.dumps(result), file=out))


def results_of(run: Run, folder: Path, options: argparse.Namespace, report: Report) -> list[Result]:
    """Each run has a process of its own, forked so that PyTorch is imported once."""
    saved = (
        folder / f"{run.file.replace('/', ':')}.{hashlib.sha256(repr(run).encode()).hexdigest()[:8]}.jsonl"
    )
    if options.again or not saved.exists():
        (partial := saved.with_suffix(".partial")).write_text("")
        process = multiprocessing.get_context("fork").Process(target=_drive_quietly, args=(run, partial))
        process.start()
        process.join(options.timeout)
        code = process.exitcode
        process.kill()
        process.join()
        if code != 0:
            ending = "out of time" if code is None else f"exit status {code}"
            report.surprise(f"{run.file}: {ending}; see {partial.with_suffix('.log')}")
            return []
        partial.rename(saved)
    results = [json.loads(line) for line in saved.read_text().splitlines()]
    stopped = next((each["stopped"] for each in results if "stopped" in each), None)
    return [{"stopped": stopped, **each} for each in results]


def judge(results: list[Result], stopped: list[str]) -> tuple[bool, list[str]]:
    """Whether some run of a kernel on a chip gave the right values, and what was wrong in any."""
    if not results:
        return False, [f"not reached: {why}" for why in stopped or ["nothing calls it"]]
    problems = [problem for result in results for problem in result["problems"]]
    compared = [result for result in results if result.get("values")]
    unconfirmed = [result for result in compared if not result["on_cpu"] and result["stopped"]]
    problems += [f"its own reference did not confirm it: {result['stopped']}" for result in unconfirmed]
    if compared and all(result["unreused"] for result in compared):
        problems.append(f"stages not reused at lines {compared[0]['unreused']}")
    if not compared and not problems:
        problems.append("its blocks changed no number")
    return any(result["agrees"] and result not in unconfirmed for result in compared), problems


class Report:
    def __init__(self) -> None:
        self.exceptions = suite.read_list(suite.HERE / "example_exceptions.txt")
        self.counts = collections.defaultdict(collections.Counter)
        self.named = collections.defaultdict(dict)
        self.surprises = 0

    def add(self, label: str, group: str, results: list[Result], stopped: list[str]) -> None:
        agrees, problems = judge(results, stopped)
        listed = [each for each in self.exceptions if fnmatchcase(label, " ".join(each.split()[:2]))]
        kinds, met = set(), set()
        for problem in problems:
            if found := [each for each in listed if fnmatchcase(f"{label} {problem}", f"{each}*")]:
                met.update(found)
                self.named[self.exceptions[found[0]]][label] = None
                kinds.add(self.exceptions[found[0]].partition(":")[0])
            else:
                self.surprise(f"{label}: {problem}")
                kinds.add("unexplained")
        for pattern in set(listed) - met:
            self.surprise(f"{label} is listed, but without cause: {pattern}")
        for instruction in {name for each in results for name in each.get("emulated", [])}:
            self.named[f"waits for a native instruction: {instruction} is emulated"][label] = None

        count = self.counts[group]
        count["kernels"] += 1
        judged = "the CPU" if all(each.get("on_cpu", True) for each in results) else "their own reference"
        outcome = f"agree with {judged}" if agrees else "have no result that agrees"
        count[outcome + "".join(f" [{kind}]" for kind in sorted(kinds))] += 1
        count["have rings"] += any(each.get("rings") for each in results)
        count["run as whole grids"] += any(each.get("whole") for each in results)

    def surprise(self, text: str) -> None:
        print(text, flush=True)
        self.surprises += 1

    def show(self) -> None:
        for reason, labels in sorted(self.named.items()):
            print(reason, *labels, sep="\n    ")
        for group, count in sorted(self.counts.items()):
            print(group, *(f"{n:3} {what}" for what, n in count.most_common() if n), sep="\n    ")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "prefixes", nargs="*", default=["examples"], help="run only files whose paths start so"
    )
    parser.add_argument("--upstream", help="the Python that has TileLang installed, to time its builds too")
    parser.add_argument("--timed", type=int, default=20, help="how many builds to time")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each run")
    parser.add_argument("--keep", type=Path, help="the folder of results; by default one for this build")
    parser.add_argument("--again", action="store_true", help="do not go on from the results in it")
    options = parser.parse_args()

    build = hashlib.sha256(Path(_core.__file__).read_bytes()).hexdigest()[:12]
    folder = (options.keep or suite.HERE.parent / "build" / "example-kernels" / build).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    wanted = [each for each in definitions() if f"examples/{each.file}".startswith(tuple(options.prefixes))]

    report = Report()
    for file in dict.fromkeys(each.file for each in wanted):
        results = [
            each for run in runs() if run.file == file for each in results_of(run, folder, options, report)
        ]
        stopped = [each["stopped"] for each in results if "name" not in each]
        for definition in (each for each in wanted if each.file == file):
            for place, chip in enumerate(chips_of(definition)):
                own = [x for x in results if (x.get("name"), x.get("chip")) == (definition.name, chip)]
                group = f"{'the quarter, for' if place else 'meant for'} {chip}"
                report.add(f"{definition.name} {chip}", group, own, stopped)
    report.show()
    too_slow = options.upstream and build_times.compare(folder, options.upstream, options.timed) < 10
    return int(bool(report.surprises or too_slow))


if __name__ == "__main__":
    sys.exit(main())
