"""Builds the compiler from this tree, runs its tests on the GPU, and times its kernels beside others'.

Results are saved in FOLDER as they come, and a later call with that folder goes on from there.
The status is 0 if every item passed, 1 if one did not, and otherwise 3 if some are left for another call.
"""

import argparse
import fnmatch
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.gpu import processes, report
from benchmarks.gpu.results import Results
from benchmarks.gpu.settings import PREPARED, ROOT, Settings, pose


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "benchmarks/gpu/run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add(
        "--seconds",
        type=float,
        help="start no item that might end later than this (570, or none in rehearsal)",
    )
    add("--only", action="append", metavar="PATTERN", help="the items to run, such as 'upstream/gqa*'")
    add("--redo", choices=["failed", "all"], help="run items again that have a result")
    add("--prepared", type=Path, default=PREPARED, help="what `make gpu-prepare` made (%(default)s)")
    add("--build", type=Path, default=ROOT / "build-gpu", help="where to build (%(default)s)")
    add("--no-build", action="store_true", help="use the compiler that is already built")
    add("--workers", type=int, default=min(16, len(os.sched_getaffinity(0))), help="processes for the tests")
    add("--sample", type=int, default=0, metavar="N", help="run only N tests of each item")
    add("--patience", type=float, help="a factor for every time limit (1, or 20 in rehearsal)")
    add("--rehearse", action="store_true", help="use the simulator for the GPU, and small sizes")
    options = parser.parse_args()
    options.seconds = options.seconds or (math.inf if options.rehearse else 570)
    options.patience = options.patience or (20 if options.rehearse else 1)
    return options


def build(folder: Path) -> None:
    """Needs a C++ compiler, CMake, Ninja and nanobind."""
    configure = ["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", f"-DPython_EXECUTABLE={sys.executable}"]
    configure += ["-DTILEWRIGHT_PYTHON=ON", "-DTILEWRIGHT_LSP=OFF", "--log-level=WARNING"]
    # Tools that pip installed are beside Python, which need not be on the PATH.
    environment = {
        **os.environ,
        "PATH": os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)]),
    }
    for command in (configure, ["cmake", "--build", folder, "--target", "_core", "--", "--quiet"]):
        if subprocess.run(command, env=environment).returncode:
            sys.exit("The build failed.")


def logged(item: Any, log: Path) -> dict[str, Any]:
    with log.open("a") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    print(f"\n==== {item.name}")
    return item.run()


def run_items(items: list[Any], results: Results, machine: str, patience: float, deadline: float) -> int:
    """Returns how many are left, because they are not prepared or their limits would pass the deadline."""
    left = 0
    for item in items:
        started, seconds = time.monotonic(), item.seconds * patience
        if started + seconds > deadline or not item.is_prepared:
            left += 1
            continue
        # If this item takes the machine down, the next call goes on after it.
        results.save(item.name, {"machine": machine, "problems": ["the command ended during this item"]})
        result = processes.alone(partial(logged, item, results.log), seconds)
        if isinstance(result, processes.Lost):
            result = {"problems": [result.why]}
        spent = round(time.monotonic() - started, 1)
        results.save(item.name, {"machine": machine, "seconds": spent, **result})
        results.report.write_text(report.render(results.items))
        print(f"{'FAILED' if result['problems'] else 'ok':6} {spent:5.1f} s  {item.name}")
    return left


def main() -> int:
    started, options = time.monotonic(), parse()
    try:
        results = Results(options.folder)
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot use the results in {options.folder}: {error}")
    if not options.no_build:
        build(options.build)
        print(f"Built in {time.monotonic() - started:.0f} s.")

    os.environ["TILELANG_SIMULATE"] = "0"
    if options.rehearse:
        pose()
    from benchmarks.gpu.items import all_items, describe_machine

    found = processes.alone(partial(describe_machine, options.rehearse), 60 * options.patience)
    if isinstance(found, processes.Lost):
        sys.exit(f"Cannot use the GPU: {found.why}")
    arch, machine = found
    if any(("simulator" in each["machine"]) != options.rehearse for each in results.items.values()):
        sys.exit(f"{options.folder} would mix a rehearsal's results with a GPU's; name another folder.")

    with tempfile.TemporaryDirectory(prefix="tilewright-gpu-") as scratch:
        os.environ.setdefault("TILELANG_CACHE_DIR", os.path.join(scratch, "kernels"))
        chosen = options.prepared.resolve(), Path(scratch), options.workers, options.sample, options.patience
        items = all_items(Settings(options.rehearse, arch, *chosen))
        for pattern in options.only or []:
            if not fnmatch.filter([item.name for item in items], pattern):
                sys.exit(f"No item matches {pattern!r}. They are: {', '.join(item.name for item in items)}")
        items = [item for item in items if any(fnmatch.fnmatch(item.name, p) for p in options.only or "*")]

        def failed(item: Any) -> bool:
            return bool(results.items.get(item.name, {}).get("problems"))

        due = [
            item
            for item in items
            if item.name not in results.items or options.redo == "all" or (options.redo and failed(item))
        ]
        left = run_items(due, results, machine, options.patience, started + options.seconds)

    results.report.write_text(text := report.render(results.items))
    failures = sum(map(failed, items))
    print(f"\n{text}\nOf {len(items)} items, {failures} failed and {left} are left for another call.")
    if unprepared := sum(not item.is_prepared for item in due):
        print(f"{options.prepared} lacks upstream's build of {unprepared} of them; run `make gpu-prepare`.")
    return 1 if failures else 3 if left else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So the item in progress is ended too.
    sys.exit(main())
