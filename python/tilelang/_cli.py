"""The `tilewright` command."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

import tilelang
from tilelang import _backends, _core, _pose, _provides, env
from tilelang._backends.ascend import toolchain as cann
from tilelang._backends.cpu import CPU_LEVELS, cxx
from tilelang._backends.cuda import nvrtc
from tilelang._backends.cuda.arch import built_for
from tilelang._errors import ExportError
from tilelang._runtime import posed
from tlsp import _native as tlsp


def _cpu() -> str:
    return f"{CPU_LEVELS[_core.cpu_level()]}, {_core.cpu_threads()} threads"


def _compiler() -> str:
    command = cxx.find_compiler()
    done = subprocess.run(
        [*command, "--version"], capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"`{command[0]} --version` fails; {cxx.HOW_TO_INSTALL}")
    return f"{done.stdout.partition(os.linesep)[0]} at {command[0]}"


def _nvrtc() -> str:
    found = nvrtc.find(built_for(_backends.resolve("cuda").arch))
    return f"{found.version[0]}.{found.version[1]} at {found.path}"


def _driver() -> str:
    version = _core.cuda_driver_version()
    names = ", ".join(f"{name} (sm_{sm})" for name, sm in _core.gpus())
    return f"CUDA {version // 1000}.{version % 1000 // 10}; {names or 'no GPU'}"


def _cann() -> str:
    compiler = cann.find_compiler()
    if not compiler:
        raise RuntimeError("`bisheng` is neither in $BISHENG_HOME/bin nor on the path; only NPUs need it")
    cann.check_release()
    release = cann.find_release()
    return f"{'.'.join(map(str, release)) if release else 'unknown release'}, with {compiler}"


def _npus() -> str:
    version, count = _core.npus(cann.find_runtime())
    return f"ACL {version}; {count or 'no'} NPU{'s' * (count > 1)}"


def _package() -> str:
    if rival := _provides.rival():
        raise RuntimeError(
            f"TileLang {rival} is installed too, and both provide the package `tilelang`; "
            "uninstall tilewright and then tilelang, and install tilewright again"
        )
    return os.path.dirname(tilelang.__file__)


def _cache() -> str:
    return env.get_cache_write_dir() if env.is_cache_enabled() else "disabled"


def doctor() -> int:
    """Fails if the package clashes with TileLang's, or if kernels can run on no kind of processor."""
    checks: dict[str, Callable[[], str]] = {
        "package": _package,
        "CPU": _cpu,
        "C++ compiler": _compiler,
        "NVRTC": _nvrtc,
        "CUDA driver": _driver,
        "CANN": _cann,
        "NPU runtime": _npus,
        "cache": _cache,
        "default target": lambda: str(_backends.resolve(None)),
    }
    failed = set()
    for name, check in checks.items():
        try:
            print(f"ok   {name}: {check()}")
        except (RuntimeError, OSError, ValueError) as problem:
            failed.add(name)
            print(f"no   {name}: {problem}")
    can_run = "C++ compiler" not in failed or any(
        not failed & needs for needs in ({"NVRTC", "CUDA driver"}, {"CANN", "NPU runtime"})
    )
    return 0 if can_run and not failed & {"package", "default target"} else 1


