"""Links built kernels with the runtime, and with a generated table of them."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import tilelang
from tilelang import _core
from tilelang._errors import ToolchainError
from tilelang._runtime import cxx, targets, versions
from tilelang._runtime.lowering import CompiledArtifact

_RUNTIME = Path(tilelang.__file__).with_name("libtilewright_runtime.a")

_CONTENTS = """\
#include "tl_contents.h"
{definitions}
static const tl::exported::Build kBuilds[] = {{{builds}}};
static const tw_library* library() {{
  static const tw_library* const kLibrary = tl::exported::open(kBuilds, {count});
  return kLibrary;
}}
extern "C" const tw_library* tilewright_library() {{ return library(); }}
extern "C" const tw_library* {prefix}_library() {{ return library(); }}
"""


def _bytes(data: bytes) -> str:
    return '{"' + "".join(f"\\{byte:o}" for byte in data) + f'", {len(data)}}}'


def _cpu_object(artifact: CompiledArtifact, path: Path) -> list[str]:
    """Gives the new names of its entries. All else becomes private, since the objects of two levels define
    the same inline functions with different instructions, and the linker would keep just one of each."""
    level = artifact.target.attrs["level"]
    path.write_bytes(cxx.build_object(artifact._source, artifact._native.headers, level, artifact._flags))
    names = {entry: f"tl_{path.stem}_{n}" for n, (entry, *_) in enumerate(artifact._native.kernels)}
    if not (objcopy := shutil.which("objcopy")):
        raise ToolchainError("exporting needs `objcopy`; install binutils")
    options = [f"--redefine-sym={old}={new}" for old, new in names.items()]
    cxx.run([objcopy, *options, *(f"-G{new}" for new in names.values() or [path.stem]), str(path)], path)
    return list(names.values())


class _Added(NamedTuple):
    definitions: str
    lines: list[str]
    """Of the table of builds."""
    drivers: tuple[int, int] = (0, 0)


def _start(name: str, artifact: CompiledArtifact) -> str:
    return f'"{name}", {_bytes(_core.plan_as_bytes(artifact._native.plan))}'


def _add_cuda(name: str, artifact: CompiledArtifact) -> _Added:
    arch, lines = targets.built_for(artifact.target.arch), list[str]()
    chip = f"{targets.sm_of(arch)}, {ord(arch[-1]) * arch[-1].isalpha()}"
    for version in versions.for_library(artifact):
        is_fallback = bool(lines)
        built = version._build() if is_fallback else version._build_and_warn()
        code = f"{_bytes(built['cubin'])}, {_bytes(built['ptx'])}"
        lines.append(f"{{{_start(name, version)}, TW_CUDA, {chip}, nullptr, {code}, {is_fallback:d}}}")
    return _Added("", lines, _core.driver_needs(built["ptx"]))


def _add(name: str, artifact: CompiledArtifact, path: Path) -> _Added:
    if artifact.target.kind.name == "cuda":
        return _add_cuda(name, artifact)
    entries = _cpu_object(artifact, path)
    definitions = "".join(
        f'extern "C" __attribute__((visibility("hidden"))) const char {each}[];\n' for each in entries
    )
    definitions += f"static const void* const {path.stem}[] = {{{', '.join([*entries, 'nullptr'])}}};\n"
    level = targets.CPU_LEVELS.index(artifact.target.attrs["level"])
    return _Added(definitions, [f"{{{_start(name, artifact)}, TW_CPU, {level}, 0, {path.stem}}}"])


def link(
    builds: Sequence[tuple[str, CompiledArtifact]], prefix: str, soname: str
) -> tuple[bytes, tuple[int, int]]:
    """The library, and the oldest CUDA drivers that load all of its cubins and all of its PTX, or zeros."""
    with cxx.scratch_folder() as folder:
        with ThreadPoolExecutor(_core.cpu_threads()) as pool:
            jobs = [pool.submit(_add, *build, folder / f"build{n}.o") for n, build in enumerate(builds)]
        definitions, tables, drivers = zip(*(job.result() for job in jobs), strict=True)
        lines = [line for table in tables for line in table]
        contents = _CONTENTS.format(
            definitions="".join(definitions), builds=",\n".join(lines), count=len(lines), prefix=prefix
        )
        for name, text in {**_core.export_headers(), "contents.cpp": contents}.items():
            (folder / name).write_text(text)
        inputs = [folder / "contents.cpp", *sorted(folder.glob("*.o")), _RUNTIME]
        on_cpu = [artifact for _, artifact in builds if artifact.target.kind.name == "c"]
        libraries = dict.fromkeys(flag for each in on_cpu for flag in each._flags if cxx.is_for_linker(flag))
        # It is never unloaded, since its worker threads never end.
        linker = ["-Wl,--exclude-libs=ALL,-z,nodelete", "-Xlinker", f"-soname={soname}", "-pthread", "-ldl"]
        output = folder / "library.so"
        command = [*cxx.find_compiler(), "-std=c++17", "-fPIC", "-shared", *map(str, inputs), *linker]
        cxx.run([*command, *libraries, "-o", str(output)], output)
        return output.read_bytes(), max(drivers)
