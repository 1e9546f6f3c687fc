"""Keeps what compilers have built, in memory and on disk.

An entry is one file: a line with the format and a checksum of the rest, a line of JSON with the size of
each part, and the parts. One that does not check out is built again. Its time of change is that of its last
use, and the least recently used entries go when the folder outgrows `TILELANG_CACHE_MEGABYTES`.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import tempfile
import threading
import time
import warnings
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable

from tilelang import env

Parts = dict[str, bytes]

_FORMAT = b"tilewright-cache 1"
_FOLDER = "tilewright"
_MOST_IN_MEMORY = 512
_ENTRY = re.compile("[0-9a-f]{64}")
_DRAFT = re.compile(r"tilewright-\w+\.tmp")
_JOURNAL = re.compile(r"[0-9a-f]{32}\.jsonl")
_SECONDS_TO_WRITE = 3600  # An older draft was left by a process that was killed.
_SWEEPS_PER_FILLING = 20

_lock = threading.Lock()
_recent: OrderedDict[str, Parts] = OrderedDict()  # Guarded by `_lock`.


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)


def _heading(path: str, body: bytes) -> bytes:
    name = os.path.basename(path).encode()
    return _FORMAT + b" " + hashlib.sha256(name + body).hexdigest().encode()


def _read(path: str, only_own: bool) -> Parts | None:
    try:
        with open(path, "rb") as file:
            # An entry is code that this process will run.
            if only_own and os.fstat(file.fileno()).st_uid not in (0, os.geteuid()):
                return None
            heading, _, body = file.read().partition(b"\n")
    except OSError:
        return None
    if heading != _heading(path, body):
        return None
    if only_own:
        with contextlib.suppress(OSError):
            os.utime(path)
    sizes, _, rest = body.partition(b"\n")
    parts = {}
    for name, size in json.loads(sizes).items():
        parts[name], rest = rest[:size], rest[size:]
    return parts


def _most_bytes() -> float:
    text = str(env.TILELANG_CACHE_MEGABYTES)
    if not re.fullmatch(r"\d+(\.\d*)?", text.strip()):
        raise ValueError(f"TILELANG_CACHE_MEGABYTES must be a number, but it is {text!r}")
    return float(text) * 2**20


def _delete_if_ours(file: os.DirEntry[str]) -> None:
    """The folder may have other files, even with names like ours: a checkout has the same name."""
    with contextlib.suppress(FileNotFoundError):  # Other processes delete too.
        if not file.is_file(follow_symlinks=False):
            return
        if _ENTRY.fullmatch(file.name) or _JOURNAL.fullmatch(file.name):
            with open(file, "rb") as opened:
                if not opened.read(64).startswith(
                    (b"tilewright-cache ", b'\n{"format": "tilewright-trials ')
                ):
                    return
        elif not _DRAFT.fullmatch(file.name):
            return
        os.unlink(file)


def _sweep(folder: str, most_bytes: float) -> None:
    files = []
    for file in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):  # Other processes sweep too.
            status = file.stat()
            if _ENTRY.fullmatch(file.name):
                files.append((status.st_mtime_ns, status.st_size, file))
            elif _DRAFT.fullmatch(file.name) and status.st_mtime < time.time() - _SECONDS_TO_WRITE:
                _delete_if_ours(file)
    for _, size, file in sorted(files, key=lambda each: each[0], reverse=True):
        most_bytes -= size
        if most_bytes < 0:
            _delete_if_ours(file)


def _write(path: str, parts: Parts) -> None:
    most_bytes = _most_bytes()
    sizes = json.dumps({name: len(data) for name, data in parts.items()})
    body = b"".join([sizes.encode(), b"\n", *parts.values()])
    folder, name = os.path.split(path)
    for each in (os.path.dirname(folder), folder):
        os.makedirs(each, mode=0o700, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=folder, prefix="tilewright-", suffix=".tmp")
    try:
        with open(handle, "wb") as file:
            file.write(_heading(path, body) + b"\n" + body)
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
    # Listing a full folder takes longer than a build, so a write does it by chance, with its name as dice.
    if int(name, 16) / 16 ** len(name) * most_bytes <= _SWEEPS_PER_FILLING * len(body):
        _sweep(folder, most_bytes)


def _paths(inputs: Iterable[str | bytes]) -> list[str]:
    key = hashlib.sha256(_FORMAT)
    for each in inputs:
        data = os.fsencode(each)
        key.update(b"%d:%b" % (len(data), data))
    return [os.path.join(root, _FOLDER, key.hexdigest()) for root in env.get_cache_read_dirs()]


def _remember(path: str, parts: Parts) -> None:
    with _lock:
        _recent[path] = parts
        if len(_recent) > _MOST_IN_MEMORY:
            _recent.popitem(last=False)


def load(inputs: Iterable[str | bytes]) -> Parts | None:
    if not env.is_cache_enabled():
        return None
    paths = _paths(inputs)
    with _lock:
        parts = _recent.pop(paths[0], None)
    on_disk = (_read(path, only_own=path is paths[0]) for path in paths)
    if parts := parts or next(filter(None, on_disk), None):
        _remember(paths[0], parts)
    return parts


def store(inputs: Iterable[str | bytes], parts: Parts) -> None:
    if not env.is_cache_enabled():
        return
    path = _paths(inputs)[0]
    _remember(path, parts)
    try:
        _write(path, parts)
    except OSError as error:
        reason = f"{error.strerror}; set TILELANG_CACHE_DIR to a folder that can be written"
        warnings.warn(f"kernels cannot be cached in {os.path.dirname(path)}: {reason}", stacklevel=1)


def cached(inputs: Collection[str | bytes], build: Callable[[], Parts]) -> Parts:
    """What `build` gives, which must depend on nothing but `inputs`."""
    if (parts := load(inputs)) is None:
        store(inputs, parts := build())
    return parts


def clear() -> None:
    with _lock:
        _recent.clear()
    root = os.path.join(env.get_cache_write_dir(), _FOLDER)
    for folder in (os.path.join(root, "tuning"), root):
        if os.path.isdir(folder):
            for file in list(os.scandir(folder)):
                _delete_if_ours(file)
            with contextlib.suppress(OSError):  # It holds something else.
                os.rmdir(folder)


def identity(path: str) -> str:
    """Changes whenever the program or library at `path` does."""
    status = os.stat(path)
    return f"{os.path.realpath(path)} {status.st_size} {status.st_mtime_ns}"
