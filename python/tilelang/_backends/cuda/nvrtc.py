"""Builds CUDA kernels with NVRTC, which needs neither a GPU nor a toolkit.

NVIDIA's cuda-pathfinder and cuda-bindings always use the NVRTC that is already loaded, and importing PyTorch
loads its own. That one may not know the chip, so this module chooses the library and calls it through ctypes.
"""

from __future__ import annotations

import ctypes
import functools
import glob
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tilelang import _core, env
from tilelang._backends.cuda import extra_headers
from tilelang._backends.cuda.arch import sm_of
from tilelang._errors import ToolchainError
from tilelang._runtime import cache, devices, includes

HOW_TO_INSTALL = (
    'run `pip install "tilewright[cuda]"`, or set CUDA_HOME to a CUDA toolkit of version 12.8 or later'
)

# These wheels have other names than CUDA 12's, so they leave the NVRTC that PyTorch pins in place.
_HOW_TO_UPGRADE = 'run `pip install --upgrade "nvidia-cuda-nvrtc>=13" "nvidia-cuda-runtime>=13"`'

_OLDEST = (12, 8)
_FIRST_WITH_FAMILIES = (12, 9)  # Such as sm_100f.
_FIRST_WITH_A_CACHE = (12, 9)
_FIRST_TO_KNOW = {88: (13, 0), 103: (12, 9), 110: (13, 0), 121: (12, 9)}
_MAJORS = (13, 12)

# Options of nvcc that programs commonly pass, and that NVRTC refuses or has no use for.
_ONLY_FOR_NVCC: tuple[str, ...] = (
    "-O",
    "-L",
    "-l",
    "--expt-",
    "-expt-",
    "--extended-lambda",
    "-gencode",
    "-arch",
)
_ONLY_FOR_NVCC += ("--compiler-options", "-Xcompiler", "-W")


class Nvrtc(NamedTuple):
    path: str
    version: tuple[int, int]
    library: ctypes.CDLL
    include_folders: list[str]


def _installations(major: int) -> Iterator[tuple[str, str]]:
    """Folders that may hold the library, each with the folder of CUDA's headers: wheels, then toolkits."""
    for site in sys.path:
        wheels = os.path.join(site, "nvidia")
        yield os.path.join(wheels, f"cu{major}", "lib"), os.path.join(wheels, f"cu{major}", "include")
        yield os.path.join(wheels, "cuda_nvrtc", "lib"), os.path.join(wheels, "cuda_runtime", "include")
    for root in filter(None, (env.CUDA_HOME, os.environ.get("CUDA_PATH"), "/usr/local/cuda", sys.prefix)):
        for name in ("lib64", "lib"):
            yield os.path.join(root, name), os.path.join(root, "include")


def _open(path: str, folder: str) -> Nvrtc:
    library = ctypes.CDLL(path)
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    library.nvrtcGetErrorString.restype = ctypes.c_char_p
    # NVRTC opens its built-ins by bare name, which finds them only if they are loaded or on the path.
    pattern = os.path.join(
        glob.escape(os.path.dirname(path)), f"libnvrtc-builtins.so.{major.value}.{minor.value}"
    )
    for builtins in glob.glob(pattern):
        ctypes.CDLL(builtins)
    folders = [each for each in (folder, os.path.join(folder, "cccl")) if os.path.isdir(each)]
    return Nvrtc(path, (major.value, minor.value), library, folders)


def _knows(nvrtc: Nvrtc, arch: str) -> bool:
    count = ctypes.c_int()
    nvrtc.library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    chips = (ctypes.c_int * count.value)()
    nvrtc.library.nvrtcGetSupportedArchs(chips)
    return sm_of(arch) in chips and (arch[-1] != "f" or nvrtc.version >= _FIRST_WITH_FAMILIES)


def _advice_for(arch: str, tried: Sequence[Nvrtc]) -> str:
    found = " or ".join(f"NVRTC {each.version[0]}.{each.version[1]} ({each.path})" for each in tried)
    first = _FIRST_TO_KNOW.get(sm_of(arch), _FIRST_WITH_FAMILIES if arch[-1] == "f" else None)
    if first is None or max(each.version for each in tried) >= first:
        return f"{arch} is not known to {found}; check the name, or if the chip is new, {_HOW_TO_UPGRADE}"
    return (
        f"{arch} needs NVRTC {first[0]}.{first[1]} or later, and is not known to {found}; {_HOW_TO_UPGRADE}, "
        "or set CUDA_HOME to a CUDA toolkit that is new enough"
    )


