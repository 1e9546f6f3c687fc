import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_example_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TILELANG_DEFAULT_TARGET", "c")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert "assert" in code
    (tmp_path / "readme.py").write_text(code)
    runpy.run_path(str(tmp_path / "readme.py"))
