"""Only `nvcc` is modelled."""
