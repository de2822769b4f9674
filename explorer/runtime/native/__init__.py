"""Loading and calling compiled kernels. LLVM itself is imported only when one is loaded."""

from explorer.runtime.native.code import Check, NativeCode, NativeKernel, Parameter
from explorer.runtime.native.library import Library

__all__ = ["Check", "Library", "NativeCode", "NativeKernel", "Parameter"]
