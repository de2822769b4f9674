"""Reused and overwritten storage, seen from outside through the whole pipeline."""

import numpy as np
import pytest

import explorer as ex

HOLDERS = {
    "a reshape": ("reshape(a, (n, 1))", "kept[:, 0]"),
    "a slice": ("a[::-1]", "kept[::-1]"),
    "a record": ("{'v': a} if flag else {'v': x}", "kept['v']"),
    "a list": ("Cons(a, Nil()) if flag else Nil()", "hd(kept)"),
    "a ref": ("ref(a) if flag else ref(x)", "kept.value"),
    "a closure": ("(lambda: a) if flag else (lambda: x)", "kept()"),
    "an opaque value": ("call_packed('traps.same', a, returns=Any)", "match_cast(kept, f32[n])"),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_live_view_keeps_its_storage_in_compiled_code(holder):
    ex.register_function("traps.same", lambda value: value)
    keep, read = HOLDERS[holder]
    source = f"""
def main(x: f32[n], w: f32[n, n], flag: bool):
    a = x @ w
    kept = {keep}
    y = a @ w @ w @ w @ w
    return y + {read}
"""
    trace = ex.trace(source)
    assert trace["plan_memory"].changed
    for run in (trace.executable, ex.interpret(source)):
        assert run([1, 2], [[2, 0], [0, 2]], True).tolist() == [34, 68]


SPREAD = """
@kernel
def _spread(A: f32[n], B: f32[n], C: f32[n]):
    for i in range(n):
        B[i], C[i] = A[i] + 1, A[i] + 2
        A[i] = 0.0
def one(x: f32[n]):
    return call_kernel_inplace(_spread, x, [0, -1, -1], [f32[n], f32[n], f32[n]])
def two(x: f32[n], y: f32[n]):
    return call_kernel_inplace(_spread, (x, y), [0, 1, -1], [f32[n], f32[n], f32[n]])
"""


def test_in_place_outputs_are_the_inputs_and_fresh_ones_are_distinct(engine):
    run = engine(SPREAD)
    x = np.float32([1, 2])
    results = run["one"](x)
    assert results[0] is x
    assert np.array(results).tolist() == [[0, 0], [2, 3], [3, 4]]
    x, y = np.float32([1, 2]), np.float32([9, 9])
    results = run["two"](x, y)
    assert results[0] is x and results[1] is y
    assert np.array(results).tolist() == [[0, 0], [2, 3], [3, 4]]


def test_what_a_kernel_leaves_unwritten_is_zero_in_reused_storage(engine):
    run = engine("""
@kernel
def _first(A: f32[n], B: f32[n]):
    B[0] = A[0]
def main(x: f32[n], w: f32[n, n]):
    return call_kernel(_first, x @ w @ w @ w, f32[n]) @ w
""")
    for _ in range(2):
        assert run([1, 2], [[2, 0], [0, 2]]).tolist() == [16, 0]
