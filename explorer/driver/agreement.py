"""Whether two runs agree, within the rounding that the compiler is allowed."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from explorer import ir
from explorer.driver.engines import Run
from explorer.limits import Stopped
from explorer.runtime.values import equal

_FLOAT = re.compile(r"(-?\d+\.\d*(?:e[-+]?\d+)?|-?\d+e[-+]?\d+)")


class Difference(StrEnum):
    """What a run did otherwise than it should, in the words of a report."""

    ENDLESS = "it does not end in time"
    FAILURE = "it fails when it runs"
    RESULT = "it gives another result"
    OUTPUT = "it prints something else"
    ARGUMENTS = "it leaves other values in its arguments"


@dataclass(frozen=True)
class Tolerance:
    """With `atol=None`, an error may be `rtol` times the tensor's largest finite element.

    A reordered sum is wrong by a share of its terms, however small the sum itself comes out.
    """

    rtol: float
    atol: float | None = None

    @classmethod
    def of(
        cls, module: ir.Module, rtol: float | None = None, atol: float | None = None
    ) -> "Tolerance":
        if rtol is None:
            single = any(
                isinstance(n, ir.Expr) and ir.dtype_of(n.type) == "f32"
                for n in ir.post_order(module)
            )
            rtol = 1e-4 if single else 1e-9
        return cls(rtol, atol)

    def close(self, expected: Any, actual: Any) -> bool:
        expected, actual = np.asarray(expected), np.asarray(actual)
        if expected.dtype == object:  # a closure or a cell, which only its use can tell apart
            return bool(actual.dtype == object)
        if expected.shape != actual.shape or expected.dtype != actual.dtype:
            return False
        if expected.dtype.kind != "f":
            return np.array_equal(expected, actual)
        atol = self.atol
        if atol is None:
            scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
            atol = self.rtol * max(scale, 0.01)
        with np.errstate(all="ignore"):
            return bool(np.allclose(actual, expected, self.rtol, atol, equal_nan=True))

    def same_text(self, expected: str, actual: str) -> bool:
        """Printed floats may differ in their last digits, and so in the spaces that align them."""
        left, right = _FLOAT.split(expected), _FLOAT.split(actual)
        words = [["".join(text.split()) for text in parts[::2]] for parts in (left, right)]
        return words[0] == words[1] and self.close(
            np.array(left[1::2], float), np.array(right[1::2], float)
        )

    def difference(self, expected: Run, actual: Run) -> Difference | None:
        if actual.error is not None:
            return Difference.ENDLESS if isinstance(actual.error, Stopped) else Difference.FAILURE
        if not equal(expected.value, actual.value, self.close):
            return Difference.RESULT
        if not self.same_text(expected.printed, actual.printed):
            return Difference.OUTPUT
        if not equal(expected.arguments, actual.arguments, self.close):
            return Difference.ARGUMENTS
        return None
