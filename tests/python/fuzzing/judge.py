"""Runs a program's text on the back ends, and compares every byte of its tensors with the interpreter's.

A program defines `kernel`, with `SIZES` for what is known only at run time and `SWITCHES` for `pass_configs`.
"""

import contextlib
import itertools
import linecache
import math
import os
import re
import warnings
import zlib
from typing import NamedTuple

import ml_dtypes
import numpy as np
from formulas import PACKED

import tilelang
from tilelang import _backends, _core
from tilelang._backends.cpu import CPU_LEVELS
from tilelang._backends.cuda import nvrtc, simulated
from tilelang._runtime import host
from tilelang._runtime.params import KernelParam
from tilelang.simulator import Fault

CHIPS = ("sm_80", "sm_90a", "sm_100a")
SCALING_CHIP = "sm_120a"
"""It is tried only on the programs that have its block-scaled GEMM."""
TARGETS = ("cpu", *CHIPS)
MARGIN = 256
"""Bytes before and after each tensor, which must stay as they are."""

_files = itertools.count()


class Verdict(NamedTuple):
    kind: str
    """`right`; `unfit` if the program has no exact meaning; `refused`; or else a failure."""
    target: str = ""
    cause: str = ""
    """Stays the same while a failure is shrunk."""
    details: str = ""

    @property
    def failed(self):
        return self.kind not in ("right", "unfit", "refused")


def load(source):
    name = f"<program {next(_files)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    defined = {"__name__": "program", "SIZES": {}, "SWITCHES": {}}
    try:
        exec(compile(source, name, "exec"), defined)
    finally:
        del linecache.cache[name]
    return defined


def make_tensor(buffer, sizes):
    """Small whole numbers that depend only on the tensor's name. Gives the tensor, and all of its memory."""
    dtype, random = str(buffer.dtype), np.random.default_rng(zlib.crc32(buffer.name.encode()))
    names = {**sizes, "int64": int}
    shape, strides = ([eval(str(n), names) for n in each] for each in (buffer.shape, buffer.strides))
    count = shape[0] * strides[0] if strides else math.prod(shape)
    values = random.integers(0, 7, count) - 3 * (not dtype.startswith("u"))
    values = values.astype(getattr(ml_dtypes, dtype, dtype))
    if dtype in PACKED:
        codes = values.view(np.uint8) & 15
        values = (codes[::2] | codes[1::2] << 4).view(np.int8 if dtype == "int4" else np.uint8)
        shape, strides = [*shape[:-1], shape[-1] // 2], []
    memory = np.full(values.nbytes + 3 * MARGIN, 0x11, np.uint8)
    memory = memory[-memory.ctypes.data % MARGIN :][: values.nbytes + 2 * MARGIN].view(values.dtype)
    first = MARGIN // values.itemsize
    memory[first:-first] = values
    return np.ndarray(
        shape, values.dtype, memory.view(np.uint8), MARGIN, [n * values.itemsize for n in strides] or None
    ), memory


def make_arguments(program):
    arguments, memories = [], {}
    for param in program["kernel"].params:
        if KernelParam._of(param).is_scalar():
            arguments.append(program["SIZES"][param.name])
        else:
            tensor, memories[param.name, str(param.dtype)] = make_tensor(param, program["SIZES"])
            arguments.append(tensor)
    return arguments, memories


def values_in(memory, dtype):
    """The sign of a zero and the bits of a NaN are left open, so floats are compared as numbers."""
    if dtype == "float4_e2m1fn":
        memory = np.stack([memory & 15, memory >> 4], 1).ravel().view(ml_dtypes.float4_e2m1fn)
    return memory.astype(np.float64) if "float" in dtype else memory


def difference(got, want):
    for (name, dtype), memory in got.items():
        ours, right = values_in(memory, dtype), values_in(want[name, dtype], dtype)
        wrong = np.flatnonzero((ours != right) & ((ours == ours) | (right == right)))
        if wrong.size:
            places = wrong[:8] - MARGIN * len(ours) // memory.nbytes
            return f"{wrong.size} of `{name}`, at {places}: {ours[wrong[:8]]}, not {right[wrong[:8]]}"
    return None


def described(target):
    if target.startswith("sm_"):
        return {"kind": "cuda", "arch": target}
    return {"kind": "c", "level": cpu_levels()[-1] if target == "cpu" else target}


def lower(program, target):
    return _backends.lower(program["kernel"], described(target), pass_configs=program["SWITCHES"])


def build_for_cpu(program, target):
    """The interpreter has found no race and no stray access, so a warning of one is false."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        return tilelang.compile(program["kernel"], target=described(target), pass_configs=program["SWITCHES"])


def build_for_chip(program, chip, assemble):
    """Unless asked to `assemble`, it stops at the PTX, which is all that the simulator needs."""
    artifact = lower(program, chip)
    native = artifact._native
    arch = chip if assemble else chip.replace("sm_", "compute_")
    ptx = nvrtc.build(artifact._source, native.headers, arch, False, [])["ptx"]
    return _core.Executable.in_simulator(native.plan, host, simulated.launcher(ptx, native.kernels)).call


def cpu_levels():
    return CPU_LEVELS[: _core.cpu_level() + 1]


def try_on(target, program, want, assemble):
    arguments, got = make_arguments(program)
    try:
        if target.startswith("sm_"):
            build_for_chip(program, target, assemble)(*arguments)
        else:
            build_for_cpu(program, target)(*arguments)
    except tilelang.CompileError as error:
        return Verdict("crash" if error.code == "internal" else "refused", target, error.code, str(error))
    except Fault as fault:
        return Verdict("fault", target, fault.kind, str(fault))
    except Exception as error:
        return Verdict("crash", target, type(error).__name__, str(error))
    wrong = difference(got, want)
    return Verdict("wrong", target, "", wrong) if wrong else Verdict("right")


def distinct(where, program, dice):
    """Of the chips that get the same code, one stands for all. Newer ones always include more headers."""
    alike = {}
    for target in where:
        text = target
        if target in CHIPS:
            with contextlib.suppress(tilelang.CompileError):
                text = re.sub(rb"#include.*\n", b"", lower(program, target)._source)
        alike.setdefault(text, []).append(target)
    return [targets[dice % len(targets)] for targets in alike.values()]


def judge(source, where=TARGETS, assemble=False):
    """The first failure on any of the targets `where`, which may name CPU levels; else the first refusal."""
    os.environ["TILELANG_VERIFY_IR"] = "1"
    try:
        program = load(source)
        arguments, want = make_arguments(program)
        if not _core.interpret(program["kernel"]._ir, *arguments):
            return Verdict("unfit", "interpreter", "inexact")
    except tilelang.CompileError as error:
        kind = {"undefined": "unfit", "internal": "crash"}.get(error.code, "refused")
        return Verdict(kind, "interpreter", error.code, str(error))
    verdict = Verdict("right")
    if "mma_gemm_blockscaled" in source and CHIPS[-1] in where:
        where = [*where, SCALING_CHIP]
    for target in distinct(where, program, zlib.crc32(source.encode())):
        found = try_on(target, program, want, assemble)
        if found.failed:
            return found
        verdict = found if verdict.kind == "right" else verdict
    return verdict
