"""What became of each configuration, as records, a table and a plot."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable
from typing import Any, Literal

Status = Literal["ok", "slow", "wrong", "not built", "failed", "crashed", "timeout"]

_MOST_BARS = 40
_MOST_CHARACTERS = 100


@dataclasses.dataclass(frozen=True)
class Trial:
    """One configuration's outcome. `latency` is in milliseconds, and only rough if it is "slow"."""

    config: dict[str, Any]
    status: Status
    latency: float | None = None
    checked: bool = False
    """Whether its values were found to match the reference's, or another configuration's."""
    error: str | None = None
    compile_seconds: float = 0.0
    """Of processor time, from the Python function to machine code."""
    estimated_for: str | None = None
    """The GPU for which `latency` is the timing model's estimate. None if it was measured."""


def _cell(value: object) -> str:
    text = " ".join(str(value).split()).replace("|", "\\|")
    return text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 1] + "…"


class Trials(tuple[Trial, ...]):
    """The trials of a search, in the order of its configurations."""

    __slots__ = ()

    def ranked(self) -> list[Trial]:
        """The fastest first, and those that have no time last."""
        return sorted(self, key=lambda trial: (trial.latency is None, trial.latency))

    def _unit(self, measured: str) -> str:
        gpu = next((trial.estimated_for for trial in self if trial.estimated_for), None)
        return f"estimated {measured} on the {gpu}" if gpu else measured

    def table(self) -> str:
        """A row for each trial, the fastest first, in Markdown."""
        names = list(dict.fromkeys(name for trial in self for name in trial.config))
        ranked = self.ranked()
        rows: list[Iterable[object]] = [[*names, self._unit("ms"), "times the best", "status"]]
        for trial in ranked:
            time, best = trial.latency, ranked[0].latency
            times = [f"{time:.4g}", f"{time / best:.2f}"] if time and best else ["", ""]
            status = f"{trial.status}: {trial.error}" if trial.error else trial.status
            rows.append([*(trial.config.get(name, "") for name in names), *times, status])
        cells = [[_cell(value) for value in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """A Matplotlib figure with a bar for each of the fastest trials. It is saved if there is a `path`."""
        try:
            from matplotlib.figure import Figure
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError('plots need Matplotlib; run `pip install "tilewright[vis]"`') from error
        shown = [trial for trial in self.ranked() if trial.latency is not None][:_MOST_BARS]
        labels = [
            _cell(", ".join(f"{name}={value}" for name, value in trial.config.items())) for trial in shown
        ]
        figure = Figure(figsize=(5 + max(map(len, labels), default=0) / 12, 1.5 + len(shown) / 4))
        figure.set_layout_engine("constrained")
        axes = figure.subplots()
        how = "estimated" if any(trial.estimated_for for trial in shown) else "timed"
        for status, colour, meaning in (("ok", "C0", how), ("slow", "C7", "dropped early")):
            if bars := {row: trial.latency or 0 for row, trial in enumerate(shown) if trial.status == status}:
                drawn = axes.barh(list(bars), list(bars.values()), color=colour, label=meaning)
                axes.bar_label(drawn, fmt=" %.3g")
                axes.legend(loc="upper right")
        axes.set_yticks(range(len(shown)), labels, parse_math=False)
        axes.set(
            xlabel=self._unit("milliseconds"), title=f"The fastest {len(shown)} of {len(self)} configurations"
        )
        axes.margins(x=0.15, y=0.01)
        axes.invert_yaxis()
        if path is not None:
            figure.savefig(path)
        return figure

    def __str__(self) -> str:
        return self.table()
