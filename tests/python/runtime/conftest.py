import pytest


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache of kernels."""
    monkeypatch.setenv("TILELANG_CACHE_DIR", str(tmp_path / "my cache"))
    monkeypatch.delenv("TILELANG_DISABLE_CACHE", raising=False)
    return tmp_path / "my cache" / "tilewright"
