"""Works out how often warps run each block of SASS, from how often the simulator ran each line of PTX.

ptxas unrolls, peels, hoists and predicates, so no single instruction can be trusted to run as often as its
line. But most do, once all their copies are added up. A loop of 10 rounds that is unrolled by 4 gives

    4 * main + 1 * remainder = 10

for each of its lines. Every such equation is a vote, and a linear program finds the flow of warps through the
blocks that disagrees least with the votes. Its error is absolute, not squared, so it follows the majority as
a median does. Where no vote decides, the shorter path is taken: a wait succeeds at once, a division stays on
its fast path, and the loop above runs `main` 2.5 times unless its branches demand the remainder.
"""

import collections
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import networkx
from scipy import optimize, sparse

from benchmarks.counts.machine_code import Block, Instruction

# An anchor is a PTX instruction that becomes one SASS instruction, which ptxas can hardly move or drop.
_ANCHORS = {
    r"ld\.(?!param|const|local)": "LDG LDS LD",
    r"st\.(?!param|local)": "STG STS ST STAS",
    r"ldmatrix|stmatrix": "LDSM STSM",
    r"cp\.(async|reduce)": "LDGSTS UTMALDG UTMASTG UTMAREDG UBLKCP UBLKRED",
    r"mma\.(?!.*(e4m3|e5m2|[su]4|m8n8k4))": "HMMA IMMA DMMA",
    r"wgmma\.mma|tcgen05\.mma": "HGMMA QGMMA IGMMA UTCHMMA UTCQMMA UTCIMMA UTCOMMA",
    r"bar(rier)?\.": "BAR",
    r"mbarrier\.arrive": "SYNCS",
    r"shfl": "SHFL",
    r"atom|red\.": "ATOMG ATOMS RED REDG",
}
# These may become code with branches of its own, or many instructions of one kind.
_EXPANDED = re.compile(
    r"div|rem|sqrt|rcp|atom|red\.|mma\.|call|tcgen05\.(alloc|dealloc|ld|st)|mbarrier\.(try|test)"
)
# What ptxas adds for its own purposes has the line of some neighbour.
_BOOKKEEPING = re.compile(r"U?MOV|IMAD\.MOV|U?LDC|CS2R|S2U?R|R2UR|LDL|STL|BSSY|BSYNC|WARPSYNC|NOP|YIELD|CALL")
_POLL = re.compile(r"SYNCS\.PHASECHK|(LDG?|ATOMG?)\..*STRONG")
_BESIDE_A_POLL = re.compile(r"U?ISETP|U?P?LOP3|U?SEL|BRA|NANOSLEEP|CCTL|IMAD\.U32|VOTE|MEMBAR|ERRBAR")
_LONGEST_SPIN = 3  # In blocks.

# The cost of being wrong by one execution, where a plain vote costs 1.
_EXTRA_STORE_WEIGHT = 1000.0
_ANCHOR_WEIGHT = 8.0
_HINT_WEIGHT = 0.05
_DIVERGENCE_COST = 0.6
_INSTRUCTION_COST = 1e-4


class PtxLine(NamedTuple):
    opcodes: Sequence[str]
    executions: int
    """How often a warp reached it."""


class Executions(NamedTuple):
    by_block: list[float]
    misfit: float
    """The share of the anchors' executions that those counts contradict."""
    spinning_lines: set[int]
    """Lines of the PTX whose counts depend on how long other threads took."""


class _Vote(NamedTuple):
    copies: tuple[tuple[int, int], ...]
    """Each block that has the instruction, and how many times."""
    total: int
    is_lower_bound: bool
    """A predicated instruction also runs where the PTX branched around it."""
    weight: float
    is_upper_bound: bool = False
    """ptxas never adds a store, though it may move much arithmetic behind the branch that leads to one."""


