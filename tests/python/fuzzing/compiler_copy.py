"""A copy of the compiler, to change or instrument while the checkout stays as it is."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


class CompilerCopy:
    def __init__(self, folder, *options):
        self.folder = Path(folder).absolute()
        self.build_folder = self.folder / "build"
        built = shutil.ignore_patterns("*.so", "*.a", "_bin")
        for name in ("cmake", "python", "src"):
            shutil.copytree(ROOT / name, self.folder / name, dirs_exist_ok=True, ignore=built)
        shutil.copy2(ROOT / "CMakeLists.txt", self.folder)
        options += ("-DTILEWRIGHT_PYTHON=ON", "-DTILEWRIGHT_LSP=OFF", f"-DPython_EXECUTABLE={sys.executable}")
        self._cmake("-S", self.folder, "-B", self.build_folder, "-G", "Ninja", *options)

    def _cmake(self, *arguments):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)

    def build(self):
        self._cmake("--build", self.build_folder, "--target", "_core")

    def python(self, *arguments, **options):
        """Runs Python in this folder's `tilelang`, with the fuzzer's modules in reach."""
        path = os.pathsep.join([str(self.folder / "python"), str(Path(__file__).parent)])
        environment = {**os.environ, "PYTHONPATH": path}
        return subprocess.run([sys.executable, *arguments], env=environment, **{"check": True, **options})
