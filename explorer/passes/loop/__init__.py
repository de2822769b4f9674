"""Passes over kernels. Each is in the file of its name."""
