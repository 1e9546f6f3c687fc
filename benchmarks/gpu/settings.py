"""What the command line chose."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PREPARED = ROOT / "build-prepared"
REHEARSED_CHIP = "sm_90"
PORTABLE = "sm_80"  # Every chip runs this code, since the driver builds it from its PTX.


@dataclass(frozen=True)
class Settings:
    rehearsing: bool
    arch: str
    prepared: Path
    scratch: Path
    workers: int
    sample: int
    patience: float

    @property
    def archs(self) -> list[str]:
        return list(dict.fromkeys([self.arch, PORTABLE]))


def pose() -> None:
    """From now on PyTorch says that it has a GPU, and kernels run in the simulator."""
    from tilelang._pose import pose_as

    pose_as(REHEARSED_CHIP, simulate=True)
