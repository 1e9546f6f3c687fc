"""Upstream's attention for Ascend in the pipe simulator. Its own tests use sizes that only an NPU can run."""

import importlib

import pytest
import suite
import torch

import tilelang


@pytest.fixture
def example(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    monkeypatch.syspath_prepend(suite.fetch() / "examples" / "ascend" / "flash_attention")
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
