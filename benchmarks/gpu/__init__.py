"""Tests and timings on a GPU. The script `run` is the command."""
