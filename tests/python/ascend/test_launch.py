"""Building and launching, against stand-ins for Huawei's compiler and runtime."""

import ctypes
import gc
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilelang
import tilelang.ascend.language as T
from tilelang._backends.cpu import cxx


@pytest.fixture(scope="module")
def cann(tmp_path_factory):
    home = tmp_path_factory.mktemp("cann")
    for folder in ("bin", "lib64", "compiler"):
        (home / folder).mkdir()
    for tool in ("bisheng", "ld.lld"):
        (home / "bin" / tool).write_text('#!/bin/sh\nfor last; do :; done\nprintf binary > "$last"\n')
        (home / "bin" / tool).chmod(0o755)
    source, library = Path(__file__).parent / "toolkit" / "acl.cpp", home / "lib64" / "libascendcl.so"
    subprocess.run([*cxx.find_compiler(), "-shared", "-fPIC", source, "-o", library], check=True)
    return home


@pytest.fixture
def acl(cann, monkeypatch):
    monkeypatch.delenv("TILELANG_SIMULATE")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(cann))
    monkeypatch.setenv("BISHENG_HOME", str(cann))
    (cann / "compiler" / "version.info").write_text("Version=9.2.0\n")
    library = ctypes.CDLL(str(cann / "lib64" / "libascendcl.so"))
    library.take_calls.restype = ctypes.c_char_p
    gc.collect()
    library.take_calls()
    return library


class OnNpu:
    """An array that DLPack says is on an NPU."""

    def __init__(self, npu):
        self.array, self.npu = np.zeros((4, 64), np.float32), npu

    def __dlpack_device__(self):
        return 12, self.npu

    def __dlpack__(self, **_):
        capsule = self.array.__dlpack__()
        contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = contents(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.memmove(tensor + 8, struct.pack("ii", *self.__dlpack_device__()), 8)
        return capsule


@T.prim_func
def scale(X: T.Tensor((4, 64), T.float32), factor: T.float32, Y: T.Tensor((4, 64), T.float32)):
    with T.Kernel(4) as row:
        x = T.alloc_shared((64,), T.float32)
        T.copy(X[row, :], x)
        with T.SimtVF(64):
            for i in T.Parallel(64):
                x[i] *= factor
        T.copy(x, Y[row, :])


def test_a_kernel_is_loaded_once_on_the_npu_of_its_tensors(acl):
    kernel, x, y = tilelang.compile(scale, target="ascend"), OnNpu(1), OnNpu(1)
    kernel(x, 1.5, y)
    kernel(x, 1.5, y)
    launch = f"launch 4 {struct.pack('QQf4x', x.array.ctypes.data, y.array.ctypes.data, 1.5).hex()} 2=256"
    first = ["device 1", "load binary", "find scale_kernel", launch, "device 0"]
    assert acl.take_calls().decode().splitlines() == [*first, "device 1", launch, "device 0"]


def test_an_error_of_the_runtime_is_raised(acl):
    result = ctypes.c_int.in_dll(acl, "launch_result")
    result.value = 507015
    try:
        with pytest.raises(RuntimeError, match="launch 4 blocks.*507015, the stand-in says no"):
            tilelang.compile(scale, target="ascend")(OnNpu(0), 1.0, OnNpu(0))
    finally:
        result.value = 0


@pytest.mark.parametrize("other", [OnNpu(1), np.zeros((4, 64), np.float32)])
def test_all_tensors_are_on_one_npu(acl, other):
    with pytest.raises((TypeError, ValueError, RuntimeError), match="`Y`"):
        tilelang.compile(scale, target="ascend")(OnNpu(0), 1.0, other)
    assert b"launch" not in acl.take_calls()


def test_an_old_release_of_cann_is_named(acl, cann):
    (cann / "compiler" / "version.info").write_text("Version=8.5.0\n")
    with pytest.raises(RuntimeError, match=r"CANN 9\.2 or later.*8\.5"):
        tilelang.compile(scale, target="ascend")(OnNpu(0), 1.0, OnNpu(0))


def command(*words):
    line = [sys.executable, "-m", "tilelang._cli", *words]
    return subprocess.run(line, env=os.environ, capture_output=True, text=True, check=False)


def test_doctor_reports_the_toolkit_and_the_npus(acl):
    report = command("doctor").stdout
    assert "9.2" in report and "2 NPUs" in report, report


def test_run_poses_as_an_npu_for_a_script_that_wants_one(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.delenv("TILELANG_SIMULATE")
    (tmp_path / "script.py").write_text("""
import torch, torch_npu, tilelang
import tilelang.ascend.language as T

@T.prim_func
def main(X: T.Tensor((64,), T.float32), Y: T.Tensor((64,), T.float32)):
    with T.Kernel(1):
        x = T.alloc_shared((64,), T.float32)
        T.copy(X, x)
        T.copy(x, Y)

y = tilelang.compile(main, out_idx=-1)(torch.arange(64.0).npu())
torch.npu.synchronize()
print(torch.npu.is_available(), y.cpu().sum().item())
""")
    done = command("run", str(tmp_path / "script.py"))
    assert "True 2016.0" in done.stdout, done.stderr