def _add_program(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the script or module, and its arguments")


def _check_program(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if not options.command:
        parser.error("name a script, or a module after -m")
    if not options.is_module and not os.path.exists(options.command[0]):
        parser.error(f"there is no file {options.command[0]!r}")


def _add_run(commands: Any) -> None:
    summary = "run a program that was written for a GPU or an NPU, on a machine with none"
    usage = "%(prog)s [--simulate | --cpu-only] [--arch ARCH] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser = commands.add_parser("run", help=summary, description=summary, usage=usage)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--simulate", action="store_true", help="run the kernels' PTX in the simulator")
    where.add_argument("--cpu-only", action="store_true", help="do not check that kernels lower for the GPU")
    chips = f"the chip to pose as: by default sm_90, or {_pose.NPU} for a script that is written for Ascend"
    parser.add_argument("--arch", choices=_pose.ARCHS, help=chips)
    _add_program(parser)

    def run(options: argparse.Namespace) -> int:
        _check_program(parser, options)
        arch = options.arch or _pose.arch_for(options.command)
        if arch == _pose.NPU and options.cpu_only:
            parser.error("Ascend kernels run only in the pipe simulator, so leave out --cpu-only")
        _pose.start(arch=arch, simulate=options.simulate, lower=not options.cpu_only)
        _pose.run_main(options.command, options.is_module)
        return 0

    parser.set_defaults(run=run)


def _add_profile(commands: Any) -> None:
    summary = "run a program without a GPU, and estimate how long each of its kernels would take on one"
    usage = "%(prog)s [--gpu GPU] [--timeline] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser = commands.add_parser("profile", help=summary, description=summary, usage=usage)
    parser.add_argument("--gpu", default="H100", help="such as A100 or H200; by default, %(default)s")
    parser.add_argument("--timeline", action="store_true", help="also draw what the first block's warps do")
    _add_program(parser)

    def run(options: argparse.Namespace) -> int:
        from tilelang._profile import Profile
        from tilelang.simulator import gpu_model

        _check_program(parser, options)
        try:
            gpu = gpu_model(options.gpu)
        except ValueError as error:
            parser.error(str(error))
        profile = Profile(gpu)
        posed.watcher = profile.watch
        _pose.start(arch=f"sm_{gpu.sm}", simulate=False, lower=True)
        try:
            _pose.run_main(options.command, options.is_module)
        finally:  # What has run is worth knowing even if the program fails or exits.
            print(f"\n{profile.report(options.timeline)}")
        return 0

    parser.set_defaults(run=run)


def _add_source_commands(commands: Any) -> None:
    """These read a file as the language server does, without running it."""
    check = commands.add_parser("check", help="print the errors in files or folders, without running them")
    check.add_argument("path", nargs="+")
    check.add_argument("--json", action="store_true", help="print one JSON list")
    check.add_argument("--strict", action="store_true", help="also fail unless every kernel was compiled")
    check.set_defaults(
        run=lambda o: tlsp.run("check", path=o.path, target=o.target, json=o.json, strict=o.strict)
    )
    source = commands.add_parser("compile", help="print the generated source of a file's kernels")
    source.add_argument("path")
    source.add_argument("--kernel", help="only the kernel of this name")
    source.set_defaults(run=lambda o: tlsp.run("compile", path=o.path, target=o.target, kernel=o.kernel))
    for command in (check, source):
        command.add_argument("--target", default="cuda", help="for kernels that name none: cuda, c or ascend")


def _add_export(commands: Any) -> None:
    summary = "write a file's kernels as a shared library with a C header"
    parser = commands.add_parser("export", help=summary, description=summary)
    parser.add_argument("path", help="a Python file, which is run as a module")
    parser.add_argument("-o", "--output", help="the library (libFILE.so)")
    kernels = "a kernel of the file, or one made as in small=gemm(64); by default all that need no argument"
    parser.add_argument("--kernel", action="append", default=[], metavar="NAME[=EXPRESSION]", help=kernels)
    parser.add_argument(
        "--target", action="append", default=[], help="c, or a chip such as sm_80; may be repeated"
    )

    def run(options: argparse.Namespace) -> int:
        from tilelang._export.command import export_file

        if not os.path.isfile(options.path):
            parser.error(f"there is no file {options.path!r}")
        try:
            export_file(options.path, options.output, options.kernel, options.target)
        except (tilelang.CompileError, tilelang.ToolchainError, ExportError, OSError) as error:
            parser.exit(1, f"{error}\n")
        return 0

    parser.set_defaults(run=run)


def _add_provide(commands: Any) -> None:
    summary = "tell pip and uv which release of TileLang this stands for, for a library that pins one"
    parser = commands.add_parser("provide", help=summary, description=summary)
    parser.add_argument("release", nargs="?", default=tilelang.__version__, help="by default, %(default)s")

    def run(options: argparse.Namespace) -> int:
        try:
            _package()
            print(f"installers now see tilelang {_provides.provide(options.release)}")
        except (ValueError, RuntimeError, OSError, metadata.PackageNotFoundError) as error:
            parser.exit(1, f"{error}\n")
        return 0

    parser.set_defaults(run=run)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tilewright", description="A compiler for TileLang kernels.")
    commands = parser.add_subparsers(required=True, metavar="command")
    summary = "check the C++ compiler, NVRTC, the CUDA driver, CANN and the installation"
    commands.add_parser("doctor", help=summary, description=summary).set_defaults(run=lambda _: doctor())
    _add_source_commands(commands)
    _add_run(commands)
    _add_profile(commands)
    _add_export(commands)
    _add_provide(commands)
    options = parser.parse_args(argv)
    return int(options.run(options))


if __name__ == "__main__":
    sys.exit(main())
