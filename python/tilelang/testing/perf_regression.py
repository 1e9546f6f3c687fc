"""Runs a script's benchmarks and prints their times."""

from __future__ import annotations

import fnmatch
import json
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

__all__ = ["process_func", "regression"]

_results: list[dict[str, Any]] = []


def process_func(func: Callable[..., float], name: str | None = None, /, **kwargs: Any) -> None:
    """Records the time that `func(**kwargs)` returns, under `name` or else the name of its module."""
    name = (name or func.__module__).removeprefix("regression_")
    if (latency := float(func(**kwargs))) > 0:
        _results.append({"name": name, "latency": latency})
    else:
        warnings.warn(f"{name} gave the time {latency}, which is left out", RuntimeWarning, stacklevel=2)


def _is_wanted(name: str) -> bool:
    only = os.environ.get("TL_PERF_REGRESSION_ONLY", "").strip().lower()
    patterns = json.loads(only) if only.startswith("[") else only.split(",")
    return any(fnmatch.fnmatch(name.lower(), f"*{pattern.strip()}*") for pattern in patterns or [""])


def regression(prefixes: Sequence[str] = ("regression_",), verbose: bool = True) -> None:
    """Calls the calling module's functions whose names start so, and prints what they recorded."""
    _results.clear()
    for name, function in sorted(sys._getframe(1).f_globals.items()):
        if not callable(function) or not name.startswith(tuple(prefixes)) or not _is_wanted(name):
            continue
        if verbose:
            print(f"running {name}", flush=True)
        first = len(_results)
        function()
        for result in _results[first:]:
            result["case"] = name.removeprefix("regression_")
    if os.environ.get("TL_PERF_REGRESSION_FORMAT", "").lower() == "json":
        print(f"__TILELANG_PERF_RESULTS_JSON__={json.dumps(_results)}")
    else:
        print(*(f"{result['name']}: {result['latency']}" for result in _results), sep="\n")
