"""`call_extern`: calling a C function through ctypes."""

import ctypes
import ctypes.util
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from explorer import dtypes, ir
from explorer.errors import RunError
from explorer.runtime.values import Value


@cache
def _libraries() -> list[ctypes.CDLL]:
    """Where C functions are looked for: this process, and the C and maths libraries."""
    if sys.platform == "win32":
        return [ctypes.CDLL("ucrtbase")]
    return [ctypes.CDLL(None), ctypes.CDLL(ctypes.util.find_library("m"))]


def _c_type(type: ir.Type | None) -> Any:
    if isinstance(type, ir.TensorType):
        return np.ctypeslib.as_ctypes_type(dtypes.NUMPY[type.dtype])
    return None if type == ir.UNIT else ctypes.c_void_p


def _c_value(value: Value) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    return value.item() if isinstance(value, np.generic) else value


def call_extern(call: ir.Call, args: Sequence[Value]) -> Value:
    symbol, returns = call.attrs["symbol"], call.attrs["returns"]
    library = next((found for found in _libraries() if hasattr(found, symbol)), None)
    if library is None:
        hint = "`call_extern` finds the functions of the C library, such as `cosf`"
        raise RunError(f"there is no C function `{symbol}`", hint=hint)
    prototype = ctypes.CFUNCTYPE(_c_type(returns), *(_c_type(arg.type) for arg in call.args))
    try:
        result = prototype((symbol, library))(*map(_c_value, args))
    except ctypes.ArgumentError as error:
        hint = "a handle is an address: a whole number, or None"
        raise RunError(f"`{symbol}` cannot take these arguments: {error}", hint=hint) from None
    if isinstance(returns, ir.TensorType):
        return dtypes.NUMPY[returns.dtype].type(result)
    return () if returns == ir.UNIT else np.int64(result or 0)
