"""Passes that take operators to kernels, and values to explicit memory."""
