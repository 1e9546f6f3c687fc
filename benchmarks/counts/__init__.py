"""Compares the machine code of whole libraries of kernels with upstream's, by what it executes."""
