"""Runs TileLang's own examples and tests, unedited, and compares the outcomes with `not_passing.txt`."""

from __future__ import annotations

import argparse
import collections
import hashlib
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

HERE = Path(__file__).resolve().parent
REQUIREMENT = HERE.parent / "requirements" / "upstream-source.txt"
RELEASE = "tilelang-0.1.16"
SUITES = (
    "examples",
    "testing/python",
    *(f"testing/ascend/{each}" for each in ("auto_schedule", "language", "language/pto", "layout")),
)
# A reason that starts so keeps its tests from being run at all.
NOT_RUN = "not run:"
NPU = "dav-3510"
CHIPS = ("sm_90", "sm_100", "sm_120")
WANTS_CHIP = re.compile(r"capability|\bsm_?1[02]0|blackwell", re.IGNORECASE)

Outcomes = dict[str, tuple[str, str]]


def fetch() -> Path:
    """The folder of the unpacked tests. TileLang's own package stays packed, so it cannot shadow ours."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewright" / "conformance-1"
    root, archive = cache / RELEASE, cache / f"{RELEASE}.tar.gz"
    if root.is_dir():
        return root
    if not archive.exists():
        download = ["download", "--quiet", "--no-deps", "--dest", cache, "-r", REQUIREMENT]
        subprocess.run([sys.executable, "-E", "-m", "pip", *download], check=True)
    if f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}" not in REQUIREMENT.read_text():
        sys.exit(f"{archive} has the wrong hash; delete it and run again")
    wanted = tuple(f"{RELEASE}/{name}" for name in ("examples/", "testing/", "pyproject.toml"))
    with tarfile.open(archive) as tar, tempfile.TemporaryDirectory(dir=cache) as scratch:
        tar.extractall(scratch, [each for each in tar if each.name.startswith(wanted)], filter="data")
        Path(scratch, RELEASE).rename(root)
    return root


def read_list(path: Path) -> dict[str, str]:
    """The reason for each pattern. A reason starts a line, and its patterns are indented under it."""
    reasons, reason = {}, ""
    for line in path.read_text().splitlines():
        if line[:1].isspace():
            reasons[line.strip()] = reason
        elif line and not line.startswith("#"):
            reason = line
    return reasons


def matches(pattern: str, test: str) -> bool:
    return fnmatchcase(test, pattern) or fnmatchcase(test, f"{pattern}::*")


def read_log(log: Path) -> Outcomes:
    return {test: (outcome, why) for test, outcome, why in map(json.loads, log.read_text().splitlines())}


def run_files(root: Path, files: list[str], log: Path, options: argparse.Namespace, skip: list[str]) -> None:
    """One process runs the files; after a crash or a timeout, another goes on from the next test."""
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HERE)]))
    for_ascend = "/ascend/" in files[0]
    while files:
        before = read_log(log)
        command = [
            sys.executable,
            "-m",
            "tilelang._cli",
            "run",
            "--arch",
            NPU if for_ascend else options.arch,
        ]
        command += ["--simulate"] * options.simulate
        command += ["-m", "pytest", "-p", "suite_plugin", "-p", "no:cacheprovider", "--tb=line"]
        command += ["--rootdir=.", "--continue-on-collection-errors", f"--outcomes={log}"]
        command += [f"--seconds={options.timeout}", *(f"--leave-out={each}" for each in skip), *files]
        done = subprocess.run(command, cwd=root, env={**os.environ, "PYTHONPATH": paths}, capture_output=True)
        fresh = {test: outcome for test, (outcome, _) in read_log(log).items() if test not in before}
        stopped = [test for test, outcome in fresh.items() if outcome == "stopped"]
        if not stopped:
            if not fresh and done.returncode not in (0, 1, 5):
                sys.exit(f"pytest did not start:\n{(done.stdout + done.stderr).decode(errors='replace')}")
            return
        files = files[files.index(stopped[0].partition("::")[0]) :]


def test_files(root: Path, prefixes: list[str], skip: list[str]) -> list[str]:
    files = sorted(
        {str(path.relative_to(root)) for suite in SUITES for path in (root / suite).rglob("test_*.py")}
    )
    files = [file for file in files if file.startswith(tuple(prefixes))]
    return [file for file in files if not any(matches(pattern, file) for pattern in skip)]


def run_tests(root: Path, files: list[str], log: Path, options: argparse.Namespace, skip: list[str]) -> None:
    # Examples import their neighbours by bare names, which recur from folder to folder.
    folders = collections.defaultdict(list)
    for file in files:
        folders[os.path.dirname(file) if not file.startswith("testing/python") else ""].append(file)
    for group in folders.values():
        run_files(root, group, log, options, [pattern for pattern in skip if "::" in pattern])


def run_on_each_chip(
    root: Path, files: list[str], log: Path, options: argparse.Namespace, skip: list[str]
) -> None:
    """A test that asks for another chip than the last gets the next."""
    for arch in CHIPS:
        run_tests(root, files, log, argparse.Namespace(**vars(options), arch=arch), skip)
        outcomes = read_log(log)
        waiting = {
            test
            for test, (outcome, why) in outcomes.items()
            if outcome == "skipped" and WANTS_CHIP.search(why)
        }
        files = [file for file in files if any(test.partition("::")[0] == file for test in waiting)]
        if arch != CHIPS[-1]:
            kept = (json.dumps([test, *result]) for test, result in outcomes.items() if test not in waiting)
            log.write_text("".join(f"{line}\n" for line in kept))


def by_function(outcomes: Outcomes) -> Outcomes:
    """A function passes if one of its cases passes and none fails."""
    rank = {"skipped": 0, "passed": 1}
    functions: Outcomes = {}
    for test, result in sorted(outcomes.items(), key=lambda item: rank.get(item[1][0], 2)):
        functions[re.sub(r"\[.*", "", test, flags=re.DOTALL)] = result
    return functions


def surprises(functions: Outcomes, listed: dict[str, str]) -> list[str]:
    found = []
    for test, (outcome, why) in sorted(functions.items()):
        expected = any(matches(pattern, test) for pattern in listed)
        if outcome == "passed" and expected:
            found.append(f"passes, but is listed: {test}")
        elif outcome != "passed" and not expected:
            found.append(f"{outcome}, and is not listed: {test}: {why}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=SUITES, help="run only files whose paths start so")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each test")
    parser.add_argument("--simulate", action="store_true", help="run the kernels in the simulator")
    parser.add_argument("--log", type=Path, help="keep the outcomes here, and go on from those it holds")
    options = parser.parse_args()

    root, listed = fetch(), read_list(HERE / "not_passing.txt")
    skip = [pattern for pattern, reason in listed.items() if reason.startswith(NOT_RUN)]
    files = test_files(root, options.prefixes, skip)
    if not files:
        parser.error("no test file's path starts so")
    with tempfile.TemporaryDirectory() as scratch:
        log = (options.log or Path(scratch, "outcomes")).resolve()
        log.touch()
        run_on_each_chip(root, files, log, options, skip)
        functions = by_function(read_log(log))

    found = surprises(functions, listed)
    print(*found, sep="\n")
    for suite in SUITES:
        counts = collections.Counter(
            result[0]
            for test, result in functions.items()
            if suite == max(filter(test.startswith, SUITES), key=len, default=None)
        )
        print(f"{suite}: {', '.join(f'{n} {outcome}' for outcome, n in counts.most_common()) or 'not run'}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