def _spinning_lines(blocks: Sequence[Block]) -> set[int]:
    """Those of the loops that do nothing but poll."""
    lines = set()
    for last, block in enumerate(blocks):
        for first in block.successors:
            if first is None or not 0 <= last - first < _LONGEST_SPIN:
                continue
            loop = [each for part in blocks[first : last + 1] for each in part.instructions]
            rest = [each.opcode for each in loop if not _POLL.match(each.opcode)]
            is_idle = all(_BESIDE_A_POLL.match(each) or _BOOKKEEPING.match(each) for each in rest)
            # A loop that works would have to leave its wait for an mbarrier by a second branch.
            only_waits = first == last and any("PHASECHK" in each.opcode for each in loop)
            if only_waits or (is_idle and len(rest) < len(loop)):
                lines |= {each.ptx_line for each in loop}
    return lines


def _is_anchor(instruction: Instruction, line: PtxLine) -> bool:
    return len(line.opcodes) == 1 and any(
        instruction.name in names.split() and re.match(ptx, line.opcodes[0])
        for ptx, names in _ANCHORS.items()
    )


def _may_vote(instruction: Instruction, line: PtxLine) -> bool:
    if instruction.text.startswith("@!PT") or "PHASECHK" in instruction.opcode:
        return False
    if _BOOKKEEPING.match(instruction.opcode):
        return False
    if instruction.name in ("BRA", "EXIT") and not instruction.is_guarded:
        return False
    return _is_anchor(instruction, line) or not any(map(_EXPANDED.match, line.opcodes))


def _votes(blocks: Sequence[Block], lines: Mapping[int, PtxLine]) -> Iterator[_Vote]:
    groups = collections.defaultdict(list)
    for number, block in enumerate(blocks):
        for each in (each for each in block.instructions if each.ptx_line in lines):
            if not _may_vote(each, lines[each.ptx_line]):
                key = _HINT_WEIGHT, ""
            elif _is_anchor(each, lines[each.ptx_line]):
                key = _ANCHOR_WEIGHT, ""  # Its copies may differ in their modifiers.
            else:
                key = 1.0, each.opcode
            groups[(each.ptx_line, *key)].append((number, each))
    voting = {line for line, weight, _ in groups if weight != _HINT_WEIGHT}
    for (line, weight, _), members in groups.items():
        copies = tuple(collections.Counter(number for number, _ in members).items())
        if weight != _HINT_WEIGHT:
            is_lower_bound = any(each.is_guarded and each.name != "BRA" for _, each in members)
            is_store = weight == _ANCHOR_WEIGHT and lines[line].opcodes[0].startswith("st.")
            is_unsplit = all(times == 1 for _, times in copies)
            yield _Vote(copies, lines[line].executions, is_lower_bound, weight, is_store and is_unsplit)
        elif line not in voting:  # Some of its code must run.
            yield _Vote(copies, lines[line].executions, True, weight)


class _LinearProgram:
    """Minimises the cost of variables that are not negative, under equations."""

    def __init__(self) -> None:
        self._costs: list[float] = []
        self._entries: list[tuple[float, int, int]] = []
        self._totals: list[float] = []

    def variable(self, cost: float = 0) -> int:
        self._costs.append(cost)
        return len(self._costs) - 1

    def require(self, terms: Iterable[tuple[int, float]], total: float = 0) -> None:
        self._entries += [(factor, len(self._totals), variable) for variable, factor in terms]
        self._totals.append(total)

    def require_at_most(self, smaller: int, *summands: int) -> None:
        self.require([(smaller, 1), (self.variable(), 1), *((each, -1) for each in summands)])

    def solve(self) -> Sequence[float]:
        factors, *places = zip(*self._entries, strict=True)
        matrix = sparse.csr_array((factors, places), shape=(len(self._totals), len(self._costs)))
        result = optimize.linprog(self._costs, A_eq=matrix, b_eq=self._totals)
        if not result.success:
            raise ValueError(f"no flow of warps fits the machine code: {result.message}")
        return result.x


