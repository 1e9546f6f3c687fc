"""The parts of `benchmarks/gpu/run` that only a failure or a real driver would reach."""

import ctypes
import math
import os
import signal
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import torch

from benchmarks.gpu import processes
from benchmarks.gpu.replay import difference
from benchmarks.gpu.storages import Immovable, Snapshot
from benchmarks.gpu.upstream import launchers
from benchmarks.gpu.upstream.builds import Build, Launch, Scalar, TensorMap
from benchmarks.gpu.upstream.comparison import error_of
from tilelang._backends.cpu import cxx
from tilelang._backends.cuda import nvrtc

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def test_an_error_a_crash_and_a_hang_each_lose_one_task():
    spoilt = []

    def sticky():
        spoilt.append(True)
        raise RuntimeError("illegal address")

    def crash():
        os.kill(os.getpid(), signal.SIGKILL)

    tasks = [spoilt.copy, sticky, spoilt.copy, crash, spoilt.copy]
    assert dict(processes.each(tasks, 1, 60)) == {
        **{0: [], 2: [], 4: []},
        1: processes.Lost("RuntimeError: illegal address"),
        3: processes.Lost("the process ended with status -9"),
    }
    hung = dict(processes.each([signal.pause] * 3, 2, 0.1))
    assert hung == dict.fromkeys(range(3), processes.Lost("no answer in 0 seconds"))


def test_what_a_task_started_ends_with_it():
    reader, writer = os.pipe()
    assert processes.alone(lambda: subprocess.Popen(["sleep", "600"], stdout=writer).returncode, 60) is None
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == ""  # The end comes only when no process has the pipe open.


def test_copies_keep_strides_alignment_aliases_and_narrow_floats():
    whole = np.arange(60).reshape(6, 10).astype(ml_dtypes.float8_e4m3fn)
    halves = torch.arange(9, dtype=torch.bfloat16)
    values, storages = Snapshot.of([whole[1:, 3:7], whole.T, 5, halves[1::2]]).restore("cpu")
    window, turned, number, odd = values
    assert len(storages) == 2 and number == 5 and torch.equal(odd, halves[1::2])
    assert window.dtype == torch.float8_e4m3fn and (window.stride(), turned.stride()) == ((10, 1), (1, 10))
    assert window.float().tolist() == whole[1:, 3:7].astype(float).tolist()
    assert window.data_ptr() - turned.data_ptr() == 13 and odd.data_ptr() % 64 == 2


def test_host_addresses_are_kept_from_the_gpu():
    x = np.zeros(4)
    for address in (x.ctypes.data, np.array([0, x.ctypes.data]), torch.tensor([x.ctypes.data])):
        with pytest.raises(Immovable, match="host address"):
            Snapshot.of_arguments([address])
    assert Snapshot.of_arguments([2**40, np.array([-1, 2**62])]).values[0] == 2**40


@pytest.mark.parametrize(
    "got, want, dtype, ptx, explained",
    [
        ([1.000001, math.nan, math.inf], [1, -math.nan, math.inf], torch.float32, b"", True),
        ([1.001, 2], [1, 2], torch.float32, b"", False),
        ([1.001, 2], [1, 2], torch.float32, b"wgmma.mma_async", True),
        ([1.05, 2, 1e30], [1, 2, 1e30], torch.float32, b"wgmma.mma_async", False),
        ([1.001, 2], [1, 2], torch.float16, b"", True),
        ([math.nan, 2], [1, 2], torch.float16, b"", False),
        ([1001, 2], [1000, 2], torch.int32, b"mma.sync", False),
        ([2, 1], [1, 2], torch.int32, b"", False),
        ([2, 1], [1, 2], torch.int32, b"atom.global.add", True),
        ([1, 1], [1, 2], torch.int32, b"atom.global.add", False),
    ],
)
def test_only_rounding_and_the_order_of_atomics_excuse_a_difference(got, want, dtype, ptx, explained):
    text = difference(torch.tensor(got, dtype=dtype), torch.tensor(want, dtype=dtype), ptx)
    assert (text is None) == explained, text


def test_two_builds_are_compared_on_what_either_wrote():
    initial = torch.full((1000,), 100.0)
    written = [torch.cat([torch.tensor([value]), initial[1:]]) for value in (1.0, 2.0, math.nan)]
    assert error_of(initial, initial, initial) is None
    assert error_of(written[0], written[1], initial) == 0.5
    assert error_of(initial, written[1], initial) == 49
    assert error_of(written[2], written[2], initial) == math.inf
    assert error_of(torch.tensor([999]), torch.tensor([1000]), torch.tensor([0])) == math.inf


def test_launches_reach_the_driver_as_its_header_says(tmp_path, monkeypatch, capfd):
    source, includes = Path(__file__).with_name("printing_driver.cpp"), nvrtc.find().include_folders
    flags = ["-std=c++20", "-shared", "-fPIC", *(f"-I{path}" for path in includes)]
    subprocess.run([*cxx.find_compiler(), *flags, source, "-o", tmp_path / "driver.so"], check=True)
    monkeypatch.setattr(launchers, "_driver", lambda: ctypes.CDLL(tmp_path / "driver.so"))
    tensors = {"x": SimpleNamespace(data_ptr=lambda: 10**13)}
    tiled = TensorMap("x", 6, [128, 2**32], [256], [64, 32], [1, 2], 0, 3, 2, 1)
    im2col = TensorMap(
        "x", 9, [8, 7, 6, 5], [16, 112, 672], [32, 64], [1] * 4, 0, 2, 1, 0, [[-1, -2], [-3, -4]]
    )
    first = Launch("kernel", [4, 5, 6], [128, 2, 1], [1, 1, 1], 99000, ["x", Scalar("int32", -7), tiled])
    second = replace(first, cluster=[2, 1, 3], arguments=["x", Scalar("int32", 8), im2col])
    Build(b"old cubin", b"PTX", {}, {}, [first, second], "", "").save(tmp_path / "saved")

    launchers.on_gpu(Build.load(tmp_path / "saved"), tensors)()
    sizes = "grid 4 5 6 block 128 2 1 shared 99000 stream 0"
    assert capfd.readouterr().out.splitlines() == [
        "load PTX",
        "allow 99000",
        " box 64 32 type 6 sizes 128 4294967296 strides 256 steps 1 2 options 0 3 2 1",
        "allow 99000",
        " lower -1 -2 upper -3 -4 channels 32 pixels 64"
        " type 9 sizes 8 7 6 5 strides 16 112 672 steps 1 1 1 1 options 0 2 1 0",
        f"{sizes} pointer 10000000000000 int -7 map 10000000000001",
        f"{sizes} cluster 2 1 3 pointer 10000000000000 int 8 map 10000000000001",
    ]
    with pytest.raises(RuntimeError, match=r"find `other`: CUDA_ERROR_MOCK \(500\)"):
        launchers.on_gpu(Build(b"old cubin", b"PTX", {}, {}, [replace(first, name="other")], "", ""), tensors)
