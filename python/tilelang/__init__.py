"""Tilewright: a compiler for TileLang kernels."""