def _conserve_warps(
    program: _LinearProgram, blocks: Sequence[Block], runs: Sequence[int], warps: int
) -> None:
    """Warps that enter a block leave it. One that diverges takes both ways, and merges again later."""
    entering: list[list[int]] = [[] for _ in blocks]
    for block, run in zip(blocks, runs, strict=True):
        edges = [program.variable() for _ in block.successors]
        leaving = [(edge, 1) for edge in edges]
        if len(edges) > 1:
            leaving.append((program.variable(_DIVERGENCE_COST), -1))
            for edge in edges:
                program.require_at_most(edge, run)
        program.require([*leaving, (run, -1)])
        for edge, target in zip(edges, block.successors, strict=True):
            if target is not None:
                entering[target].append(edge)
        if block.callee is not None and not block.instructions[-1].is_guarded:
            entering[block.callee].append(run)

    callees = {block.callee for block in blocks}
    for number, (edges, run) in enumerate(zip(entering, runs, strict=True)):
        terms = [(run, 1), *((edge, -1) for edge in edges)]
        if len(edges) > 1 and number not in callees:
            terms.append((program.variable(_DIVERGENCE_COST), 1))
            for edge in edges:
                program.require_at_most(edge, run)
        program.require(terms, warps if number == 0 else 0)


def _reconverge(
    program: _LinearProgram, graph: networkx.DiGraph, heads: set[int], runs: Sequence[int]
) -> None:
    """A warp runs a block at most once in each round of the loop around it, or outside loops at most once.

    `graph` is that loop, and `heads` are the blocks at which it is entered.
    """
    body = graph.copy()
    body.remove_edges_from(list(graph.in_edges(heads)))
    for part in networkx.strongly_connected_components(body):
        if len(part) > 1 or body.has_edge(*part, *part):
            entered = {block for block in part if not part.issuperset(body.predecessors(block))}
            _reconverge(program, body.subgraph(part), entered, runs)
        elif not part <= heads:
            program.require_at_most(runs[min(part)], *(runs[head] for head in heads))


def _reachable(blocks: Sequence[Block]) -> networkx.DiGraph:
    """From the entry, and so without the routines."""
    graph = networkx.DiGraph({n: set(block.successors) - {None} for n, block in enumerate(blocks)})
    return graph.subgraph({0} | networkx.descendants(graph, 0))


def _misfit(votes: Iterable[_Vote], by_block: Sequence[float]) -> float:
    wrong = total = 0.0
    for vote in (each for each in votes if each.weight == _ANCHOR_WEIGHT):
        excess = sum(times * by_block[block] for block, times in vote.copies) - vote.total
        wrong += max(-excess, 0) if vote.is_lower_bound else abs(excess)
        total += vote.total
    return wrong / max(total, 1)


def executions(blocks: Sequence[Block], lines: Mapping[int, PtxLine], warps: int) -> Executions:
    """`lines` has the PTX's instructions by line, as `warps` warps ran them."""
    spinning = _spinning_lines(blocks)
    votes = list(_votes(blocks, {number: line for number, line in lines.items() if number not in spinning}))

    program = _LinearProgram()
    runs = [program.variable(_INSTRUCTION_COST * len(block.instructions)) for block in blocks]
    _conserve_warps(program, blocks, runs, warps)
    _reconverge(program, _reachable(blocks), {0}, runs)
    for vote, voters in collections.Counter(votes).items():
        weight = voters * vote.weight / sum(times for _, times in vote.copies)
        excess_cost = 0 if vote.is_lower_bound else _EXTRA_STORE_WEIGHT if vote.is_upper_bound else weight
        too_few, too_many = program.variable(weight), program.variable(excess_cost)
        terms = [(runs[block], times) for block, times in vote.copies]
        program.require([*terms, (too_few, 1), (too_many, -1)], vote.total)

    solution = program.solve()
    by_block = [round(float(solution[run]), 3) + 0.0 for run in runs]
    return Executions(by_block, _misfit(votes, by_block), spinning)
