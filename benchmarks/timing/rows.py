"""Reads a table of the times that TileOPs' benchmarks measured, and samples its rows."""

import collections
import csv
import itertools
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_COLUMNS = ["module", "test", "operator", "ms", "flops", "bytes"]

# How many rows a family gives. A benchmark that tunes does not record its tiling, so it gives few.
_QUOTAS = {
    # With a GEMM, and not tuned.
    14: "deepseek_dsa_decode gemm gqa grouped_gemm_baselines moe_gate_up",
    11: "binary_elementwise elementwise_manifest independent_elementwise unary_elementwise",
    8: "mamba",
    # With a GEMM, and tuned.
    9: "bmm",
    5: "convolution gqa_sliding_window grouped_gemm",
    # Without one, and tuned.
    2: "fp8_quant group_norm instance_norm mean_pooling mhc norm topk_selector",
    3: "pool softmax",
}
_USUAL_QUOTA = 5


class Row(NamedTuple):
    module: str
    test: str
    operator: str
    ms: float
    flops: int
    bytes: int

    @property
    def family(self) -> str:
        return self.module.rpartition(".")[2].removeprefix("bench_")

    @property
    def slug(self) -> str:
        test = self.test.removeprefix("test_").replace("_bench[", "[").rstrip("]")
        return f"{self.family}." + re.sub(r"[^\w.]+", "-", test)


def read(table: Path) -> list[Row]:
    header, *lines = [*csv.reader(table.read_text().splitlines(), delimiter="\t")] or [[]]
    if header != _COLUMNS:
        raise ValueError(f"{table} must have the columns {', '.join(_COLUMNS)}, with tabs between them")
    return [Row(*names, float(ms), int(float(flops)), int(float(size))) for *names, ms, flops, size in lines]


def _spread(rows: Sequence[Row], count: int, chance: random.Random) -> list[Row]:
    """One row from each of `count` bands of time, of the operator that has been taken least often."""
    ordered, count = sorted(rows, key=lambda row: (row.ms, row.test)), min(count, len(rows))
    bands = [ordered[len(rows) * n // count : len(rows) * (n + 1) // count] for n in range(count)]
    taken: collections.Counter[str] = collections.Counter()
    chosen = []
    for band in chance.sample(bands, count):
        chosen.append(min(chance.sample(band, len(band)), key=lambda row: taken[row.operator]))
        taken[chosen[-1].operator] += 1
    return chosen


def sample(rows: Sequence[Row], seed: int = 0) -> list[Row]:
    """The families take turns, so that a run that stops early still covers them."""
    quotas = {family: quota for quota, families in _QUOTAS.items() for family in families.split()}
    chosen = [
        _spread(
            [row for row in rows if row.family == family],
            quotas.get(family, _USUAL_QUOTA),
            random.Random(f"{seed} {family}"),
        )
        for family in sorted({row.family for row in rows})
    ]
    return [row for turn in itertools.zip_longest(*chosen) for row in turn if row]
