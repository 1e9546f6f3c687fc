"""Upstream's Ascend examples in the pipe simulator, where its own tests cannot be run as they are."""

import importlib
import os
import shutil
import subprocess
import sys

import pytest
import suite
import torch

import tilelang


@pytest.fixture
def example(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    monkeypatch.syspath_prepend(suite.fetch() / "examples" / "ascend" / "flash_attention")
    monkeypatch.syspath_prepend(suite.fetch())
    return importlib.import_module


def check(function, queries, keys):
    torch.manual_seed(0)
    q, k, v = (torch.randn(rows, 128).bfloat16() for rows in (queries, keys, keys))
    result = tilelang.compile(function, out_idx=-1)(q, k, v)
    expected = torch.softmax(q.double() @ k.double().T / 128**0.5, -1) @ v.double()
    torch.testing.assert_close(result.double(), expected, rtol=1e-2, atol=2e-3)


def test_multi_head(example):
    check(example("example_mha").mha(), 4096, 4096)


def test_grouped_query(example):
    check(example("example_gqa").gqa(128, 4, 1024, num_blocks=2), 512, 1024)


def test_grouped_query_with_manual_stages(example):
    check(example("example_gqa_manual_schedule").manual_schedule_gqa(), 512, 1024)


def quantized_cache(tokens, kind):
    """Random records of FlashMLA's cache, which are 512 values and then their scales, and what they mean."""
    if kind == "fp8":
        values = torch.randn(tokens, 512).to(torch.float8_e4m3fn)
        exponents = torch.randint(124, 128, (tokens, 16), dtype=torch.uint8)
        meaning = values.double() * (2 ** (exponents.double() - 127)).repeat_interleave(32, 1)
        return torch.cat([values.view(torch.uint8), exponents], 1).flatten(), meaning
    codes = torch.randint(0, 16, (tokens, 512), dtype=torch.uint8)
    scales = (torch.rand(tokens, 32) / 4).to(torch.float8_e4m3fn)
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6]).double()
    meaning = torch.cat([magnitudes, -magnitudes])[codes.long()] * scales.double().repeat_interleave(16, 1)
    return torch.cat([codes[:, ::2] | codes[:, 1::2] << 4, scales.view(torch.uint8)], 1).flatten(), meaning


@pytest.mark.parametrize("kind", ["fp8", "fp4"])
def test_flashmla_decode(example, kind):
    """Upstream's own test compares with a checkout of FlashMLA."""
    torch.manual_seed(0)
    queries, tokens, topk, extra_topk = 35, 300, 128, 192
    (cache, keys), (extra_cache, extra_keys) = quantized_cache(tokens, "fp8"), quantized_cache(tokens, kind)
    kernel = example("examples.ascend.flashmla.decode").compile_decode(
        queries,
        2 * tokens,
        topk,
        extra_topk=extra_topk,
        extra_format=kind,
        variable_extra_lengths=True,
        kv_storage_bytes=len(cache),
        extra_storage_bytes=len(extra_cache),
    )
    q, sink = torch.randn(queries, 64, 512).bfloat16(), torch.randn(64)
    q[1::2] *= 8  # Scores so far apart make the kernel rescale.
    indices, extra_indices = (torch.randint(-1, tokens, (queries, n)).int() for n in (topk, extra_topk))
    lengths = torch.randint(0, extra_topk + 1, (queries,)).int()
    out, lse = kernel(
        q, cache, indices, sink, torch.full_like(lengths, topk), extra_cache, extra_indices, lengths
    )

    chosen = torch.cat([keys[indices], extra_keys[extra_indices]], 1)
    counts = torch.cat(
        [indices >= 0, (extra_indices >= 0) & (torch.arange(extra_topk) < lengths[:, None])], 1
    )
    scores = (q.double() @ chosen.mT / 512**0.5).masked_fill(~counts[:, None], -torch.inf)
    total = scores.logsumexp(-1)
    expected = (scores - total.logaddexp(sink.double())[..., None]).exp() @ chosen
    torch.testing.assert_close(lse.double(), total, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(out.double(), expected, rtol=2e-2, atol=1e-2)


@pytest.mark.skipif("UPSTREAM_PYTHON" not in os.environ, reason="needs a Python that has upstream's wheel")
def test_deepgemm(tmp_path):
    """The example's choice of tiles is written in Cython, and upstream's wheel has it built."""
    script = "from importlib.metadata import files\n"
    script += "print(next(f.locate() for f in files('tilelang') if 'deepgemm_heuristics' in f.name))"
    shutil.copy(
        subprocess.check_output([os.environ["UPSTREAM_PYTHON"], "-Ec", script], text=True).strip(), tmp_path
    )
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(tmp_path)]))
    command = [sys.executable, "-B", "-m", "tilelang._cli", "run", "--arch", suite.NPU]
    command += ["-m", "pytest", "-q", "-p", "no:cacheprovider", "examples/ascend/deepgemm"]
    subprocess.run(command, cwd=suite.fetch(), env={**os.environ, "PYTHONPATH": paths}, check=True)
