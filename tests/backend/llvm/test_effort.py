"""LLVM's time goes only where it makes the code quicker."""

import re

import numpy as np
import pytest

import explorer as ex
from tests.support import assert_close

DOUBLE = """
@kernel
def double(A: f32[m, 512]):
    {outer}:
        for i in parallel(m):
            for j in range(512):
                A[i, j] *= 2.0
    {after}
"""


def unoptimised(trace):
    return re.findall(r"define .*?@([\w.]+)\(.*optnone", trace["emit_llvm"].text)


@pytest.mark.parametrize(
    ("outer", "after", "expected"),
    [
        ("if m > 0", "pass", ["double.packed"]),
        ("for step in range(1)", "pass", ["double.packed"]),
        ("if m > 0", "for k in range(512): A[0, k] = A[0, k // 2]", []),
    ],
)
def test_only_a_function_that_just_launches_loops_is_left_unoptimised(outer, after, expected):
    trace = ex.trace(DOUBLE.format(outer=outer, after=after))
    assert unoptimised(trace) == expected
    a = np.ones((300, 512), np.float32)
    trace.executable(a)
    assert (a == 2).all()


@pytest.mark.parametrize("name", ["sin", "tanh"])
@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_a_function_used_many_times_is_defined_once_and_called(name, dtype):
    trace = ex.trace(f"""
@kernel
def repeat(A: {dtype}[8], B: {dtype}[8]):
    B[ramp(0, 8)] = {f"{name}(" * 10}A[ramp(0, 8)]{")" * 10} + {name}(A[ramp(0, 8)] * 2.0)
""")
    text, symbol = trace["emit_llvm"].text, f"@{name}.v8{dtype}("
    uses = [line.split()[0] == "define" for line in text.splitlines() if symbol in line]
    assert uses == [True] + [False] * 5
    a = np.array([0, 0.5, -1, 2, 30, 1e7, -1e20, np.nan], np.dtype(f"float{dtype[1:]}"))
    function, expected, b = getattr(np, name), a, np.zeros_like(a)
    for _ in range(10):
        expected = function(expected)
    trace.executable(a, b)
    assert_close(b, expected + function(a * 2))
    assert trace["emit_assembly"].text


def test_vectors_beside_a_launch_are_optimised():
    """Left unoptimised, this narrowing aborts LLVM on a processor with AVX2."""
    trace = ex.trace("""
@kernel
def narrow(A: i64[4], B: i16[4], C: f32[n]):
    for i in parallel(n):
        C[i] = 1.0
    B[ramp(0, 4)] = i16(A[ramp(0, 4)]) - B[0]
""")
    assert unoptimised(trace) == []
    narrowed = np.ones(4, np.int16)
    trace.executable(np.array([1, -2, 3, 2**16 + 4]), narrowed, np.zeros(3, np.float32))
    assert narrowed.tolist() == [0, -3, 2, 3]
