"""A launch to measure, and the folder that keeps it with upstream's build and figures.

cases/NAME/    case.json, recipe.pickle and tensors.pt; later upstream.cu, upstream.sass and upstream.json
builds/KEY/    upstream's build of a recipe, which the launches of one function share, or error.txt
runs/          a mark for each example or test file that has been captured
"""

import json
import os
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import torch

FORMAT = "tilewright-case 1"


def write_json(path: Path, data: Any) -> None:
    """All of it or nothing, since a run may be stopped at any time."""
    (partial := path.with_suffix(f".{os.getpid()}")).write_text(json.dumps(data, indent=1))
    partial.rename(path)


@dataclass
class Case:
    name: str
    place: str
    """The file and line of its `with T.Kernel`."""
    arch: str
    multiprocessors: int
    problem: str = ""
    """Why it cannot be repeated. If there is one, the rest is absent."""
    build: str = ""
    """Names upstream's build."""
    launch: int = 0
    launches: int = 1
    cooperative: bool = False
    sizes: dict[str, int] = field(default_factory=dict)
    pass_configs: dict[str, Any] = field(default_factory=dict)
    compile_flags: list[str] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Store:
    root: Path

    def folder(self, name: str) -> Path:
        return self.root / "cases" / name

    def build_folder(self, case: Case) -> Path:
        return self.root / "builds" / case.build

    def has(self, name: str) -> bool:
        return (self.folder(name) / "case.json").exists()

    def upstream_has_tried(self, case: Case) -> bool:
        return any((self.build_folder(case) / name).exists() for name in ("upstream.json", "error.txt"))

    def add(self, case: Case) -> None:
        write_json(self.folder(case.name) / "case.json", {"format": FORMAT, **asdict(case)})

    def save_tensors(
        self, case: Case, tensors: dict[str, torch.Tensor], pointees: dict[int, torch.Tensor]
    ) -> None:
        """`pointees` are those whose addresses the tensors hold, by address."""
        torch.save(tensors | pointees, self.folder(case.name) / "tensors.pt")

    def tensors(self, case: Case) -> dict[str, torch.Tensor]:
        saved = torch.load(self.folder(case.name) / "tensors.pt", mmap=True)
        moved = {key: each.data_ptr() for key, each in saved.items() if isinstance(key, int)}
        for table in (each for each in saved.values() if moved and each.element_size() == 8):
            addresses = [moved.get(each, each) for each in table.flatten().tolist()]
            table.copy_(torch.tensor(addresses, dtype=table.dtype).view(table.shape))
        return {str(key): each for key, each in saved.items()}

    def cases(self, patterns: list[str]) -> list[Case]:
        """Those whose names hold one of the patterns, or all."""
        found = []
        for path in sorted(self.root.glob("cases/*/case.json")):
            if any(fnmatchcase(path.parent.name, f"*{each}*") for each in patterns or [""]):
                described = json.loads(path.read_text())
                if described.pop("format", None) != FORMAT:
                    raise ValueError(f"{path} is not in the format `{FORMAT}`; delete {self.root}")
                found.append(Case(**described))
        return found
