"""Fits the H200's constants to measured times, and gives the model's error on operators it was not fitted to.

The constants that it prints belong in src/sim/timing/gpu.h.
"""

import argparse
import random
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.timing import launches
from tilelang.simulator import _estimate, gpu_model
from tilelang.simulator._module import Launch, Module

START = {
    # A constant: where a fit starts, and the factor by which it may well be wrong.
    "launch_microseconds": (1.0, 1.5),
    "dispatch_cycles": (0.5, 2),
    "warp_start_cycles": (10, 2),
    "block_cycles": (200, 3),
    "cold_fetch_cycles": (1, 3),
    "issue_cycles": (1, 1.05),
    "narrow_issue_cycles": (1.5, 1.2),
    "global_access_cycles": (2, 1.5),
    "store_cost": (1.5, 1.5),
    "l2_dirty": (0.3, 2),
    "arithmetic_latency": (4, 1.3),
    "branch_latency": (12, 1.5),
    "async_mma_efficiency": (0.95, 1.03),
    "slowdown_under_mma": (1.2, 1.2),
    "async_mma_latency": (66, 1.3),
    "shuffle_cycles": (2, 1.3),
    "barrier_latency": (29, 1.5),
    "tma_issue_cycles": (32, 1.5),
    "tma_bank_share": (1, 1.3),
    "tma_latency": (170, 1.5),
    "link_bytes": (64, 1.2),
    "request_cycles": (2, 1.5),
    "l2_bytes": (5700, 1.2),
    "burst_cycles": (500, 2),
    "l2_latency": (260, 1.2),
    "dram_efficiency": (0.875, 1.05),
    "dram_write_cost": (1, 1.15),
    "dram_latency": (330, 1.3),
    "crowding": (0.5, 2),
    "following": (0.5, 1.4),
}
"""The published figures, where there are any."""
FOLDS, STEPS = 5, 7
_NOISE = 0.1
"""An error beyond this counts in proportion and not by its square, so that no few rows decide."""
_NUDGE = 0.1
_WORST_SHOWN = 12


class Row(NamedTuple):
    launch: launches.Launch
    survey: Any

    @property
    def seconds(self) -> float:
        return self.launch.ms / 1e3


def surveyed(launch: launches.Launch) -> Row:
    (ptx, name), fields = launch.arguments()
    described = Launch.of(name, **fields)
    return Row(
        launch,
        _estimate.survey(Module(ptx), described, gpu_model("H200"), launch.registers, launch.spill_bytes),
    )


def ratios(rows: Sequence[Row], logs: np.ndarray) -> np.ndarray:
    """Estimated over measured, with these logarithms of the constants."""
    gpu = gpu_model("H200", **dict(zip(START, np.exp(logs).tolist(), strict=True)))
    return np.array([row.survey.seconds(gpu) / row.seconds for row in rows])


def slopes(rows: Sequence[Row], logs: np.ndarray) -> np.ndarray:
    """How each estimate follows each constant. No measured time enters this."""
    here = ratios(rows, logs)
    return np.stack(
        [np.log(ratios(rows, logs + _NUDGE * unit) / here) / _NUDGE for unit in np.eye(len(logs))], axis=1
    )


def fit(rows: Sequence[Row], jacobian: np.ndarray, first: np.ndarray | None = None) -> np.ndarray:
    """Gauss-Newton steps from `first`, or else from `START`, which also pulls on the result.

    Tuned rows timed other code than ours, and are left out.
    """
    known = [not row.launch.tuned for row in rows]
    rows, jacobian = [row for row in rows if not row.launch.tuned], jacobian[known]
    start, doubt = np.log(np.array([*START.values()]).T)

    def loss(logs: np.ndarray, errors: np.ndarray) -> float:
        size = abs(errors) / _NOISE
        return float(np.where(size < 1, size**2, 2 * size - 1).sum() + (((logs - start) / doubt) ** 2).sum())

    logs = start if first is None else first
    errors, reach = np.log(ratios(rows, logs)), 1.0
    for _ in range(STEPS):
        step = np.zeros_like(start)
        for _ in range(20):
            weights = 1 / (_NOISE * np.maximum(abs(errors + jacobian @ step), _NOISE))
            curvature = jacobian.T * weights @ jacobian + np.diag(doubt**-2)
            step = -np.linalg.solve(curvature, jacobian.T * weights @ errors + (logs - start) / doubt**2)
        step *= reach
        after = np.log(ratios(rows, logs + step))
        # The model has corners where one limit takes over from another, so each step corrects the slopes.
        jacobian = jacobian + np.outer(after - errors - jacobian @ step, step / doubt**2) / (
            step @ (step / doubt**2)
        )
        if loss(logs + step, after) < loss(logs, errors):
            logs, errors = logs + step, after
        else:
            reach /= 2
    return np.asarray(logs)


