"""The manual's code runs, its links lead somewhere, and its generated page is current."""

import re
import runpy
from pathlib import Path

import pytest

from tilelang.language import _reference

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize(
    ("page", "where"),
    [
        ("README.md", "c"),
        ("docs/pytorch.md", "c"),
        ("docs/tutorial.md", "c"),
        ("docs/tutorial.md", "cuda -arch=sm_90a"),
    ],
)
def test_the_code_of_a_page_runs(page, where, tmp_path, monkeypatch):
    monkeypatch.setenv("TILELANG_DEFAULT_TARGET", where)
    monkeypatch.setenv("TILELANG_SIMULATE", str(int(where != "c")))
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))
    assert "assert" in code
    (tmp_path / "page.py").write_text(code)
    runpy.run_path(str(tmp_path / "page.py"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / path if path else page
        assert linked.exists() and (not anchor or anchor in anchors(linked)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/(\S+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text() == _reference.text() + "\n", "run `make format`"
