"""Imported as `tilelang.cuda.language.intrinsics`. Every name in it is also in `T`."""

from typing import Any

from tilelang import language

__all__ = list(vars(language)["__all__"])


def __getattr__(name: str) -> Any:
    if name.startswith("__") and name.endswith("__"):
        raise AttributeError(name)
    return getattr(language, name)
