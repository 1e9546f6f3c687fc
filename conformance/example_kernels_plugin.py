"""The pytest side of `example_kernels.py`: watches each kernel being made and first called."""

import collections
import contextlib
import hashlib
import inspect
import json
import os
import pickle
import time
import types
from pathlib import Path

import torch

import tilelang
from tilelang import _core
from tilelang._runtime import JITKernel, cxx, host, posed, simulated
from tilelang.jit import JITImpl

FOLDER = Path(os.environ["EXAMPLE_KERNELS"])
# A kernel that the first chip cannot run is built for the next.
ARCHS = list(dict.fromkeys([os.environ["EXAMPLE_ARCH"], "sm_90a"]))
FIRST_BLOCKS = (2, 2, 2)

seen = set()
forms = collections.Counter()
calls = []


def record(key, **fields):
    with (FOLDER / "kernels").open("a") as log:
        print(json.dumps({"key": key, **fields}), file=log)


def brief(error):
    return " ".join(str(error).split())[:400]


def portable(value):
    if isinstance(value, torch.Tensor):
        return "tensor", (tuple(value.shape), value.stride(), value.dtype)
    return ("dtype", str(value)) if isinstance(value, tilelang.DataType) else ("plain", value)


def save_recipe(key, function, args, kwargs):
    recipe = {"file": inspect.getfile(function), "name": function.__qualname__}
    recipe.update(args=[*map(portable, args)], kwargs={name: portable(each) for name, each in kwargs.items()})
    with contextlib.suppress(TypeError, AttributeError, pickle.PicklingError):
        (FOLDER / f"{key}.recipe").write_bytes(pickle.dumps(recipe))


def noting_call(method):
    def call(self, /, *args, **kwargs):
        calls.append((self.__wrapped__, args, kwargs))
        try:
            return method(self, *args, **kwargs)
        finally:
            calls.pop()

    return call


def zeroed(*args):
    tensor = host.allocate(*args)
    tensor.untyped_storage().fill_(0)
    return tensor


ZEROING = types.SimpleNamespace(allocate=zeroed)


def first_blocks_on_cpu(kernel):
    artifact = kernel._lower("c")
    with cxx.scratch_folder() as folder:
        (path := folder / "kernel.so").write_bytes(artifact._build()["library"])
        plan = artifact._native.plan.within(FIRST_BLOCKS)
        return _core.Executable.on_cpu(plan, ZEROING, os.fsencode(path)).call


def tensors_after(call, args):
    copies = [
        torch.empty_strided(x.shape, x.stride(), dtype=x.dtype).copy_(x) if isinstance(x, torch.Tensor) else x
        for x in args
    ]
    result = call(*copies)
    results = result if isinstance(result, list) else [result]
    return [each for each in (*copies, *results) if isinstance(each, torch.Tensor)]


def difference(simulator, cpu):
    """None if they agree as far as the order of sums, TF32 and the order of atomics allow."""
    if torch.equal(*(x.contiguous().view(-1).view(torch.uint8) for x in (simulator, cpu))):
        return None
    if not cpu.is_floating_point() or cpu.dtype == torch.float4_e2m1fn_x2:
        rows = (x.view(torch.uint8) if x.is_floating_point() else x for x in (simulator, cpu))
        return None if torch.equal(*(x.sort().values for x in rows)) else "integers differ"
    ours, theirs = simulator.float(), cpu.float()
    finite = theirs.isfinite()
    if not torch.allclose(ours[~finite], theirs[~finite], equal_nan=True):
        return "infinities differ"
    ours, theirs = ours[finite], theirs[finite]
    # A value that is almost a tie may round either way, which is a whole step of an 8-bit float.
    allowed = 0.01 * theirs.abs().max() + torch.finfo(cpu.dtype).eps * theirs.abs()
    worst = ((ours - theirs).abs() / allowed).max().item()
    return None if worst <= 1 else f"{worst:.3g} times the tolerance"


def compare(key, kernel, artifact, ptx, args):
    native = artifact._native
    launch = simulated.launcher(ptx, native.kernels)
    try:
        in_simulator = _core.Executable.in_simulator(native.plan.within(FIRST_BLOCKS), ZEROING, launch).call
        first = tensors_after(in_simulator, args)
        second = tensors_after(first_blocks_on_cpu(kernel), args)
    except (tilelang.ToolchainError, tilelang.ArgumentError):
        return  # It brings CUDA C of its own, or the test means to pass something wrong.
    except Exception as error:
        return record(key, disagreement=brief(error))
    for position, pair in enumerate(zip(first, second, strict=True)):
        if found := difference(*pair):
            return record(key, disagreement=f"tensor {position}: {found}")
    record(key, agrees=True)


def watch(kernel):
    frame = next(each for each in inspect.stack(0) if "/examples/" in each.filename)
    function = calls[-1][0] if calls else None
    file, own_name = (
        (inspect.getfile(function), function.__name__) if function else (frame.filename, frame.function)
    )
    name = f"{file.rpartition('/examples/')[2]}::{own_name}"
    key = hashlib.sha256(f"{name}{kernel.prim_func.script()}{kernel.pass_configs}".encode()).hexdigest()[:16]
    if key in seen:
        return
    seen.add(key)
    for arch in ARCHS:
        start = time.process_time()
        try:
            artifact = kernel._lower({"kind": "cuda", "arch": arch})
            tilelang.disable_cache()
            ptx = artifact._build()["ptx"]
            break
        except (tilelang.CompileError, tilelang.ToolchainError) as error:
            if (
                arch == ARCHS[-1]
                or not isinstance(error, tilelang.CompileError)
                or "sm_" not in error.message
            ):
                return record(key, name=name, failure=brief(error))
            record(key, name=name, needs_more=error.message)
        finally:
            tilelang.enable_cache()
    record(key, name=name, seconds=time.process_time() - start)
    if calls and arch == "sm_80":
        save_recipe(key, *calls[-1])
    forms[name] += 1
    if forms[name] > int(os.environ["EXAMPLE_VARIANTS"]):
        return
    usual = kernel._call

    def first_call(*args):
        kernel._call = usual
        if posed.capture is None:
            with torch.no_grad(), torch._C.DisableTorchFunction():
                compare(key, kernel, artifact, ptx, args)
        return usual(*args)

    kernel._call = first_call


def pytest_configure():
    construct = JITKernel.__init__

    def construct_and_watch(self, *args, **kwargs):
        try:
            construct(self, *args, **kwargs)
        finally:
            if hasattr(self, "_call"):  # Even if it then failed to build.
                watch(self)

    JITKernel.__init__ = construct_and_watch
    JITImpl.__call__, JITImpl.compile = noting_call(JITImpl.__call__), noting_call(JITImpl.compile)
