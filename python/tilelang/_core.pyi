"""The compiler. Its interface is private, and is described where it is defined, in src/bindings."""

from typing import Any

def __getattr__(name: str) -> Any: ...
