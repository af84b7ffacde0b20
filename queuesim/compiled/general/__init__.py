"""Kernels for any system, one lane at a time. They take the same steps as the SimPy model."""
