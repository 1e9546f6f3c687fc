"""Builds upstream's cubins for a chip, and copies the examples that ours are compiled from.

It runs in upstream's environment and needs no GPU. Kernels that the folder has already are kept.
"""

import argparse
import os
import runpy
import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks.gpu import processes
from benchmarks.gpu.settings import PORTABLE, PREPARED, ROOT
from benchmarks.gpu.upstream import their_build
from benchmarks.gpu.upstream.kernel_list import KERNELS, SIZES
from benchmarks.gpu.upstream.tracing import trace


def build(name: str, chip: str, folder: Path) -> None:
    traced = trace(name, folder / "examples")
    their_build.build(traced, KERNELS[name][0], chip, SIZES.get(name, {})).save(folder / chip / name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="KERNEL")
    parser.add_argument("--chip", default="sm_90a")
    parser.add_argument("--folder", type=Path, default=PREPARED)
    options = parser.parse_args()
    runnable = [name for name, (arch, *_) in KERNELS.items() if arch in (options.chip, PORTABLE)]
    if unknown := set(options.names) - set(runnable):
        parser.error(f"{options.chip} runs no kernel named {', '.join(sorted(unknown))}")

    sys.dont_write_bytecode = True
    folder, names = options.folder.resolve(), options.names or runnable
    (folder / options.chip).mkdir(parents=True, exist_ok=True)
    examples = runpy.run_path(str(ROOT / "conformance" / "suite.py"))["fetch"]() / "examples"
    for top in {KERNELS[name][1].split("/")[0] for name in names}:
        for path in (examples / top).rglob("*.py"):
            os.makedirs((copy := folder / "examples" / path.relative_to(examples)).parent, exist_ok=True)
            shutil.copyfile(path, copy)

    failed = 0
    for name in names:
        if not (folder / options.chip / f"{name}.json").exists():
            result = processes.alone(partial(build, name, options.chip, folder), 600)
            failed += isinstance(result, processes.Lost)
            print(name, f"FAILED: {result.why}" if result else "built", flush=True)
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    print(f"{folder} has {len(names) - failed} of {len(names)} kernels in {size / 2**20:.1f} MiB.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
