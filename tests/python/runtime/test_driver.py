"""Launching through the CUDA driver API, against a mock of the driver."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tilelang._backends.cpu import cxx
from tilelang._backends.cuda import nvrtc

HERE = Path(__file__).parent
SOURCE = HERE.parents[2] / "src"


@pytest.fixture(scope="module")
def on_mock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    includes = [f"-I{path}" for path in nvrtc.find().include_folders]
    library = folder / "libcuda.so.1"
    subprocess.run(
        [*cxx.find_compiler(), "-shared", "-fPIC", *includes, HERE / "mock_driver.cpp", "-o", library],
        check=True,
    )

    def on_mock(*steps, fails="", **settings):
        environment = {
            **os.environ,
            "LD_LIBRARY_PATH": str(folder),
            "PYTHONPATH": os.pathsep.join(sys.path),
            "TILELANG_SIMULATE": "0",
            "MOCK_DRIVER_FAILS": fails,
            **{f"MOCK_DRIVER_{name.upper()}": str(value) for name, value in settings.items()},
        }
        command = [sys.executable, HERE / "launch_on_mock.py", *steps]
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    return on_mock


def test_kernels_that_are_dropped_are_unloaded_unless_a_graph_has_them(on_mock):
    drop = "[compiled()(OnGpu(1), 1, None) for _ in range({})] and __import__('gc').collect()"
    captured = "exec('with capturing(70): compiled()(OnGpu(1), 1, None)')"
    lines = on_mock(captured, drop.format(63), drop.format(1), "print('64 are dropped')", drop.format(1))
    after = lines[lines.index("64 are dropped") + 1 :]
    assert after[:66] == ["the host waits for the device", *["unload"] * 64, "load cubin on 0"]
    assert lines.count("unload") == 64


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


def test_an_exported_library_describes_an_image_for_im2col(on_mock, tmp_path):
    steps = f"call = tiled('{tmp_path}/libtiled.so', patches=True)", "use_torch_stream(70)"
    lines = on_mock(*steps, "call(OnGpu((5, 9, 7, 64), dtype='float16'), 1)", sm=90)
    assert lines[2] == "map 5 x 9 x 7 x 64, corners -1 -1 and -3 -3, steps 1 2 2 1, 64 pixels of 64 channels"
    assert lines[3].startswith("launch")


def test_a_hit_ratio_sets_part_of_l2_aside_and_gives_the_launch_a_window(on_mock):
    calls = [f"kernel(OnGpu({size}), 1, None)" for size in (64, 32, 2000)]
    lines = on_mock("kernel = compiled(sync=True, hit_ratio=0.5)", *calls)
    assert [line.partition(" fill_kernel")[0] for line in lines[1:]] == [
        *("set aside 128 bytes of L2", "persist 0.5 of 256 bytes at 4096", "cooperative"),
        *("persist 0.5 of 128 bytes at 4096", "cooperative"),
        *("set aside 1024 bytes of L2", "persist 0.5 of 4096 bytes at 4096", "cooperative"),
    ]
    _, launch = on_mock("compiled(hit_ratio=0.5)(OnGpu(64), 1, None)", l2=0)
    assert launch.startswith("launch")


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


def test_the_stream_of_a_foreign_array_waits_for_the_kernel(on_mock, tmp_path):
    lines = on_mock(
        "kernel(OnGpu(4, stream=1), 1, None)",
        "kernel(OnGpu(4, stream=33), 1, None)",
        "use_torch_stream(70)",
        "kernel(OnGpu(4, stream=1), 1, None)",
        "kernel(OnGpu(4, stream=None), 1, None)",
        f"exported('{tmp_path}/libfill.so', 'sm_80')(OnGpu(4, stream=33), 1)",
        "with capturing(70): kernel(OnGpu(4, stream=None), 1, None)",
    )
    assert [
        line if "waits" in line else "launch" for line in lines if re.search("^launch|waits|Error", line)
    ] == [
        "launch",
        *("launch", "stream 33 waits for stream 0"),
        *("launch", "stream 1 waits for stream 70"),
        *("launch", "the host waits for stream 70"),
        *("launch", "stream 33 waits for stream 70"),
        "launch",
    ]


@pytest.mark.parametrize("sm", [90, 100, 120])
def test_only_blackwells_maps_of_small_tensors_are_mended(on_mock, sm):
    """The mock refuses a launch whose map has the faulty bit, or has lost one that it should have."""
    calls = [f"store(OnGpu(({rows}, 192), dtype='float16'), 1)" for rows in (1, 341, 342)]
    lines = on_mock(f"store = with_tensor_map('sm_{sm}a')", *calls, sm=sm)
    assert [line.split()[0] for line in lines[1:]] == ["map", "launch"] * 3


def test_an_offset_tensor_gets_a_version_that_is_loaded_once(on_mock):
    calls = [f"kernel(OnGpu(16, address={address}), 1, None)" for address in (4096, 4100, 4116, 4096, 4097)]
    lines = on_mock("kernel = compiled(wide=True)", *calls)
    assert [line.split()[0] for line in lines[:-1]] == [
        "load",
        "launch",
        "load",
        "launch",
        "launch",
        "launch",
    ]
    assert "must start at a multiple of 4 bytes, but it starts 1 past one" in lines[-1]


def test_an_exported_library_has_a_version_for_offset_tensors(on_mock, tmp_path):
    calls = [f"call(OnGpu((128, 64), address={address}, dtype='float16'), 1)" for address in (4096, 4098)]
    lines = on_mock(f"call = tiled('{tmp_path}/libtiled.so')", "use_torch_stream(70)", *calls, sm=90)
    assert [line.split()[0] for line in lines] == [
        *("output", "load", "map", "launch"),
        *("output", "load", "launch"),
    ]
    assert (
        "block 256 1 1" in lines[3]
        and "block 128 1 1" in lines[6]
        and "stream 70, arguments 4098" in lines[6]
    )


def test_an_exported_library_names_and_checks_the_driver_that_it_needs(on_mock, tmp_path):
    major, minor = nvrtc.find("sm_80").version
    steps = [f"exported('{tmp_path}/libfill.so', 'sm_80')(OnGpu(4), 1)"]
    assert any(line.startswith("launch") for line in on_mock(*steps, version=major * 1000))
    header = (tmp_path / "fill.h").read_text()
    assert f"#define TW_OLDEST_DRIVER_fill {major}000\n" in header
    assert f"#define TW_OLDEST_PTX_DRIVER_fill {major * 1000 + minor * 10}\n" in header

    load = f"tilelang.load_library('{tmp_path}/libfill.so')(OnGpu(4), 1)"
    assert "is for CUDA 11.4, and the oldest that serves is for 12.0" in on_mock(load, version=11040)[-1]
    if major > 12:
        assert f"needs a driver for CUDA {major}.0 or later, but" in on_mock(load, version=12080)[-1]
    if minor > 0:
        assert (
            f"needs a driver for CUDA {major}.{minor} or later to run as PTX, but this one is for {major}.0; "
            "update the driver, or build the kernel for sm_86"
        ) in on_mock(load, version=major * 1000, fails="cubin")[-1]


def test_our_declarations_agree_with_nvidias_header(tmp_path):
    constants = [
        found
        for name in ("runtime/cuda/driver.h", "support/tensor_map.h")
        for found in re.findall(r"constexpr \w+ (k\w+) =\s+\d+;\s+// (CU\w+)", (SOURCE / name).read_text())
    ]
    driver = (SOURCE / "runtime/cuda/driver.h").read_text()
    functions = re.findall(r"  TL_DRIVER_FUNCTION\((\w+), (cu\w+)", driver)
    assert len(constants) > driver.count("static constexpr") and len(functions) > 20
    checks = [f"CONSTANT({ours}, {theirs})" for ours, theirs in constants]
    checks += [
        f"FUNCTION({ours}, {re.sub(r'_v[0-9]$', '', theirs)}, {theirs!r})".replace("'", '"')
        for ours, theirs in functions
    ]
    includes = [f"-I{path}" for path in (*nvrtc.find().include_folders, SOURCE, HERE)]
    text = '#include "driver_checks.h"\nstruct Checks : Driver { static void run() {\n%s\n} };\n'
    text = text % "\n".join(checks) + "int main() { Checks::run(); }"
    command = [*cxx.find_compiler(), "-std=c++20", *includes, "-xc++", "-", "-o", tmp_path / "checks"]
    subprocess.run(command, input=text, text=True, check=True)
    subprocess.run([tmp_path / "checks"], check=True)