@functools.cache
def find(arch: str | None = None) -> Nvrtc:
    """The newest NVRTC that knows `arch`, among those whose output the driver can load if there are such."""
    driver_major = _core.cuda_driver_version() // 1000 if devices.gpus() else max(_MAJORS)
    problems, tried = [], dict[str, Nvrtc]()
    for major in sorted(_MAJORS, key=lambda major: major > driver_major):
        for folder, include_folder in _installations(major):
            path = os.path.join(folder, f"libnvrtc.so.{major}")
            if not os.path.exists(path):
                continue
            try:
                nvrtc = _open(path, include_folder)
            except OSError as error:
                problems.append(f"; {error}")
                continue
            if nvrtc.version < _OLDEST:
                problems.append(f"; {path} is version {nvrtc.version[0]}.{nvrtc.version[1]}")
            elif arch is None or _knows(nvrtc, arch):
                return nvrtc
            else:
                tried[os.path.realpath(path)] = nvrtc
    if arch and tried:
        raise ToolchainError(_advice_for(arch, [*tried.values()]))
    raise ToolchainError(f"CUDA kernels need NVRTC, and none was found{''.join(problems)}; {HOW_TO_INSTALL}")


def _strings(items: Sequence[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(items))(*items)


def _compile(
    library: ctypes.CDLL, source: bytes, headers: Mapping[str, bytes], options: list[str]
) -> cache.Parts:
    def check(status: int, log: bytes = b"") -> None:
        if status != 0:
            reason = library.nvrtcGetErrorString(status).decode()
            text = log.decode(errors="replace")[:8000]
            if 'namespace "tl" has no member' in text:
                text += f"help: if it is one of TileLang's, it is not built; {extra_headers.WHAT_THERE_IS}"
            raise ToolchainError(f"NVRTC did not build the kernel ({reason}):\n{text}")

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        check(getattr(library, f"nvrtcGet{what}Size")(program, ctypes.byref(size)))
        data = ctypes.create_string_buffer(size.value)
        check(getattr(library, f"nvrtcGet{what}")(program, data))
        return data.raw

    program = ctypes.c_void_p()
    texts, names = _strings(list(headers.values())), _strings([name.encode() for name in headers])
    check(library.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel.cu", len(headers), texts, names))
    try:
        status = library.nvrtcCompileProgram(program, len(options), _strings([*map(os.fsencode, options)]))
        log = fetch("ProgramLog").rstrip(b"\0")
        check(status, log)
        return {"cubin": fetch("CUBIN"), "ptx": fetch("PTX").rstrip(b"\0"), "log": log}
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))


def build(
    source: bytes, headers: Mapping[str, bytes], arch: str, fast_math: bool, flags: Sequence[str]
) -> cache.Parts:
    nvrtc = find(arch.replace("compute_", "sm_"))
    options = [f"-arch={arch}", "-lineinfo", "--ptxas-options=-v"]
    added = extra_headers.additions(source, headers, flags, nvrtc.include_folders)
    headers, folders = {**headers, **added.headers}, [*nvrtc.include_folders, *added.folders]
    options += added.options
    if nvrtc.version >= _FIRST_WITH_A_CACHE:
        options.append("--no-cache")  # A hit in the driver's cache would skip ptxas, and so lose its log.
    for flag in flags:
        name, _, value = flag.partition("=")
        if name in ("-Xptxas", "--ptxas-options") and value:
            # nvcc takes a list here, and NVRTC one option at a time.
            options += [f"--ptxas-options={each}" for each in value.split(",")]
        elif not flag.startswith(_ONLY_FOR_NVCC):
            options.append(flag.replace("-Xptxas", "--ptxas-options"))
    if any(flag.lstrip("-") == "fmad=false" for flag in flags):
        options.append("-DTL_NEVER_FUSE")
    if fast_math and not any(flag.lstrip("-") == "use_fast_math" for flag in flags):
        options.append("--use_fast_math")
    options += [f"-I{folder}" for folder in folders]
    run = functools.partial(_compile, nvrtc.library, source, headers, list(dict.fromkeys(options)))
    # NVRTC cannot say which files it reads, so what may come from the user's is not kept.
    if includes.may_be_the_users(source, headers, flags):
        return run()
    tools = map(cache.identity, [nvrtc.path, *folders])
    return cache.cached([*tools, *options, *headers, *headers.values(), source], run)
