"""Tensor expressions: say what each element is, and get a kernel."""

from explorer.te.tensors import Tensor, compute, if_then_else, placeholder, reduce_axis

__all__ = ["Tensor", "compute", "if_then_else", "placeholder", "reduce_axis"]
