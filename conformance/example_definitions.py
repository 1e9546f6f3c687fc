"""Finds the kernels of TileLang's examples by reading them, so that one that never runs is still counted."""

from __future__ import annotations

import ast
import functools
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import suite

OTHER_VENDORS = re.compile(r"ascend|amd|cdna")
# The chip that an example's path names, or else its operations.
CHIPS = {
    "sm_120a": r"sm120",
    "sm_100a": r"sm100|tcgen0?5|T\.alloc_tmem",
    "sm_90a": r"sm90|hopper|T\.(wgmma_gemm|tma_copy|alloc_barrier|ClusterKernel|ws|set_max_nreg)\(",
}
DEFAULT_CHIP, FURTHER_CHIPS = "sm_90a", ("sm_80", "sm_100a", "sm_120a")
ONE_ROUND = ("T.Parallel", "T.vectorized", "T.Pipelined(1, num_stages")


class Definition(NamedTuple):
    """One `with T.Kernel(...)`."""

    name: str
    file: str
    lines: range
    source: str
    """Of the outermost function around it."""
    chip: str | None


def root() -> Path:
    return suite.fetch() / "examples"


def _is_launch(node: ast.AST) -> bool:
    return isinstance(node, ast.With) and any(
        re.match(r"T\.\w*Kernel\(", ast.unparse(item.context_expr)) for item in node.items
    )


def launches_in(node: ast.AST) -> list[ast.With]:
    return sorted(filter(_is_launch, ast.walk(node)), key=lambda each: each.lineno)


def _definitions_in(file: str) -> Iterator[Definition]:
    for function in ast.parse((root() / file).read_text()).body:
        launches = launches_in(function)
        for number, launch in enumerate(launches, 1):
            source = ast.unparse(function)
            chip = next((chip for chip, signs in CHIPS.items() if re.search(signs, file + source)), None)
            name = f"{file}::{function.name}" + f"#{number}" * (len(launches) > 1)
            yield Definition(name, file, range(launch.lineno, launch.end_lineno + 1), source, chip)


@functools.cache
def definitions() -> list[Definition]:
    files = (str(path.relative_to(root())) for path in root().rglob("*.py") if "Kernel(" in path.read_text())
    return [
        each for file in sorted(files) if not OTHER_VENDORS.search(file) for each in _definitions_in(file)
    ]


@functools.cache
def quarter() -> list[Definition]:
    """Of those that name no chip."""
    general = [each for each in definitions() if not each.chip]
    return random.Random(0).sample(general, -(-len(general) // 4))


def chips_of(definition: Definition) -> list[str]:
    return [definition.chip or DEFAULT_CHIP, *(FURTHER_CHIPS if definition in quarter() else ())]


def definition_at(path: str, line: int) -> Definition | None:
    file = path.rpartition("/examples/")[2]
    return next((each for each in definitions() if each.file == file and line in each.lines), None)


def _lines_of(body: list[ast.stmt]) -> range:
    return range(body[0].lineno, body[-1].end_lineno + 1)


@functools.cache
def lines_in_loops(path: str) -> set[int]:
    """The lines of a file's sequential loops, and of their macros, less those that one round alone runs."""
    nodes = list(ast.walk(ast.parse(Path(path).read_text())))
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    macros = [each for each in functions if "T.macro" in map(ast.unparse, each.decorator_list)]
    found = [
        node
        for node in nodes
        if isinstance(node, ast.While)
        or (isinstance(node, ast.For) and not ast.unparse(node.iter).startswith(ONE_ROUND))
    ]
    for node in found:  # It grows meanwhile.
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        found += [macro for macro in macros if macro.name in names and macro not in found]
    # What the compiler adds once, around a loop, has the line of its head.
    lines = {line for node in found for line in _lines_of(node.body)}
    for loop in (node for node in found if isinstance(node, ast.For)):
        for branch in (node for node in ast.walk(loop) if isinstance(node, ast.If)):
            if isinstance(branch.test, ast.Compare) and ast.unparse(branch.test).startswith(
                f"{ast.unparse(loop.target)} == "
            ):
                lines -= set(_lines_of(branch.body))
    return lines
