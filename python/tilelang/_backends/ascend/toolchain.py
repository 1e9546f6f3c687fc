"""Builds Ascend kernels with Huawei's compiler, finds its runtime, and launches in the pipe simulator."""

from __future__ import annotations

import functools
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tilelang import _core, env
from tilelang._errors import ToolchainError
from tilelang._runtime import cache, includes
from tilelang._runtime.scratch import scratch_folder

_FLAGS = ["-O2", "-fPIC", "-std=c++20", "-mllvm", "-cce-aicore-dcpreload-args=false", "--cce-aicore-only"]
_LINK_FLAGS = ["-m", "aicorelinux", "-Ttext", "0"]

HOW_TO_SIMULATE = "set TILELANG_SIMULATE=1 to run it on CPU tensors, in the pipe simulator"

OLDEST_CANN = (9, 2)
"""The first release that has all the calls of the C interface that kernels make."""


def find_release() -> tuple[int, int] | None:
    """The release of the CANN toolkit that `set_env.sh` has chosen, where its files say."""
    home = os.environ.get("ASCEND_HOME_PATH")
    for pattern in ("*-linux/ascend_*_install.info", "compiler/version.info") if home else ():
        for path in sorted(Path(str(home)).glob(pattern)):
            if found := re.search(r"^version=(\d+)\.(\d+)", path.read_text(errors="replace"), re.I | re.M):
                return int(found[1]), int(found[2])
    return None


def check_release() -> None:
    if (release := find_release()) and release < OLDEST_CANN:
        found, needed = (".".join(map(str, each)) for each in (release, OLDEST_CANN))
        raise ToolchainError(f"Ascend kernels need CANN {needed} or later, but $ASCEND_HOME_PATH has {found}")


def find_runtime() -> bytes:
    """The path of ACL's library, or its name for the system's loader to look for."""
    path = os.path.join(os.environ.get("ASCEND_HOME_PATH", ""), "lib64", "libascendcl.so")
    return os.fsencode(path if os.path.isabs(path) and os.path.isfile(path) else "libascendcl.so")


def find_compiler() -> str | None:
    home = os.environ.get("BISHENG_HOME")
    return (home and shutil.which("bisheng", path=os.path.join(home, "bin"))) or shutil.which("bisheng")


def build(source: bytes, headers: Mapping[str, bytes], arch: str, flags: Sequence[str]) -> cache.Parts:
    compiler = find_compiler()
    if not compiler:
        raise ToolchainError(
            "building an Ascend kernel needs `bisheng` from Huawei's CANN toolkit, which is neither in "
            f"$BISHENG_HOME/bin nor on the path; install CANN, or {HOW_TO_SIMULATE}"
        )
    check_release()
    linker = shutil.which("ld.lld", path=os.path.dirname(compiler)) or shutil.which("ld.lld")
    if not linker:
        raise ToolchainError(f"CANN's `ld.lld` is neither beside {compiler} nor on the path")
    commands = [
        [compiler, *_FLAGS, f"--npu-arch={arch}", *flags, "kernel.asc", "-o", "kernel.o"],
        [linker, *_LINK_FLAGS, "kernel.o", "-o", "kernel.bin"],
    ]

    def run() -> cache.Parts:
        import subprocess

        with scratch_folder() as folder:
            for name, text in {**headers, "kernel.asc": source}.items():
                (folder / name).write_bytes(text)
            for command in commands:
                words = [str(folder / word) if word.startswith("kernel.") else word for word in command]
                done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False)
                if done.returncode != 0 or not os.path.isfile(words[-1]):
                    log = done.stderr.decode(errors="replace").replace(f"{folder}{os.sep}", "")
                    raise ToolchainError(f"{command[0]} did not build the kernel:\n{log[:8000]}")
            return {"binary": (folder / "kernel.bin").read_bytes()}

    if includes.may_be_the_users(source, headers, flags):
        return run()
    tools = [cache.identity(compiler), cache.identity(linker)]
    return cache.cached([*tools, *commands[0], source, *headers.values()], run)


@functools.cache
def build_for_host(source: bytes) -> int | str:
    """For the simulator: the address of the source's function `tl_call`, or else why there is none."""
    import ctypes

    from tilelang._backends.cpu import cxx

    try:
        with scratch_folder() as folder:
            (folder / "call.so").write_bytes(cxx.build(source, {}, "portable", [])["library"])
            library = ctypes.CDLL(str(folder / "call.so"))
    except (ToolchainError, OSError) as error:
        return str(error)
    return ctypes.cast(library.tl_call, ctypes.c_void_p).value or 0


def _describe(argument: Any) -> Any:
    """A scalar's bits, or a tensor's address and the bytes from there to the end of its last element."""
    if isinstance(argument, bytes):
        return int.from_bytes(argument, "little")
    _, address, element_bytes, shape, strides, *_ = argument
    last = sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
    return address, 0 if 0 in shape else last + element_bytes


def launcher(
    compiled: Any,
    seed: int | None = None,
    readings: list[Any] | None = None,
    without: tuple[int, str] = (0, ""),
) -> Callable[[int, Sequence[int], list[Any]], None]:
    """For tests, `readings` gets the registers of each call, and `without` leaves out a handshake's calls."""

    from tilelang.simulator._ignore import ignored_in

    def launch(number: int, grid: Sequence[int], arguments: list[Any]) -> None:
        order = int(env.TILELANG_SIMULATE_SEED or 0) % 2**64 if seed is None else seed
        values = [*map(_describe, arguments)]
        ignored = ignored_in(_core.ascend.symbol(compiled, number))

        def ignores(file: str, line: int) -> bool:
            return any(file.endswith(each.file) and each.first <= line <= each.last for each in ignored)

        read = _core.ascend.simulate(
            compiled, number, grid[0], values, order, ignores, readings is not None, *without
        )
        if readings is not None:
            readings.extend(read)

    return launch
