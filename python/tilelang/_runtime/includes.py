"""Whether a build may read files that are not its inputs, and so can change while those do not."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable

SEARCH_FLAGS = ("-I", "--include-path", "-isystem", "-iquote", "-idirafter")
INCLUDE_FLAGS = ("-include", "--pre-include", "-imacros")
_SEARCH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")


def foreign(source: bytes, headers: Collection[str]) -> list[str]:
    """The files that a kernel's prelude includes. One that a macro names is ""."""
    names = re.findall(rb'^[ \t]*#[ \t]*include[ \t]*(?:[<"]([^>"\n]*))?', source, re.MULTILINE)
    return [name for name in map(os.fsdecode, names) if name not in headers]


def may_be_the_users(source: bytes, headers: Collection[str], flags: Iterable[str]) -> bool:
    """As opposed to the system's own."""
    flags, included = list(flags), foreign(source, headers)
    searches = any(flag.startswith(SEARCH_FLAGS) for flag in flags) or any(
        map(os.environ.get, _SEARCH_VARIABLES)
    )
    return (
        any(flag.startswith(INCLUDE_FLAGS) for flag in flags)
        or (searches and bool(included))
        or any(not name or os.path.exists(name) for name in included)
    )
