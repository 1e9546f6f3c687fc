"""Traces a saved case with whichever compiler `tilelang` is. It changes its process for good."""

from benchmarks.counts import recipes
from benchmarks.counts.cases import Case, Store
from benchmarks.gpu.upstream.tracing import Traced, answer_for, target_of


def trace(store: Store, case: Case) -> Traced:
    answer_for(case.arch, case.multiprocessors)
    with target_of(case.arch):
        func = recipes.loads((store.folder(case.name) / "recipe.pickle").read_bytes()).trace()
    return Traced(func, case.pass_configs, case.compile_flags)
