"""Gradients as users get them: through the whole pipeline, and in native code."""

import numpy as np
import pytest

import explorer as ex
from tests.ops.reference import parameters_of, signature, with_sizes
from tests.ops.test_gradients import EXPRESSIONS, SIZES, arguments, assert_matches_differences


@pytest.mark.parametrize("start", range(0, len(EXPRESSIONS), 8))
def test_compiled_gradients_match_finite_differences(start):
    group = EXPRESSIONS[start : start + 8]  # one sum of several compiles faster than each alone
    names = parameters_of(group)
    params = signature(names, SIZES).replace("f32", "f64")
    total = " + ".join(f"sum((({part}) + 1) ** 2)" for part in group)
    value = f"({params}): return {with_sizes(total, SIZES)}"
    slope = f"def _f{value}\ndef main({params}): return gradient(_f)({', '.join(names)})[1]"
    args = arguments(f"({', '.join(group)},)")
    assert_matches_differences(ex.interpret(f"def main{value}"), ex.compile(slope)(*args), args)


def test_a_helper_may_take_the_function_to_differentiate(engine):
    run = engine("""
def _slope(f: Callable[[f32], f32], x: f32): return gradient(f)(x)[1][0]
def main(x: f32): return _slope(lambda v: v * v, x), _slope(sin, x)
""")
    assert run(3) == pytest.approx((6, np.cos(3)))
