"""Keeps each trial on disk as it ends, so that no later search runs it again.

A journal is a file of JSON objects, one to a line, each with its `format` and `key`. It is only ever appended
to, so searches can share it. The last record of a key counts, and a line that cannot be read is passed over.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tilelang import env
from tilelang._runtime import cache

Record = dict[str, Any]

_FORMAT = "tilewright-trials 1"


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:32]


def _records(path: Path) -> Iterator[tuple[str, Record]]:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        for line in file:
            with contextlib.suppress(ValueError, TypeError, KeyError):
                record = json.loads(line)
                if record["format"] == _FORMAT:
                    yield str(record["key"]), record


class Journal:
    """The trials that were run in one `setting`. Without one, it keeps nothing."""

    def __init__(self, setting: Iterable[object] | None = None) -> None:
        kept = setting is not None and env.is_cache_enabled()
        name = f"{digest(setting or ())}.jsonl"
        paths = [Path(root, cache._FOLDER, "tuning", name) for root in env.get_cache_read_dirs() if kept]
        self._path = next(iter(paths), None)
        self.earlier = {key: record for path in reversed(paths) for key, record in _records(path)}

    def add(self, key: str, record: Record) -> None:
        if self._path is None:
            return
        # The first newline ends a line that a killed process left unfinished.
        line = f"\n{json.dumps({'format': _FORMAT, 'key': key, **record})}"
        try:
            for folder in reversed(self._path.parents[:3]):
                folder.mkdir(0o700, parents=True, exist_ok=True)
            with open(self._path, "ab", buffering=0) as file:
                file.write(line.encode())
        except OSError as error:
            reason = f"{error.strerror}; set TILELANG_CACHE_DIR to a folder that can be written"
            warnings.warn(f"trials cannot be stored in {self._path.parent}: {reason}", stacklevel=1)
            self._path = None