def cross_validated(rows: Sequence[Row], jacobian: np.ndarray) -> np.ndarray:
    """Each row's ratio, with constants that were fitted without any row of its operator."""
    operators = sorted({row.launch.operator for row in rows})
    random.Random(0).shuffle(operators)
    folds = np.array([operators.index(row.launch.operator) % FOLDS for row in rows])
    found = np.ones(len(rows))
    for fold in range(FOLDS):
        held, used = (
            [row for row, each in zip(rows, folds, strict=True) if (each == fold) == is_held]
            for is_held in (True, False)
        )
        found[folds == fold] = ratios(held, fit(used, jacobian[folds != fold]))
    return found


def roofline(rows: Sequence[Row]) -> np.ndarray:
    """From each row's own count of operations and bytes, with the model's launch time and sustained rates."""
    gpu = gpu_model("H200")
    cycles, dram = (
        gpu.multiprocessors * gpu.megahertz * 1e6,
        gpu.dram_gigabytes_per_second * 1e9 * gpu.dram_efficiency,
    )

    def seconds(launch: launches.Launch) -> float:
        flops = cycles * (gpu.tensor_flops if launch.has_gemm else 256)
        return float(gpu.launch_microseconds * 1e-6 + max(launch.flops / flops, launch.bytes / dram))

    return np.array([seconds(row.launch) / row.seconds for row in rows])


def report(rows: Sequence[Row], columns: dict[str, np.ndarray]) -> str:
    """The worst rows are those of the first column."""
    groups = {
        "all": [True] * len(rows),
        "with a GEMM": [row.launch.has_gemm for row in rows],
        "not tuned": [not row.launch.tuned for row in rows],
        "not tuned, with a GEMM": [row.launch.has_gemm and not row.launch.tuned for row in rows],
    }
    lines = [f"{'Mean error':24}{'rows':>5}" + "".join(f"{name:>18}" for name in columns)]
    for label, chosen in groups.items():
        if any(chosen):
            errors = (statistics.fmean(abs(each[chosen] - 1)) for each in columns.values())
            lines.append(f"{label:24}{sum(chosen):5}" + "".join(f"{error:18.1%}" for error in errors))
    first = next(iter(columns.values()))
    lines += ["", "The worst rows, as estimated over measured:"]
    for index in np.argsort(-abs(np.log(first)))[:_WORST_SHOWN]:
        launch = rows[index].launch
        lines.append(f"{first[index]:5.2f}  {launch.operator} {launch.test}{' (tuned)' * launch.tuned}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as `benchmarks.timing.collect` has filled it")
    parser.add_argument("--no-fit", action="store_true", help="only give the error of the built-in constants")
    options = parser.parse_args()
    rows = [*map(surveyed, launches.load(options.folder))]
    built_in = np.log([getattr(gpu_model("H200"), name) for name in START])
    columns = {"built in": ratios(rows, built_in), "roofline": roofline(rows)}
    if not options.no_fit:
        jacobian = slopes(rows, built_in)
        logs = fit(rows, jacobian, built_in)
        print(
            *(f"{name} = {value:.3g}" for name, value in zip(START, np.exp(logs), strict=True)),
            "",
            sep="\n",
            flush=True,
        )
        columns = {
            "cross-validated": cross_validated(rows, jacobian),
            "fitted to all": ratios(rows, logs),
            **columns,
        }
    print(report(rows, columns))


if __name__ == "__main__":
    main()
