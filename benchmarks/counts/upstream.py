"""Builds the saved cases with upstream, in upstream's environment. What has been tried is not tried again."""

import argparse
import sys
from functools import partial
from pathlib import Path

from benchmarks.counts.cases import Case, Store
from benchmarks.counts.tracing import trace
from benchmarks.gpu import processes
from benchmarks.gpu.upstream import their_build

SECONDS = 600


def _build(store: Store, case: Case) -> None:
    traced, tensors, sizes = trace(store, case), store.tensors(case), dict(case.sizes)
    # Upstream renames a run-time extent that the kernel assigns to another name.
    for buffer in (each for each in traced.func.buffer_map.values() if each.name in tensors):
        extents = zip(buffer.shape, tensors[buffer.name].shape, strict=False)
        sizes = {extent.name: size for extent, size in extents if hasattr(extent, "name")} | sizes
    their_build.build(traced, case.arch, case.arch, sizes).save(store.build_folder(case) / "upstream")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("patterns", nargs="*")
    options = parser.parse_args()
    sys.dont_write_bytecode = True
    store = Store(options.cache)
    for case in store.cases(options.patterns):
        if case.problem or store.upstream_has_tried(case):
            continue
        store.build_folder(case).mkdir(parents=True, exist_ok=True)
        if lost := processes.alone(partial(_build, store, case), SECONDS):
            (store.build_folder(case) / "error.txt").write_text(lost.why)
        print("upstream", "failed on" if lost else "built", case.name, flush=True)


if __name__ == "__main__":
    main()
