"""Reads a kernel's SASS as basic blocks, with the line of the PTX that each instruction comes from."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tilelang._backends.cuda import sass

_INSTRUCTION = re.compile(r"\s+/\*[0-9a-f]+\*/\s+((@!?U?P\w+\s+)?([\w.]+).*?)\s*;")
_LINE = re.compile(r'\s*//## File "(.*?)", line (\d+)')
_LABEL = re.compile(r"([\w.$]+):")
_ENDS_BLOCK = ("BRA", "BRX", "BRXU", "CALL", "EXIT", "RET", "BPT")


class Instruction(NamedTuple):
    text: str
    opcode: str
    """With its modifiers, as in `LDG.E.128`."""
    is_guarded: bool
    ptx_line: int
    """0 in the routines that ptxas adds, such as the one that divides."""

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]


@dataclass
class Block:
    labels: list[str] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    successors: list[int | None] = field(default_factory=list)
    """None stands for the end of the kernel or of the routine."""
    callee: int | None = None


def _split(listing: str) -> list[Block]:
    blocks, line = [Block()], 0
    routines = set(re.findall(r"\*/\s+CALL\S* `\((.*?)\)", listing))
    for text in listing.splitlines():
        if place := _LINE.match(text):
            line = int(place[2]) if "ptx_txt" in place[1] else 0
        elif label := _LABEL.match(text):
            if blocks[-1].instructions:
                blocks.append(Block())
            blocks[-1].labels.append(label[1])
            line = 0 if label[1] in routines else line
        elif found := _INSTRUCTION.match(text):
            blocks[-1].instructions.append(Instruction(found[1], found[3], bool(found[2]), line))
            if blocks[-1].instructions[-1].name in _ENDS_BLOCK:
                blocks.append(Block())
    # The code is padded with a branch to itself and NOPs, which nothing reaches.
    while all(each.name == "NOP" for each in blocks[-1].instructions):
        blocks.pop()
    is_padding = any(f"BRA `({label})" == blocks[-1].instructions[0].text for label in blocks[-1].labels)
    return blocks[:-1] if is_padding else blocks


def _link(blocks: list[Block]) -> None:
    places = {label: number for number, block in enumerate(blocks) for label in block.labels}
    for number, block in enumerate(blocks):
        last, following = block.instructions[-1], number + 1 if number + 1 < len(blocks) else None
        targets = [places[label] for label in re.findall(r"\.L_x_\d+", last.text) if label in places]
        if last.name in ("EXIT", "RET", "BPT"):
            targets = [None]
        elif last.name == "CALL" and not (targets and last.is_guarded):  # That kind is only a long branch.
            block.callee, targets = places.get(re.split(r"[()]", f"{last.text}()")[1]), [following]
        elif last.name not in _ENDS_BLOCK or last.opcode.startswith("BRA.DIV"):
            # `BRA.DIV` leads to slow copies of collectives, for a warp that has not converged.
            targets = [following]
        elif last.opcode.startswith("BRA.CONV"):
            block.successors = targets
            continue
        is_conditional = last.is_guarded or (last.name == "BRA" and re.search(r"\bU?P\d", last.text))
        block.successors = list(dict.fromkeys([*targets, following] if is_conditional else targets))


def blocks_of(cubin: bytes, kernel: str) -> list[Block]:
    """The first is the entry. The cubin must have been built with `-lineinfo`."""
    listing = sass.disassemble(cubin, "--print-line-info-ptx")
    code = re.search(rf"^\.text\.{re.escape(kernel)}:\n(.*?)(?=^\s*\.section|\Z)", listing, re.M | re.S)
    if not code or "//## File" not in code[1]:
        raise ValueError(f"the cubin has no kernel `{kernel}` with line information")
    blocks = _split(code[1])
    _link(blocks)
    return blocks
