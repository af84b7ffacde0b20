"""Kernels for a plain system. Its lanes run in lock step, so that the loops vectorise."""
