"""The addresses of C functions: the C library's, and those of Python's stable interface."""

import ctypes
import sys
from contextlib import suppress
from functools import cache

from explorer.errors import RunError


@cache
def _libraries() -> list[ctypes.CDLL]:
    """This process holds the C and maths libraries, except on Windows."""
    return [ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None), ctypes.pythonapi]


def c_address(symbol: str) -> int:
    for library in _libraries():
        with suppress(AttributeError):
            return ctypes.cast(library[symbol], ctypes.c_void_p).value or 0
    hint = "`call_extern` finds the functions of the C library, such as `cosf`"
    raise RunError(f"there is no C function `{symbol}`", hint=hint)
