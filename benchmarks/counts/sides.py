"""Measures a case as each compiler builds it, and keeps the result until its build changes."""

import hashlib
import json
import shutil
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchmarks.counts.cases import Case, Store, write_json
from benchmarks.counts.measure import METHOD, estimate, measure
from benchmarks.counts.tracing import trace
from benchmarks.gpu import processes
from benchmarks.gpu.upstream import our_build
from benchmarks.gpu.upstream.builds import Build
from tilelang import _core

Result = dict[str, Any]
"""Has `figures`, or else a `problem`."""

SECONDS = 600


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr((METHOD, *parts)).encode()).hexdigest()[:16]


def saved(stem: Path) -> Result:
    return json.loads(path.read_text()) if (path := stem.with_suffix(".json")).exists() else {}


def _measured(store: Store, case: Case, make: Callable[[], Build], stem: Path) -> Result:
    build = make()
    stem.with_suffix(".cu").write_text(build.source)
    stem.with_suffix(".ptx").write_bytes(build.ptx)
    if len(build.launches) != case.launches:
        raise ValueError(f"it has {len(build.launches)} launches, where the call had {case.launches}")
    tensors = store.tensors(case)
    estimated = estimate(build, case.launch, tensors, case.arch)
    stem.with_suffix(".txt").write_text(f"{estimated}\n\n{estimated.timeline()}\n")
    # A change to the compiler leaves most kernels as they were.
    code = _digest(build.ptx, build.launches)
    if (earlier := saved(stem)).get("code") == code:
        figures = earlier["figures"]
    else:
        figures, listing = measure(build, case.launch, tensors, case.cooperative)
        stem.with_suffix(".sass").write_text(listing)
    return {"code": code, "figures": figures | {"nanoseconds": estimated.seconds * 1e9}}


def _result(store: Store, case: Case, make: Callable[[], Build], stem: Path) -> Result:
    if (result := saved(stem)).get("compiler") != our_version():
        stem.parent.mkdir(parents=True, exist_ok=True)
        result = processes.alone(partial(_measured, store, case, make, stem), SECONDS)
        if isinstance(result, processes.Lost):
            result = {"problem": result.why}
        write_json(stem.with_suffix(".json"), result := result | {"compiler": our_version()})
    return result


def upstream(store: Store, case: Case, out: Path) -> Result:
    """Its figures stay in the store, and its code is copied to `out` for reading."""
    built, stem = store.build_folder(case), store.folder(case.name) / "upstream"
    if (built / "error.txt").exists():
        return {"problem": (built / "error.txt").read_text()}
    if not store.upstream_has_tried(case):
        return {"problem": "not built yet"}
    # The simulator and the timing model are ours.
    result = _result(store, case, partial(Build.load, built / "upstream"), stem)
    (out / case.name).mkdir(parents=True, exist_ok=True)
    for path in stem.parent.glob("upstream.*"):
        shutil.copy(path, out / case.name)
    return result


@cache
def our_version() -> str:
    return _digest(hashlib.sha256(Path(_core.__file__).read_bytes()).digest())


def ours(store: Store, case: Case, out: Path) -> Result:
    def make() -> Build:
        warnings.simplefilter("ignore")
        traced = trace(store, case)
        has_outputs = "tilelang_out_idx" in traced.func.attrs
        return our_build.build(traced, case.arch, case.sizes, None if has_outputs else case.outputs)

    return _result(store, case, make, out / case.name / "ours")
