"""Builds the saved cases with upstream, in upstream's environment. What has been tried is not tried again."""

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.counts.cases import Case, Store
from benchmarks.counts.tracing import trace
from benchmarks.gpu import processes
from benchmarks.gpu.upstream import their_build

SECONDS = 600


def _sizes(func: Any, case: Case, tensors: dict[str, Any]) -> dict[str, int]:
    """Upstream renames a run-time extent or a scalar that the kernel assigns to another name."""
    extents = {
        extent.name: size
        for buffer in func.buffer_map.values()
        if buffer.name in tensors
        for extent, size in zip(buffer.shape, tensors[buffer.name].shape, strict=False)
        if hasattr(extent, "name")
    }
    scalars = [param.name for param in func.params if param not in func.buffer_map]
    renamed = [name for name in scalars if name not in case.sizes]
    unclaimed = [value for name, value in case.sizes.items() if name not in (*extents, *scalars)]
    matched = dict(zip(renamed, unclaimed, strict=True)) if len(renamed) == len(unclaimed) else {}
    return extents | matched | case.sizes


def _build(store: Store, case: Case) -> None:
    traced = trace(store, case)
    built = their_build.build(traced, case.arch, case.arch, _sizes(traced.func, case, store.tensors(case)))
    built.save(store.build_folder(case) / "upstream")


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
