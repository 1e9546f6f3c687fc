"""Results as Markdown, for docs/performance.md."""

import collections
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Items = Mapping[str, Mapping[str, Any]]
_PROBLEMS_SHOWN = 12


def _table(heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return ["\n".join([f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *lines])] if lines else []


def _having(items: Items, key: str) -> Items:
    return {name.partition("/")[2]: result for name, result in items.items() if result.get(key)}


def _tests(items: Items) -> list[str]:
    results = _having(items, "files").values()
    archs = list(dict.fromkeys(arch for result in results for arch in result["archs"]))
    rows: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    left_out: collections.Counter[str] = collections.Counter()
    for result in results:
        left_out.update(result["left_out"])
        for file, counts in sorted(result["files"].items()):
            name = file.removeprefix("tests/python/")
            rows["language/" if name.startswith("language/") else name].update(counts)
    heads = ["Tests in", "Run", "Reach the GPU", *(f"As {arch}" for arch in archs)]
    heads += ["Calls with the simulator's bits", "Within rounding", "Wrong"]
    keys = ["tests", "reached", *archs, "same", "close", "wrong"]
    parts = _table(heads, ([f"`{name}`", *(counts[key] for key in keys)] for name, counts in rows.items()))
    notes = [f"- In {count} of the tests, a call is left out: {why}." for why, count in left_out.items()]
    notes += [f"- `{name}`: {result['summary']}." for name, result in _having(items, "summary").items()]
    return parts + ["\n".join(notes)] * bool(notes)


def _upstream(items: Items) -> list[str]:
    rows, ratios = [], []
    for name, result in _having(items, "beside_upstream").items():
        ours, theirs = (result["beside_upstream"][side] for side in ("ours", "upstream"))
        ratio, spread = theirs["ms"] / ours["ms"], max(ours["spread"], theirs["spread"])
        ratios += [ratio] * (not result["problems"])
        shown = "results differ" if result["problems"] else f"{ratio:.2f}"
        rows.append(
            [name, result["arch"], f"{ours['ms']:.4g}", f"{theirs['ms']:.4g}", shown, f"{spread:.0%}"]
        )
    parts = _table(["Kernel", "Code for", "Tilewright, ms", "Upstream, ms", "Ratio", "Spread"], rows)
    if ratios:
        mean, slow = statistics.geometric_mean(ratios), sum(ratio < 0.95 for ratio in ratios)
        parts.append(
            f"The geometric mean of these {len(ratios)} ratios is {mean:.2f}, with {slow} below 0.95."
        )
    return parts


def _peers(items: Items) -> list[str]:
    rows = []
    for name, result in _having(items, "ours").items():
        tiling, ours = min(result["ours"].items(), key=lambda entry: entry[1]["ms"])
        best: dict[str, float] = {}
        for peer, timing in sorted(result["peers"].items(), key=lambda entry: entry[1]["ms"]):
            best.setdefault(peer.partition(":")[0], timing["ms"])
        ratios = ", ".join(f"{peer} {ms / ours['ms']:.2f}" for peer, ms in best.items())
        if absent := {peer.partition(":")[0] for peer in result["absent"]} - best.keys():
            ratios += f"; no right result from {', '.join(sorted(absent))}"
        rate = f"{result['operations'] / ours['ms'] / 1e9:.0f}" if result["operations"] else ""
        rows.append([name, tiling, f"{ours['ms']:.4g}", rate, ratios, f"{ours['spread']:.0%}"])
    return _table(["Task", "Best tiling", "Tilewright, ms", "TFLOPS", "Ratios", "Spread"], rows)


def problems_of(name: str, result: Mapping[str, Any]) -> list[str]:
    lines = [f"- `{name}`: {' '.join(problem.split())[:300]}" for problem in result["problems"]]
    more = len(lines) - _PROBLEMS_SHOWN
    return lines[:_PROBLEMS_SHOWN] + [f"- `{name}`: {more} more are in results.json."] * (more > 0)


def render(items: Items) -> str:
    machines = collections.Counter(result["machine"] for result in items.values())
    parts = [f"{count} of {len(items)} items ran on {machine}." for machine, count in machines.items()]
    parts += _tests(items)
    if timings := _upstream(items) + _peers(items):
        parts += ["A ratio is the other's time over ours. The spread is between the quartiles.", *timings]
    if problems := [line for name, result in items.items() for line in problems_of(name, result)]:
        parts += ["Problems:", "\n".join(problems)]
    return "\n\n".join(parts) + "\n"
