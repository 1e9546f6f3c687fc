"""A built kernel with all that is needed to launch it, whichever compiler made it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = "tilewright-launches 2"


@dataclass(frozen=True)
class TensorMap:
    """The arguments of `cuTensorMapEncodeTiled`, or with `corners` of `cuTensorMapEncodeIm2col`.

    They are as for `tilelang.simulator.tensor_map`.
    """

    tensor: str
    data_type: int
    sizes: list[int]
    strides: list[int]
    box: list[int]
    element_strides: list[int]
    interleave: int
    swizzle: int
    l2_promotion: int
    fill: int
    corners: list[list[int]] | None = None


@dataclass(frozen=True)
class Scalar:
    dtype: str
    value: int | float

    def __bytes__(self) -> bytes:
        return np.array(self.value, self.dtype).tobytes()


@dataclass(frozen=True)
class Launch:
    name: str
    grid: list[int]
    block: list[int]
    cluster: list[int]
    shared_bytes: int
    arguments: list[str | Scalar | TensorMap]  # A string names a tensor or a workspace.


@dataclass(frozen=True)
class Build:
    cubin: bytes
    ptx: bytes
    tensors: dict[str, dict[str, Any]]  # The `shape` and the `dtype` of each parameter that is one.
    workspaces: dict[str, int]  # In bytes.
    launches: list[Launch]
    source: str
    log: str  # Of ptxas.

    def save(self, stem: Path) -> None:
        described = {"format": FORMAT, **asdict(self)}
        for part in ("cubin", "ptx"):
            stem.with_suffix(f".{part}").write_bytes(described.pop(part))
        stem.with_suffix(".json").write_text(json.dumps(described))

    @staticmethod
    def load(stem: Path) -> "Build":
        described = json.loads(stem.with_suffix(".json").read_text())
        if described.pop("format", None) != FORMAT:
            raise ValueError(f"{stem}.json is not in the format `{FORMAT}`; run `make gpu-prepare` again")
        for launch in described["launches"]:
            launch["arguments"] = [
                each if isinstance(each, str) else TensorMap(**each) if "box" in each else Scalar(**each)
                for each in launch["arguments"]
            ]
        described["launches"] = [Launch(**launch) for launch in described["launches"]]
        return Build(*(stem.with_suffix(part).read_bytes() for part in (".cubin", ".ptx")), **described)
