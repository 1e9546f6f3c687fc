"""What the tests of Hopper and Blackwell share."""

import runpy
from pathlib import Path

import numpy as np

import tilelang

EXAMPLES = Path(__file__).parents[3] / "examples"
SM_80, SM_90, SM_100 = ({"kind": "cuda", "arch": arch} for arch in ("sm_80", "sm_90a", "sm_100a"))


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def small_numbers(dtype, *shapes):
    """Their products add up exactly in any order and any type."""
    rng = np.random.default_rng(0)
    return [rng.integers(-2, 3, shape).astype(dtype) for shape in shapes]


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def source_of(func, target, **options):
    return tilelang.compile(func, target=target, **options).get_kernel_source()
