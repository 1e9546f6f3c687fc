"""Benchmarks. Those at this level are scripts; `gpu` is a package."""
