"""Times the builds of a seeded sample of the examples' kernels, beside upstream's."""

from __future__ import annotations

import contextlib
import inspect
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

import suite
import torch

import tilelang
from tilelang.jit import JITImpl


def _portable(value: Any) -> tuple[str, Any]:
    if isinstance(value, torch.Tensor):
        return "tensor", (tuple(value.shape), value.stride(), value.dtype)
    return ("dtype", str(value)) if isinstance(value, tilelang.DataType) else ("plain", value)


def note_recipes() -> None:
    """From now on, saves in the current folder how each `@tilelang.jit` function is called."""

    def noting(method: Any) -> Any:
        def call(self: JITImpl, /, *args: Any, **kwargs: Any) -> Any:
            file, name = inspect.getfile(self.__wrapped__), self.__wrapped__.__qualname__
            recipe = {"file": file, "name": name, "args": [*map(_portable, args)]}
            recipe["kwargs"] = {key: _portable(each) for key, each in kwargs.items()}
            stem = file.rpartition("/examples/")[2].replace("/", ":")
            with contextlib.suppress(TypeError, AttributeError, pickle.PicklingError):
                Path(f"{stem}::{name}.recipe").write_bytes(pickle.dumps(recipe))
            return method(self, *args, **kwargs)

        return call

    JITImpl.__call__, JITImpl.compile = noting(JITImpl.__call__), noting(JITImpl.compile)


def seconds_to_build(python: list[str], recipe: Path) -> float | None:
    """CPU time from a call's arguments to a cubin, in a process of its own; None if it cannot be replayed."""
    directory = Path(pickle.loads(recipe.read_bytes())["file"]).parent
    command = [*python, str(suite.HERE / "replay_kernel.py"), str(recipe)]
    environment = {**os.environ, "TILELANG_DISABLE_CACHE": "1"}
    done = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    return float(done.stdout.split()[-1]) if done.returncode == 0 else None


def compare(folder: Path, upstream: str, count: int) -> float:
    """How many times as long upstream takes."""
    recipes = sorted(folder.glob("*.recipe"))
    random.Random(0).shuffle(recipes)
    pairs = []
    for recipe in recipes:
        if len(pairs) == count:
            break
        ours = seconds_to_build([sys.executable], recipe)
        if ours and (theirs := seconds_to_build([upstream, "-E"], recipe)):
            pairs.append((ours, theirs))
            print(f"{ours:6.2f} s, upstream {theirs:6.2f} s  {recipe.stem}", flush=True)
    ours, theirs = map(sum, zip(*pairs, strict=True))
    print(f"{len(pairs)} kernels: {ours:.1f} s, upstream {theirs:.1f} s, {theirs / ours:.1f} times as long")
    return theirs / ours
