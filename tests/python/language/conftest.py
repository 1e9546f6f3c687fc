import contextlib
import linecache

import pytest

import tilelang


@pytest.fixture
def refused():
    """Expects a `CompileError` of one kind, with certain words, at the line marked `# here`."""

    @contextlib.contextmanager
    def expect(code, *words):
        with pytest.raises(tilelang.CompileError) as caught:
            yield caught
        error = caught.value
        assert error.code == code, str(error)
        assert linecache.getline(error.place.file, error.place.line).rstrip().endswith("# here"), str(error)
        for word in words:
            assert word in error.message + error.hint

    return expect
