"""The estimated time on a `T.Kernel` line, which a child process works out."""

import asyncio
import re
import runpy
from pathlib import Path

import pytest
import pytest_lsp
from lsp_samples import ENVIRONMENT, ESTIMATING_SERVER, GEMM
from lsprotocol import types as lsp
from test_editing import Buffer, private_cache, span  # noqa: F401

from tilelang.simulator._estimate_text import verdict

pytestmark = pytest.mark.asyncio

KERNEL_LINE = 8
GRID = "⟨grid (4, 4), threads=128⟩"

# Every Python that the server starts reads this. It notes each estimate, and can hide NVRTC.
SITE = """\
import os, sys
if sys.orig_argv[-1].endswith("_estimate.py"):
    folder = os.path.dirname(__file__)
    open(f"{folder}/{os.getpid()}.started", "w").close()
    if os.path.exists(f"{folder}/no NVRTC"):
        exists = os.path.exists
        os.path.exists = lambda path: "libnvrtc" not in str(path) and exists(path)
    if os.path.exists(f"{folder}/hang"):
        import signal; signal.pause()
"""


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    (folder := tmp_path / "site").mkdir()
    (folder / "sitecustomize.py").write_text(SITE)
    monkeypatch.setitem(ENVIRONMENT, "PYTHONPATH", f"{folder}:{ENVIRONMENT['PYTHONPATH']}")
    return folder


@pytest_lsp.fixture(
    config=pytest_lsp.ClientServerConfig(server_command=ESTIMATING_SERVER, server_env=ENVIRONMENT)
)
async def client(lsp_client: pytest_lsp.LanguageClient, private_cache, site):  # noqa: F811
    lsp_client.refreshes = []
    lsp_client.feature(lsp.WORKSPACE_INLAY_HINT_REFRESH)(lambda params: lsp_client.refreshes.append(params))
    workspace = lsp.WorkspaceClientCapabilities(inlay_hint=lsp.InlayHintWorkspaceClientCapabilities(True))
    await lsp_client.initialize_session(lsp.InitializeParams(lsp.ClientCapabilities(workspace=workspace)))
    yield
    await lsp_client.shutdown_session()


async def until(condition):
    """It asks the server nothing, since an estimate starts only after a pause."""
    for _ in range(2000):
        if condition():
            return
        await asyncio.sleep(0.02)
    pytest.fail("it did not happen")


def started(site):
    return [path.stem for path in site.glob("*.started")]


def have_ended(site):
    return started(site) and not any(Path("/proc", each).exists() for each in started(site))


async def test_an_estimate_comes_later_and_follows_its_line(client, site, tmp_path):
    (path := tmp_path / "product.py").write_text(GEMM + "open(__file__ + '.ran', 'w')\n")
    buffer = Buffer(client, path.as_uri(), path.read_text())
    assert (await buffer.hints())[KERNEL_LINE] == GRID
    await until(lambda: len(client.refreshes) == 2)
    label = (await buffer.hints())[KERNEL_LINE]
    assert re.fullmatch(r"estimated [\d.]+ us on the A100, bound by .+", label)
    assert not [*tmp_path.glob("*.ran")]

    async def hover(line):
        return (await client.text_document_hover_async(buffer.at(lsp.HoverParams, line, 8))).contents.value

    before = await hover(KERNEL_LINE)
    assert label in before and "of the chip's peak" in before
    buffer.edit(span(0, 0, 0, 0), "# A comment changes no code.\n")
    assert (await buffer.hints())[KERNEL_LINE + 1] == label
    advice = [re.findall(r"advice: line (\d+)", text) for text in (before, await hover(KERNEL_LINE + 1))]
    assert advice[0] and [int(line) + 1 for line in advice[0]] == [*map(int, advice[1])]
    buffer.edit(span(6, 27, 6, 30), "256")
    assert (await buffer.hints())[KERNEL_LINE + 1] == GRID
    buffer.edit(span(6, 27, 6, 30), "128")
    assert (await buffer.hints())[KERNEL_LINE + 1] == label and len(started(site)) == 1
    assert label == verdict(runpy.run_path(str(path))["matmul"]().estimate(gpu="A100"))


async def test_an_edit_is_answered_and_ends_the_estimate(client, site, tmp_path):
    (site / "hang").touch()
    buffer = Buffer(client, (tmp_path / "product.py").as_uri(), GEMM)
    await until(lambda: started(site))
    assert (await buffer.hints())[KERNEL_LINE] == GRID
    buffer.edit(span(5, 13, 5, 16), 'T.dynamic("m")')
    await until(lambda: have_ended(site))
    await asyncio.sleep(0.8)
    assert len(started(site)) == 1  # A shape that is not known has no estimate.


async def test_without_nvrtc_nothing_is_said_or_tried_again(client, site, tmp_path):
    (site / "no NVRTC").touch()
    buffer = Buffer(client, (tmp_path / "product.py").as_uri(), GEMM)
    await until(lambda: have_ended(site))
    buffer.edit(span(5, 27, 5, 30), "256")
    await asyncio.sleep(0.8)
    assert (await buffer.hints())[KERNEL_LINE] == GRID and not await buffer.diagnostics()
    assert len(started(site)) == 1
