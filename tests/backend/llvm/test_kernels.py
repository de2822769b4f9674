"""The kernel language in native code, against the interpreter."""

import copy

import numpy as np
import pytest

import explorer as ex
from tests.support import assert_close, assert_round_trips

X = np.linspace(-3, 3, 21, dtype=np.float32)
INDICES = np.array([4, 0, 20, 7, 7, 1, 3, 9, 11, 2, 5] + [0] * 10)


def program(body, result="", helpers=""):
    lines = "\n".join(f"    {line}" for line in body.splitlines())
    return (
        f"{helpers}\n@kernel\ndef main(A: f32[n], I: i64[n], B: f32[n], k: i64){result}:\n{lines}"
    )


def outcome(engine, k):
    args = copy.deepcopy((X, INDICES, np.zeros_like(X), k))
    try:
        return engine(*args), args[2]
    except ex.RunError as error:
        return error.message, error.line


def agreed(source, k=3):
    """The outcome that the interpreter, the interpreted packed kernel and native code all give."""
    expected = outcome(ex.interpret(source), k)
    lowered = ex.trace(source)["make_packed_api"].after
    assert_round_trips(lowered)
    for engine in (
        ex.interpret(lowered),
        ex.compile(source),
        ex.compile(source, ex.default_pipeline().only()),
    ):
        actual = outcome(engine, k)
        if isinstance(expected[0], str):
            assert actual == expected
        else:
            assert actual[0] == expected[0]
            assert_close(actual[1], expected[1])
    return expected


@pytest.mark.parametrize(
    "body",
    [
        "i = 0\nwhile True:\n  i += 1\n  if i % 2 == 0:\n    continue\n"
        "  if i > 9:\n    break\n  B[i] = A[i]",
        "for i in range(n):\n  if i == 7:\n    return\n  B[i] = A[i - 1] if i > 0 else 5.0",
        "for o in range((n + 7) // 8):\n  if ramp(o * 8, 8) < n:\n    v = A[ramp(o * 8, 8)]\n"
        "    if v > 0.0:\n      v = sqrt(v)\n    else:\n      v = 9.0\n    B[ramp(o * 8, 8)] = v",
        "B[ramp(0, 8)] = A[I[ramp(0, 8)]]\nB[I[ramp(0, 8)] % 5 + 10] = A[ramp(k, 8)]",
        "B[ramp(0, 8)] = A[ramp(-k, 8)] if ramp(-k, 8) >= 0 else -1.0",
        "B[ramp(0, 4)] = A[99] if ramp(0, 4) > k else 1.0",
        "for i in range(n):\n  T = alloc(f32[i + 1])\n  T[i] += A[i]\n  B[i] = T[0] + T[i]",
        "for i in range(n):\n  T = alloc(bool[4])\n  T[i % 4] = A[i] > 0.0\n  B[i] = f32(T[1])",
        'for i in range(n):\n  B[i] = call_extern("atan2f", A[i], 2.0, returns=f32)',
        'call_extern("memcpy", B, A, 4 * k, returns=handle)',
        "t0 = k * k\nt1 = k * k\nB[t0] = f32(t1)",
    ],
)
def test_native_code_agrees_with_the_interpreter(body):
    _, written = agreed(program(body))
    assert written.any()


def test_kernels_call_kernels():
    helpers = """
@kernel
def _total(A: f32[n], upto: i64) -> f32:
    return 0.0 if upto == 0 else _total(A, upto - 1) + A[upto - 1]

@kernel
def _fill(B: f32[n], value: f32, narrow: i8, flag: bool):
    for i in range(n):
        B[i] = value + f32(narrow) + f32(flag)
"""
    body = "T = alloc(f32[k])\n_fill(T, 1.5, i8(-4), True)\n"
    body += "_fill(B, _total(A, 5), i8(1), False)\nreturn _total(T, k)"
    assert agreed(program(body, " -> f32", helpers))[0] == -4.5


@pytest.mark.parametrize(
    ("body", "k", "message"),
    [
        ("B[k] = 1.0", 21, "index 21 is out of bounds for extent 21"),
        ("B[k] = 1.0", -1, "index -1 is out of bounds for extent 21"),
        ("B.flat[k * 2] = 1.0", 2**62, f"index {-(2**63)} is out of bounds for extent 21"),
        ("B[ramp(k, 8)] = 1.0", 16, "index 21 is out of bounds for extent 21"),
        ("B[ramp(0, 4)] = A[I[ramp(0, 4)] + k]", 2, "index 22 is out of bounds for extent 21"),
        ("T = alloc(f32[4, 4])\nT[0, k] = 1.0", 4, "index 4 is out of bounds for extent 4"),
        ('assert k > 5, "a {b} \\"c\\""', 3, 'assertion failed: a {b} "c"'),
        ("main(A, I, B, k)", 0, "kernel calls are nested more than 1,000 deep"),
    ],
)
def test_errors_agree_with_the_interpreter(body, k, message):
    source = program(body)
    assert agreed(source, k) == (message, len(source.splitlines()))


@pytest.mark.parametrize(
    ("k", "message"),
    [(-1, "cannot have the extent -1"), (2**20, "too large"), (2**32, "too large")],
)
def test_an_impossible_buffer_is_refused(k, message):
    with pytest.raises(ex.RunError, match=message):
        ex.compile(program("T = alloc(f32[k, k])\nT[0, 0] = 1.0"))(X, INDICES, X.copy(), k)


def test_scratch_memory_is_given_back_after_an_error_and_after_a_call():
    source = """
@kernel
def _use(k: i64):
    T = alloc(u8[2000000000], zeroed=False)
    T[k] = 1

@kernel
def main(k: i64):
    for i in range(8):
        _use(k)
"""
    main = ex.compile(source)
    assert main(0) is None
    with pytest.raises(ex.RunError, match="index -1"):
        main(-1)


def test_an_unknown_c_function_is_named():
    with pytest.raises(ex.RunError, match="no C function `no_such_thing`"):
        ex.compile('@kernel\ndef f():\n    call_extern("no_such_thing")')()


def test_a_kernel_may_have_the_name_of_a_c_function():
    source = (
        '@kernel\ndef cosf(é: f32) -> f32:\n    return call_extern("cosf", é, returns=f32) + 1.0'
    )
    assert ex.compile(source)(0.0) == 2


def test_a_call_with_overlapping_buffers_is_refused():
    helpers = "@kernel\ndef _shift(A: f32[n], B: f32[n]):\n    B[1] = A[0]"
    with pytest.raises(ex.RunError, match="writes into `B`, which overlaps `A`"):
        ex.compile(program("_shift(B, B)", helpers=helpers))(X, INDICES, X.copy(), 0)
