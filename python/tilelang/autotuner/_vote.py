"""With no reference, the configurations are each other's witnesses."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from tilelang.autotuner._values import Tolerance

_FIRST_WITNESSES = 4
_MOST_OPINIONS = 4  # Each holds a set of results in memory.


@dataclasses.dataclass
class Verdict:
    wrong: dict[int, str] = dataclasses.field(default_factory=dict)
    doubt: str | None = None
    """Why the winner is not confirmed, although it is not shown to be wrong."""
    is_dispute: bool = False
    """Whether as many others give quite different results."""


def _spread(indices: Sequence[int], count: int) -> list[int]:
    """Neighbours in a list of configurations tend to share their mistakes."""
    ordered = sorted(indices)
    return [*dict.fromkeys(ordered[n * (len(ordered) - 1) // (count - 1)] for n in range(count))]


def vote(
    winner: int, others: Sequence[int], results_of: Callable[[int], list[Any]], tolerance: Tolerance
) -> Verdict:
    """A few of the `others` are asked, and all of them if one disagrees."""
    ours = results_of(winner)
    opinions, first = [(ours, [winner])], _spread(others, _FIRST_WITNESSES)
    for number, index in enumerate(dict.fromkeys([*first, *others])):
        if number == len(first) and len(opinions) == 1:
            break
        theirs = results_of(index)
        if holders := next((who for held, who in opinions if not tolerance.fault_in(theirs, held)), None):
            holders.append(index)
        elif len(opinions) < _MOST_OPINIONS:
            opinions.append((theirs, [index]))
    if len(opinions) == 1:
        return Verdict()
    allies, (theirs, rivals) = opinions[0][1], max(opinions[1:], key=lambda opinion: len(opinion[1]))
    fault = tolerance.fault_in(ours, theirs) or tolerance.fault_in(theirs, ours)
    if len(allies) > len(rivals):
        return Verdict()
    if len(allies) < len(rivals):
        count = "two" if len(rivals) == 2 else len(rivals)
        return Verdict(dict.fromkeys(allies, f"against {count} others that agree, {fault}"))
    is_gross = dataclasses.replace(tolerance, max_mismatched_ratio=1).fault_in(ours, theirs)
    # A kernel whose results vary from run to run, as with an atomic counter, need not match any other.
    return Verdict(
        doubt=fault, is_dispute=bool(is_gross) and not tolerance.fault_in(results_of(winner), ours)
    )
