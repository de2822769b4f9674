"""Loading and calling compiled kernels."""
