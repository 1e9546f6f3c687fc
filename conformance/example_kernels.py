"""Builds every kernel that TileLang's examples compile, and checks each in the simulator.

The examples' tests run under `tilewright run`, with `example_kernels_plugin.py` watching. It builds each
kernel to a cubin, and runs the first blocks of its first call both on the CPU and in the simulator.
A kernel that needs more than sm_80 has is built for sm_90.
"""

from __future__ import annotations

import argparse
import collections
import json
import os
import pickle
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import suite

Record = dict[str, str | float]

# For the kernels that cannot agree: how the report starts, and why.
EXPLAINED = {
    "deepseek_v32/sparse_mla_bwd.py::bwd": (
        "tensor 7:",
        "the gradient of its first blocks is zero but for rounding",
    ),
    "deepseek_v32/sparse_mla_fwd_pipelined.py::sparse_mla_fwd": (
        "race: nothing orders two accesses to `sum_exp_shared",
        "one role reads its sums without waiting for the other",
    ),
    "deepseek_v32/topk_selector.py::tl_topk_impl": (
        "tensor 4:",
        "what its workspace holds depends on the order of atomics",
    ),
    "flash_decoding/example_gqa_decode_varlen_logits.py::flashattn": (
        "uninitialised: `S_shared",
        "it stores part of a tile that it never wrote",
    ),
    "gdn/example_chunk_delta_bwd.py::tilelang_chunk_gated_delta_rule_bwd_dhu": (
        "tensor 8: 1.",
        "its recurrence amplifies rounding",
    ),
    "grouped_gemm/example_grouped_gemm_fwd_ptr.py::run_tilelang_grouped_gemm_ptr": (
        "out-of-bounds:",
        "the simulator cannot follow pointers that are loaded from a tensor",
    ),
}


def collect(folder: Path, options: argparse.Namespace) -> list[Record]:
    root, listed = suite.fetch(), suite.read_list(suite.HERE / "not_passing.txt")
    skip = [pattern for pattern, reason in listed.items() if reason.startswith(suite.NOT_RUN)]
    os.environ.update(PYTEST_PLUGINS="example_kernels_plugin", EXAMPLE_KERNELS=str(folder))
    os.environ.update(EXAMPLE_VARIANTS=str(options.variants), EXAMPLE_ARCH=options.build_for)
    for name in ("outcomes", "kernels"):
        (folder / name).touch()
    suite.run_tests(root, suite.test_files(root, options.prefixes, skip), folder / "outcomes", options, skip)
    records: dict[str, Record] = collections.defaultdict(dict)
    for record in map(json.loads, (folder / "kernels").read_text().splitlines()):
        records[record["key"]].update(record)
    return list(records.values())


def seconds_to_build(python: list[str], recipe: Path) -> float | None:
    """CPU time from a call's arguments to a cubin, in a process of its own; None if it cannot be replayed."""
    directory = Path(pickle.loads(recipe.read_bytes())["file"]).parent
    command = [*python, str(suite.HERE / "replay_kernel.py"), str(recipe)]
    environment = {**os.environ, "TILELANG_DISABLE_CACHE": "1"}
    done = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    return float(done.stdout.split()[-1]) if done.returncode == 0 else None


def compare_times(folder: Path, built: list[Record], upstream: str, count: int | None) -> float:
    # One of each kernel comes before a second of any, or an example with many variants would fill the sample.
    random.Random(0).shuffle(built)
    seen: collections.Counter[object] = collections.Counter()
    ranks = {record["key"]: seen.update([record["name"]]) or seen[record["name"]] for record in built}
    pairs = []
    for record in sorted(built, key=lambda record: ranks[record["key"]]):
        recipe = folder / f"{record['key']}.recipe"
        if len(pairs) == count or not recipe.exists():
            continue
        ours = seconds_to_build([sys.executable], recipe)
        if ours and (theirs := seconds_to_build([upstream, "-E"], recipe)):
            pairs.append((ours, theirs))
            print(f"{ours:6.2f} s, upstream {theirs:6.2f} s  {record['name']}", flush=True)
    ours, theirs = map(sum, zip(*pairs, strict=True))
    print(f"{len(pairs)} kernels: {ours:.1f} s, upstream {theirs:.1f} s, {theirs / ours:.1f} times as long")
    return theirs / ours


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "prefixes", nargs="*", default=["examples"], help="run only files whose paths start so"
    )
    parser.add_argument("--upstream", help="the Python that has TileLang installed, to time it too")
    parser.add_argument("--build-for", default="sm_80", help="the chip, such as sm_90a or sm_100a")
    parser.add_argument("--all", action="store_true", help="time all kernels upstream, not a sample of 20")
    parser.add_argument("--variants", type=int, default=2, help="how many forms of one kernel to simulate")
    parser.add_argument("--timeout", type=float, default=900, help="seconds for each test")
    parser.add_argument("--keep", type=Path, help="keep the records in this folder, and go on from them")
    options = parser.parse_args(namespace=argparse.Namespace(simulate=False, arch="sm_90"))

    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        records = collect(folder, options)
        for record in records:
            start, why = EXPLAINED.get(str(record["name"]), ("", ""))
            if why and str(record.get("disagreement")).startswith(start):
                del record["disagreement"]
                record["not_comparable"] = why
            for problem in ("needs_more", "not_comparable", "failure", "disagreement"):
                if problem in record:
                    print(f"{record['name']}: {problem.replace('_', ' ')}: {record[problem]}")
        built = [record for record in records if "seconds" in record]
        agreeing = [record for record in built if record.get("agrees")]
        seconds = sum(float(record["seconds"]) for record in built)
        later = sum("needs_more" in record for record in built)
        print(f"{len(built)} of {len(records)} kernels built in {seconds:.1f} s of CPU, {later} for sm_90")
        print(
            f"the simulator and the CPU agree on {len(agreeing)}, which are forms of "
            f"{len({r['name'] for r in agreeing})} of the {len({r['name'] for r in built})} definitions"
        )
        wrong = any("failure" in record or "disagreement" in record for record in records)
        if options.upstream:
            wrong |= compare_times(folder, built, options.upstream, None if options.all else 20) < 10
    return int(wrong)


if __name__ == "__main__":
    sys.exit(main())
