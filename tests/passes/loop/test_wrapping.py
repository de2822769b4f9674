"""The loop passes reason about indices as polynomials, but a product of integers may wrap."""

import numpy as np
import pytest

import explorer as ex

HASH = 6364136223846793005  # a multiple of 5, so its products are too, until they wrap


@pytest.mark.parametrize(
    "lines",
    [
        "for j in range((k * 300 + 30) % 100): A[j] = 1",
        "for j in range((k * 300 + 3000) // 100 % 100): A[j] = 1",
        "t = k * 300 + 30\n    for j in range(t % 100): A[j] = 1",
        "for j in range(100): A[(k * 300 + 30) % 100] += j",
        "t = A[199] + k\n    for j in range(100): A[j] = 1 if j < (t * 300 + 30) % 100 else 2",
        f"for j in range(100): A[(j * {HASH} + 1) % 5] += j",
        f"for j in range(100): A[(j * {HASH} + 1) % 5 + j] = j",
        f"for j in range(100): A[j] = (j * {HASH} + 1) % 5 + j",
        "for j in range(100): A[j] = j * k * 5 % 5 + j",
        f"for j in range(100):\n        t = j * {HASH} + 1\n        A[t % 5] += j",
    ],
)
def test_arithmetic_that_wraps_keeps_its_value(lines):
    source = f"@kernel\ndef f(A: i64[200], k: i64):\n    {lines}"
    interpreted, compiled = ex.interpret(source), ex.compile(source)
    for k in (7, 2**61, 2**62 + 3, -(2**63)):
        expected, actual = np.zeros(200, np.int64), np.zeros(200, np.int64)
        interpreted(expected, k)
        compiled(actual, k)
        np.testing.assert_array_equal(actual, expected)


def test_a_fused_hash_keeps_its_value():
    run = ex.compile(
        f"def main(): return (arange(3000) * {HASH} + 1) % 5 + arange(3000)",
        ex.default_pipeline().without("fold_constants", "partial_evaluate"),
    )
    np.testing.assert_array_equal(run(), (np.arange(3000) * HASH + 1) % 5 + np.arange(3000))
