"""Launching through the CUDA driver API, against a mock of the driver."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tilelang._runtime import cxx, nvrtc

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def on_mock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    includes = [f"-I{path}" for path in nvrtc.find().include_folders]
    library = folder / "libcuda.so.1"
    subprocess.run(
        [*cxx.find_compiler(), "-shared", "-fPIC", *includes, HERE / "mock_driver.cpp", "-o", library],
        check=True,
    )

    def on_mock(*steps, fails=""):
        environment = {
            **os.environ,
            "LD_LIBRARY_PATH": str(folder),
            "PYTHONPATH": os.pathsep.join(sys.path),
            "TILELANG_SIMULATE": "0",
            "MOCK_DRIVER_FAILS": fails,
        }
        command = [sys.executable, HERE / "launch_on_mock.py", *steps]
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    return on_mock


def test_launches_go_to_the_tensors_device_and_torchs_stream(on_mock):
    assert on_mock(
        "print(compiled(target=None).target)",
        "kernel(OnGpu(0), 1, None)",
        "kernel(OnGpu(40), 1.5, None)",
        "use_torch_stream(70)",
        "kernel(OnGpu(16, gpu=1, address=8192), -2, None)",
        "kernel(OnGpu(17), 3, None)",
        "compiled(sync=True)(OnGpu(1), 4, None)",
    ) == [
        '{"kind":"cuda","arch":"sm_86"}',
        "load cubin on 0",
        "launch fill_kernel on 0: grid 3 3 1, block 32 2 1, 64 KiB, stream 0, arguments 4096 1.5 40",
        "load cubin on 1",
        "launch fill_kernel on 1: grid 3 1 1, block 32 2 1, 64 KiB, stream 71, arguments 8192 -2 16",
        "launch fill_kernel on 0: grid 3 2 1, block 32 2 1, 64 KiB, stream 70, arguments 4096 3 17",
        "load cubin on 0",
        "cooperative fill_kernel on 0: grid 3 1 1, block 32 2 1, 64 KiB, stream 70, arguments 4096 4 1",
    ]


def test_a_call_under_graph_capture_only_adds_its_launch_to_the_graph(on_mock):
    assert on_mock(
        "kernel(OnGpu(16), 1, None)",
        "with capturing(70): kernel(OnGpu(16), 2, None); kernel(OnGpu(32, address=8192), 3, None)",
    )[2:] == [
        "replay",
        "launch fill_kernel on 0: grid 3 1 1, block 32 2 1, 64 KiB, stream 70, arguments 4096 2 16",
        "launch fill_kernel on 0: grid 3 2 1, block 32 2 1, 64 KiB, stream 70, arguments 8192 3 32",
    ]


def test_tensor_maps_describe_the_tensor_of_each_call(on_mock):
    calls = [f"store(OnGpu(({rows}, 192), dtype='float16'), 1)" for rows in (40, 70)]
    lines = on_mock("store = with_tensor_map()", *calls)
    assert [line for line in lines if line.startswith("map")] == [
        f"map {rows} x 192, pitch 384, box 32 x 64, swizzled" for rows in (40, 70)
    ]
    assert sum(line.startswith("launch store_kernel") for line in lines) == 2


def test_an_exported_library_runs_where_its_tensors_are(on_mock, tmp_path):
    lines = on_mock(
        f"fill = exported('{tmp_path}/liball.so', 'sm_90a', 'sm_80', 'c', 'sm_89')",
        "y = np.zeros(2, np.float32); fill(y, 1.5); print(y)",
        "use_torch_stream(70)",
        "fill(OnGpu(5, gpu=1), 2)",
        f"exported('{tmp_path}/libnewer.so', 'sm_90a', 'sm_89')(OnGpu(5), 2)",
    )
    assert lines[:3] == ["[1.5 1.5]", "allocate 40 on stream 71", "load cubin on 1"]
    assert lines[3].startswith(
        "launch fill_kernel on 1: grid 5 1 1, block 32 1 1, 0 KiB, stream 71, arguments 4096"
    )
    assert lines[4:] == [
        "free 1048576 on stream 71",
        "ArgumentError: `fill` has no code for cuda:0, an sm_86; it was exported for sm_90a, sm_89",
    ]


def test_wrong_devices_and_grids_are_refused_before_any_launch(on_mock):
    on_cpu, mixed, for_cpu, too_tall = on_mock(
        "kernel(np.zeros(4, np.float32), 1, None)",
        "kernel(OnGpu(4), 1, OnGpu(1, gpu=1))",
        "compiled(target='c')(OnGpu(4), 1, None)",
        "kernel(OnGpu(16 * 65536), 1, None)",
    )
    assert "`y` of `fill` must be on a CUDA device, but it is on the CPU" in on_cpu
    assert "`unused` of `fill` must be on cuda:0, as `y` is, but it is on cuda:1" in mixed
    assert "`y` of `fill` must be on the CPU, but it is on cuda:0" in for_cpu
    assert "(3, 65536, 1), but CUDA allows at most 65535" in too_tall


def test_the_driver_builds_the_ptx_for_a_chip_that_the_cubin_does_not_fit(on_mock):
    load, launch = on_mock("kernel(OnGpu(4), 1, None)", fails="cubin")
    assert load == "load PTX on 0" and launch.startswith("launch fill_kernel")


def test_a_failed_launch_is_reported_and_leaves_the_context_as_it_was(on_mock):
    _, failure, launch = on_mock(
        "kernel(OnGpu(4), 1, None)",
        "import os; del os.environ['MOCK_DRIVER_FAILS']; kernel(OnGpu(4), 1, None)",
        fails="launch",
    )
    assert (
        failure
        == "RuntimeError: the CUDA driver could not launch `fill_kernel`: the mock says no (CUDA_ERROR_MOCK)"
    )
    assert launch.startswith("launch fill_kernel")


def test_without_a_gpu_the_default_is_the_cpu_and_a_cuda_call_says_what_to_do(on_mock):
    default, failure = on_mock(
        "print(compiled(target=None).target.kind.name)", "kernel(OnGpu(4), 1, None)", fails="init"
    )
    assert default == "c"
    assert "needs an NVIDIA GPU and its driver" in failure and "TILELANG_SIMULATE=1" in failure


def test_only_a_kernel_that_waits_for_the_one_before_it_may_start_early(on_mock):
    calls = [("90a", True), ("90a", False), ("80", True)]
    lines = on_mock(
        *(
            f"compiled(target='cuda -arch=sm_{sm}', dependent={waits})(OnGpu(4), 1, None)"
            for sm, waits in calls
        )
    )
    assert [line.split()[0] for line in lines if "fill_kernel" in line] == ["early", "launch", "launch"]


def test_a_producer_of_dlpack_is_told_the_stream_of_the_launch(on_mock):
    call = "kernel(OnGpu(4, gpu=1), 1, None)"
    assert on_mock(call, "use_torch_stream(70)", call, "print(streams)")[-1] == "[1, 71]"
