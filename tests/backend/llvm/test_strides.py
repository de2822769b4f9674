"""Vector indices that go in even steps."""

import numpy as np
import pytest

import explorer as ex


@pytest.mark.parametrize("step", ["0", "2", "3", "5", "-1", "-2", "-4", "s"])
@pytest.mark.parametrize("dtype", ["f32", "bool"])
def test_strided_loads_and_stores_touch_their_own_elements_only(step, dtype):
    run = ex.compile(f"""
@kernel
def main(A: {dtype}[2, n], B: {dtype}[2, n], C: {dtype}[2, 6], first: i64, s: i64):
    at = ramp(0, 6) * {step} + first
    for i in parallel(2):
        C[i, ramp(0, 6)] = A[i, at]
        B[i, at] = A[i, at]
""")
    stride = 7 if step == "s" else int(step)
    a = np.random.default_rng(0).integers(0, 3, (2, abs(stride) * 5 + 1))
    a = a.astype(bool if dtype == "bool" else np.float32)
    first = 0 if stride >= 0 else a.shape[1] - 1
    at = first + stride * np.arange(6)
    b, c, expected = np.zeros_like(a), np.zeros((2, 6), a.dtype), np.zeros_like(a)
    run(a, b, c, first, stride)
    expected[:, at] = a[:, at]
    assert (b == expected).all() and (c == a[:, at]).all()
    with pytest.raises(ex.RunError, match="out of bounds"):
        run(a, b, c, first + 1, stride)
