from tilelang._core import dtype

__getattr__ = _dtype
