"""`exp`, `log`, `tanh` and their kin, as straight-line code that works on whole vectors.

LLVM would call the C library once for each lane. Each function here moves its argument into a
small range by an exact step, and uses a polynomial there. All are within 4 ulp.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from explorer import dtypes
from explorer.backend.llvm.builder import Builder, Value, like


@dataclass(frozen=True)
class Real:
    """A float value with Python's operators, so that a formula reads as one."""

    b: Builder
    value: Value

    def _raw(self, other: Real | float) -> Value:
        return other.value if isinstance(other, Real) else like(self.value, other)

    def _binary(self, opcode: str, left: Real | float, right: Real | float) -> Real:
        return Real(self.b, self.b.binary(opcode, self._raw(left), self._raw(right)))

    def __add__(self, other: Real | float) -> Real:
        return self._binary("fadd", self, other)

    def __sub__(self, other: Real | float) -> Real:
        return self._binary("fsub", self, other)

    def __mul__(self, other: Real | float) -> Real:
        return self._binary("fmul", self, other)

    def __truediv__(self, other: Real | float) -> Real:
        return self._binary("fdiv", self, other)

    def __rtruediv__(self, other: float) -> Real:
        return self._binary("fdiv", other, self)

    def call(self, name: str, *others: Real | float) -> Real:
        return Real(self.b, self.b.intrinsic(name, self.value, *map(self._raw, others)))

    def mul_add(self, factor: Real | float, addend: Real | float) -> Real:
        return self.call("fmuladd", factor, addend)

    def test(self, predicate: str, other: Real | float) -> Value:
        return self.b.compare(predicate, self.value, self._raw(other))

    def unless(self, condition: Value, instead: Real | float) -> Real:
        return Real(self.b, self.b.select(condition, self._raw(instead), self.value))

    def at_most(self, limit: float) -> Real:
        return self.unless(self.test("ogt", limit), limit)  # NaN stays NaN

    def at_least(self, limit: float) -> Real:
        return self.unless(self.test("olt", limit), limit)

    def polynomial(self, coefficients: Sequence[float]) -> Real:
        """By Horner's rule. The constant term comes first."""
        total = self.mul_add(coefficients[-1], coefficients[-2])
        for coefficient in coefficients[-3::-1]:
            total = total.mul_add(self, coefficient)
        return total

    @property
    def is_double(self) -> bool:
        return self.value.dtype == "f64"

    @property
    def format(self) -> np.finfo:
        return np.finfo(dtypes.NUMPY[self.value.dtype])

    def bits(self) -> Value:
        return self.b.convert("bitcast", self.value, "i64" if self.is_double else "i32")

    def from_bits(self, bits: Value) -> Real:
        return Real(self.b, self.b.convert("bitcast", bits, self.value.dtype))


# ln 2 in two parts. The first is so short that its product with any exponent is exact.
_LN2_HIGH = {"f32": 0.693359375, "f64": 0.6931471803691238}
_LN2_LOW = {"f32": math.log(2) - 0.693359375, "f64": 1.9082149292705877e-10}

# (exp(r) - 1 - r) / r**2, for |r| <= ln(2) / 2
_EXP = {
    "f32": (0.5, 0.16666577, 0.041666555, 0.008363173, 0.0013926176),
    "f64": tuple(1 / math.factorial(k) for k in range(2, 14)),
}


def _reduce(x: Real) -> tuple[Value, Real]:
    """The integer k, and the small p, for which `exp(x) = 2**k * (1 + p)`."""
    dtype = x.value.dtype
    # Adding this rounds to a whole number, and leaves that number in the lowest bits.
    magic = Real(x.b, like(x.value, 1.5 * 2**x.format.nmant))
    shifted = x.mul_add(1 / math.log(2), magic)
    k = shifted - magic
    r = k.mul_add(-_LN2_LOW[dtype], k.mul_add(-_LN2_HIGH[dtype], x))
    return x.b.binary("sub", shifted.bits(), magic.bits()), r.polynomial(_EXP[dtype]).mul_add(r * r, r)


def _two_to_the(k: Value, model: Real) -> Real:
    biased = model.b.binary("add", k, model.format.maxexp - 1)
    return model.from_bits(model.b.binary("shl", biased, model.format.nmant))


def exp(x: Real) -> Real:
    limit = 746 if x.is_double else 104  # beyond it, the result is 0 or infinite anyway
    k, p = _reduce(x.at_least(-limit).at_most(limit))
    # 2**k itself may overflow or be subnormal, so scale by half of k twice.
    half = x.b.binary("ashr", k, 1)
    scale = _two_to_the(half, x)
    return p.mul_add(scale, scale) * _two_to_the(x.b.binary("sub", k, half), x)


def _small_expm1(x: Real) -> Real:
    """`exp(x) - 1`, for |x| <= 80."""
    k, p = _reduce(x)
    scale = _two_to_the(k, x)
    return p.mul_add(scale, scale - 1)


def expm1(x: Real) -> Real:
    result = _small_expm1(x.at_least(-80)).unless(x.test("ogt", 80), exp(x))
    return result.call("copysign", x)


def tanh(x: Real) -> Real:
    e = _small_expm1(x.call("fabs").at_most(20) * 2)
    return (e / (e + 2)).call("copysign", x)


def sigmoid(x: Real) -> Real:
    return 1 / (exp(x * -1) + 1)


def _in_c_library(name: str, b: Builder, x: Value) -> Value:
    symbol = name + "f" * (x.dtype == "f32")
    if not x.lanes:
        return b.call(symbol, x.dtype, x)
    result = Value("poison", x.dtype, x.lanes)
    for lane in range(x.lanes):
        element = b.call(symbol, x.dtype, b.extract(x, lane))
        result = b.pure(f"insertelement {result}, {element}, i64 {lane}", x.dtype, x.lanes)
    return result


def _inline(function: Callable[[Real], Real], b: Builder, x: Value) -> Value:
    return function(Real(b, x)).value


FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: partial(_in_c_library, name) for name in ("sin", "cos", "erf", "log", "log1p")},
    **{f.__name__: partial(_inline, f) for f in (exp, expm1, tanh, sigmoid)},
}
