"""Another path to `tilelang.lower`."""

from tilelang._runtime import lower

__all__ = ["lower"]
