"""The library around the compiler: the analyzer, the carver, plots, import paths and stubs."""

import importlib
import inspect
import pkgutil
import sys
import types

import pytest
import torch

import tilelang
import tilelang.language as T
from tilelang import _core, _paths, carver
from tilelang._backends.cuda import nvrtc
from tilelang.carver import _ranking
from tilelang.language import _stubs
from tilelang.tools import Analyzer, plot_fragment_tv, plot_layout

A100 = carver.CUDA("cuda -arch=sm_80")


def product(m=256, rows=64, columns=64, depth=32, stages=2, threads=128):
    @T.prim_func
    def main(a: T.Tensor((m, 128), T.half), b: T.Tensor((128, 256), T.half), c: T.Tensor((m, 256), T.half)):
        with T.Kernel(T.ceildiv(m, rows), 256 // columns, 3, threads=threads) as (x, y, _):
            left, right = T.alloc_shared((rows, depth), T.half), T.alloc_shared((depth, columns), T.half)
            total = T.alloc_fragment((rows, columns), T.float32)
            T.clear(total)
            for k in T.Pipelined(128 // depth, num_stages=stages):
                T.copy(a[x * rows, k * depth], left)
                T.copy(b[k * depth, y * columns], right)
                T.gemm(left, right, total)
            T.copy(total, c[x * rows, y * columns])

    return main


def test_the_analyzer_counts_every_block_and_iteration():
    result = Analyzer.analysis(product(), A100)
    assert result.total_flops == 3 * 2 * 256 * 256 * 128
    assert result.total_global_bytes == 3 * 16 * (4 * 2 * 64 * 32 + 64 * 64) * 2
    assert result.estimated_time == tilelang.compile(product(), target="c").estimate(gpu="A100").seconds
    with pytest.raises(tilelang.CompileError, match="only at run time"):
        Analyzer.analysis(product(T.dynamic("m")), A100)


@pytest.fixture
def no_nvrtc(monkeypatch):
    def find(arch=None):
        raise tilelang.ToolchainError("CUDA kernels need NVRTC")

    monkeypatch.setattr(nvrtc, "find", find)


def test_without_nvrtc_the_analyzer_still_counts(no_nvrtc):
    with pytest.warns(UserWarning, match="`estimated_time` is None: CUDA kernels need NVRTC"):
        result = Analyzer.analysis(product(), A100)
    assert result.total_flops and result.estimated_time is None


def test_tilings_are_ranked_by_their_estimates(monkeypatch):
    monkeypatch.setattr(_ranking, "_LEAST_ESTIMATES", 0)
    template = carver.MatmulTemplate(64, 64, 512).with_arch(A100)
    hints, kernel = template.recommend_hints(3), template._space(A100).kernel
    seconds = [tilelang.compile(kernel(hint), target=A100.target).estimate().seconds for hint in hints]
    assert len(hints) == 3 and seconds == sorted(seconds)
    assert max(hints[0].block) < 64  # One block would leave all the other SMs idle.


def test_without_nvrtc_the_usual_tilings_are_recommended(no_nvrtc):
    with pytest.warns(UserWarning, match="unranked.*NVRTC"):
        hints = carver.MatmulTemplate(8192, 256, 128).with_arch(A100).recommend_hints(20)
    assert len(hints) == 20
    for hint in hints:
        warps = hint.block[0] // hint.warp[0] * (hint.block[1] // hint.warp[1])
        function = product(8192, *hint.block, *hint.rstep, hint.pipeline_stage, 32 * warps)
        assert "mma" in tilelang.lower(function, A100.target).kernel_source


FLOATS = {"in_dtype": "float32", "out_dtype": "float32", "accum_dtype": "float32"}


def convolved(x, w):
    return torch.conv2d(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), None, 2, 1).permute(0, 2, 3, 1)


@pytest.mark.parametrize(
    ("template", "reference"),
    [
        (carver.MatmulTemplate(5, 6, 7, True, with_bias=True, **FLOATS), lambda a, b, c: a.T @ b.T + c),
        (carver.GEMVTemplate(6, 7, **FLOATS), lambda a, b: a @ b.T),
        (carver.ConvTemplate(2, 3, 7, 6, 4, 3, 2, 1, 1, **FLOATS), convolved),
        (carver.ElementwiseTemplate([3, 5], "float32"), lambda a: a + 1),
        (carver.GeneralReductionTemplate("SRS", [3, 4, 5], "float32"), lambda a: a.sum(1)),
        (
            carver.FlashAttentionTemplate(1, 2, 8, 5, 5, True, **FLOATS),
            lambda *qkv: torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.filterwarnings("error:these are the usual tilings")
def test_a_template_has_hints_and_a_function(template, reference, monkeypatch):
    monkeypatch.setattr(_ranking, "_LEAST_ESTIMATES", 0)
    monkeypatch.setattr(_ranking, "_SPARE_ESTIMATES", 0)
    assert template.with_arch(A100).recommend_hints(1)
    kernel = tilelang.compile(template.equivalent_function(), out_idx=-1, target="c")
    kernel.get_profiler().assert_allclose(reference, atol=1e-5, max_mismatched_ratio=0)


def test_a_plot_labels_each_element_with_its_holder(tmp_path):
    figure = plot_fragment_tv(T.Fragment((2, 2), lambda i, j: (j, i)))
    labels = {text.get_position(): text.get_text() for text in figure.axes[0].texts}
    assert labels == {(j, i): f"T{j}\nL{i}" for i in range(2) for j in range(2)}
    plot_layout(T.Layout((2, 3), lambda i, j: (j, i)), tmp_path, formats="svg", view="output")
    assert "<!-- 1,2 -->" in (tmp_path / "layout.svg").read_text()
    with pytest.raises(ValueError, match="jpg"):
        plot_layout(T.Layout((2,), lambda i: i), tmp_path, formats="jpg")


def test_a_kernel_shows_what_was_made_of_it(tmp_path, capsys):
    keys = tilelang.PassConfigKey
    configs = {keys.TL_LAYOUT_VISUALIZATION_ENABLE: True, keys.CUDA_KERNELS_OUTPUT_DIR: tmp_path}
    configs[keys.TL_PTXAS_REGISTER_USAGE_LEVEL] = 4
    kernel = tilelang.compile(product(), out_idx=-1, target=A100.target, pass_configs=configs)
    assert "total inferred layout:\n  Shape: [64, 64] -> [32]" in capsys.readouterr().out
    assert (tmp_path / "main.cu").read_text() == kernel.get_kernel_source()
    kernel.export_sass(tmp_path / "main.sass")
    assert "HMMA" in (tmp_path / "main.sass").read_text()
    (usage,) = kernel.resource_usage.values()
    assert (usage.n_regs, usage.n_max_threads) == (kernel.n_regs, 128)
    assert kernel.adapter.result_idx == [2] and kernel.params[0].shape == [256, 128]


def test_tilelangs_import_paths_lead_to_the_same_names():
    before = {name: getattr(T, name) for name in T.__all__}
    for path in [*_paths._forwarded, *_paths._same]:
        importlib.import_module(path)
    assert all(getattr(T, name) is value for name, value in before.items())
    from tilelang.language.gemm_op import GemmWarpPolicy

    from tilelang.utils import map_torch_type

    assert GemmWarpPolicy is T.GemmWarpPolicy and map_torch_type("float16") is torch.float16
    with pytest.raises(ImportError, match="not built"):
        importlib.import_module("tilelang.autodd")


def test_no_module_exports_what_it_only_imports():
    assert not hasattr(tilelang, "annotations") and not hasattr(T, "annotations")
    leaks = []
    for found in pkgutil.walk_packages(tilelang.__path__, "tilelang."):
        if "._" in found.name or hasattr(module := importlib.import_module(found.name), "__all__"):
            continue
        for name, value in vars(module).items():
            home = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", "")
            is_foreign = str(home).partition(".")[0] in sys.stdlib_module_names - {"builtins"}
            leaks += [f"{found.name}.{name}"] * (is_foreign and not name.startswith("_"))
    assert not leaks, "give these modules an `__all__`"


def test_the_stubs_are_current():
    assert _stubs.PATH.read_text() == _stubs.text(), "run `python -m tilelang.language._stubs`"


def test_every_operation_has_a_signature():
    operations = [each for each in vars(T).values() if isinstance(each, _core.Op)]
    assert all(isinstance(inspect.signature(each), inspect.Signature) for each in operations)
    assert inspect.signature(T.copy).parameters["disable_tma"].default is False


def test_generated_source_can_be_built_by_hand():
    from tilelang.contrib import nvcc

    @T.prim_func
    def halve(x: T.Tensor((64,), T.float16)):
        with T.Kernel(1, threads=64):
            x[T.get_thread_binding()] *= 0.5

    source = tilelang.lower(halve, "cuda -arch=sm_80").kernel_source
    assert b".entry halve" in nvcc.compile_cuda(source, "ptx", "sm_80", nvcc.default_compile_options())
