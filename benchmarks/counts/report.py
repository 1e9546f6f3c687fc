"""Lists the kernels, worst first, and sums them up."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

MOST_INSTRUCTIONS, MOST_SECTORS, MOST_TIME = 1.15, 1.05, 1.05
MOST_MISFIT = 0.02
_NAMED_OPCODES = 4
_RATIOS = ("nanoseconds", "instructions", "sectors")


class Comparison(NamedTuple):
    name: str
    ours: Mapping[str, Any]
    upstream: Mapping[str, Any]

    def ratio(self, figure: str) -> float:
        return max(self.ours[figure], 1) / max(self.upstream[figure], 1)

    @property
    def badness(self) -> float:
        sectors = self.ratio("sectors")
        return max(
            self.ratio("instructions"), self.ratio("nanoseconds"), sectors if sectors > MOST_SECTORS else 0
        )

    @property
    def is_uncertain(self) -> bool:
        return max(self.ours["misfit"], self.upstream["misfit"]) > MOST_MISFIT


def _pair(each: Comparison, figure: str) -> str:
    values = (side[figure] for side in (each.ours, each.upstream))
    return "/".join(
        f"{n / 1e6:.0f}M" if n >= 1e7 else f"{n / 1e3:.0f}k" if n >= 1e4 else f"{n:.0f}" for n in values
    )


def _notes(each: Comparison) -> str:
    """The opcodes that we execute most beyond upstream, as shares of its total."""
    ours, theirs = each.ours["by_opcode"], each.upstream["by_opcode"]
    excess = {name: (n - theirs.get(name, 0)) / each.upstream["instructions"] for name, n in ours.items()}
    largest = sorted(excess, key=excess.__getitem__, reverse=True)[:_NAMED_OPCODES]
    notes = [f"{name}+{excess[name]:.0%}" for name in largest if excess[name] >= 0.01]
    notes += ["(serialised wgmma)"] * (each.ours["serialised"] > each.upstream["serialised"])
    return " ".join(notes + ["(uncertain)"] * each.is_uncertain)


def _table(comparisons: Sequence[Comparison]) -> list[str]:
    pairs = {
        "est. ns": "nanoseconds",
        "executed": "instructions",
        "conflicts": "bank_conflicts",
        "static": "static_instructions",
        "registers": "registers",
        "stack": "stack_bytes",
        "threads": "threads",
    }
    rows = [["est. time", "instr", "sectors", "kernel", *pairs, "our excess"]]
    for each in sorted(comparisons, key=lambda each: each.badness, reverse=True):
        ratios = (f"{each.ratio(figure):.2f}" for figure in _RATIOS)
        rows.append([*ratios, each.name, *(_pair(each, figure) for figure in pairs.values()), _notes(each)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _summary(label: str, group: Sequence[Comparison]) -> str:
    times, instructions, sectors = ([each.ratio(figure) for each in group] for figure in _RATIOS)
    return (
        f"{label}: {len(group)} kernels; geometric means {statistics.geometric_mean(instructions):.3f} of "
        f"instructions and {statistics.geometric_mean(sectors):.3f} of sectors; "
        f"{sum(each > MOST_INSTRUCTIONS for each in instructions)} above {MOST_INSTRUCTIONS} in "
        f"instructions, {sum(each > MOST_SECTORS for each in sectors)} above {MOST_SECTORS} in sectors; "
        f"{sum(each.is_uncertain for each in group)} uncertain; estimated time "
        f"{statistics.geometric_mean(times):.3f}, with "
        f"{sum(each > MOST_TIME for each in times)} above {MOST_TIME}"
    )


def report(comparisons: Sequence[Comparison], problems: Mapping[str, str]) -> str:
    """`problems` says why each other kernel was not compared."""
    library = [each for each in comparisons if each.name.startswith("tileops.")]
    examples = [each for each in comparisons if not each.name.startswith("tileops.")]
    groups = {"Examples": examples, "TileOPs": library, "All": comparisons if examples and library else []}
    lines = [_summary(label, group) for label, group in groups.items() if group]
    lines += ["", "Ratios and pairs are ours over upstream's.", *_table(comparisons)]
    if problems:
        lines += ["", f"Not compared: {len(problems)}"]
        lines += [f"{name}: {' '.join(why.split())[:240]}" for name, why in sorted(problems.items())]
    return "\n".join(lines) + "\n"
