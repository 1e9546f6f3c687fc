"""Reads registers, spills and the main loop's length off a cubin, with the tools in Triton's wheel."""

import importlib.util
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

_INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\w+\s+)?([A-Z0-9_]+)(.*);")
_LABEL = re.compile(r"^(\.L_x_\d+):")


@dataclass(frozen=True)
class Profile:
    registers: int
    spilled_bytes: int
    loop: list[str]  # The opcodes of the innermost loop that has the most tensor-core operations.

    @property
    def instructions_per_mma(self) -> float:
        return len(self.loop) / _count_mma(self.loop)


def _count_mma(opcodes: list[str]) -> int:
    return sum(opcode in ("HMMA", "IMMA", "HGMMA", "QGMMA", "IGMMA") for opcode in opcodes)


def _run(tool: str, *arguments: str | Path) -> str:
    triton = importlib.util.find_spec("triton")
    assert triton and triton.origin, "the benchmarks need Triton's wheel for ptxas and nvdisasm"
    command = [Path(triton.origin).parent / "backends/nvidia/bin" / tool, *arguments]
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True
    ).stdout


def profile(cubin: Path) -> Profile:
    opcodes: list[str] = []
    labels: dict[str, int] = {}
    loops: list[list[str]] = []
    for line in _run("nvdisasm", "-c", cubin).splitlines():
        if label := _LABEL.match(line):
            labels[label[1]] = len(opcodes)
        elif instruction := _INSTRUCTION.match(line):
            opcodes.append(instruction[1])
            target = re.search(r"\.L_x_\d+", instruction[2])
            if instruction[1] == "BRA" and target and target[0] in labels:
                loops.append(opcodes[labels[target[0]] :])
    usage = _run("cuobjdump", "--dump-resource-usage", cubin)
    registers, stack = (int(re.findall(rf"{field}:(\d+)", usage)[0]) for field in ("REG", "STACK"))
    return Profile(registers, stack, max(loops, key=lambda loop: (_count_mma(loop), -len(loop))))
