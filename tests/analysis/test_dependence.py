import textwrap

import pytest

import explorer as ex
from explorer import ir
from explorer.analysis.dependence import check_loop_kinds, mark_loops_checked

HEADER = """
@kernel
def peek(V: f32[n], i: i64) -> f32:
    return V[i]

@kernel
def poke(V: f32[n], i: i64):
    V[0] = f32(i)

@kernel
def f(A: f32[m, n], V: f32[z], W: f32[z], at: i64[z], s: i64):
"""


def kernel(body):
    return ex.parse(HEADER + textwrap.indent(textwrap.dedent(body), "    "))


def accepts(body, kind):
    try:
        kernel(body.replace("LOOP", kind))
    except ex.DiagnosticError as error:
        assert f"cannot be {kind}" in error.message
        return False
    return True


# Each body, and whether its LOOP may be parallel and may be vectorized.
LOOPS = [
    ("for i in LOOP(z): V[i] = V[i] + W[i + 1]", True, True),
    ("for i in LOOP(z): V[i] = V[i + 1] + 3", False, True),
    ("for i in LOOP(z): V[i + 1] = V[i] + 3", False, False),
    ("for i in LOOP(z): V[2 * i] = V[2 * i + 1]", True, True),
    ("for i in LOOP(z): V[2 * i] = V[4 * s + 1]", True, True),
    ("for i in LOOP(s): V[i + s] = V[i]", True, True),
    ("for i in LOOP(z): V[i + s] = V[i]", False, False),
    ("for i in LOOP(z // 2): V[i] = V[z - 1 - i]", True, True),
    ("for i in LOOP(z): V[i] = V[z - 1 - i]", False, False),
    ("for i in LOOP(z): V[i // 2] = W[i]", False, False),
    ("for i in LOOP(z): V[0] = W[i]", False, False),
    ("for i in LOOP(z): V[0] += W[i]", False, True),
    ("for i in LOOP(z): V[1] += V[i]", False, False),
    ("for i in LOOP(z): V[i] = W[at[i]]", True, True),
    ("for i in LOOP(z): V[at[i]] += 1", False, False),
    ("for i in LOOP(z):\n  k = i + 1\n  V[k] = V[k] * 2", True, True),
    ("for i in LOOP(z):\n  k = i\n  k = 0\n  V[k] = W[i]", False, False),
    ("for i in LOOP(z):\n  if i == 3: V[0] = 1", True, True),
    ("for i in LOOP(z):\n  if i >= 8 and i < 16: V[i] = V[i - 8]", True, True),
    ("for i in LOOP(z):\n  if i >= 8 and i < 17: V[i] = V[i - 8]", False, False),
    ("t = 0.0\nfor i in LOOP(z): t = maximum(t, V[i])", False, True),
    ("t = 0.0\nfor i in LOOP(z): t = t * 2 + V[i]", False, False),
    ("t = 0.0\nfor i in LOOP(z): t = t + t", False, False),
    ("t = 0.0\nfor i in LOOP(z): t = V[i] - t", False, False),
    ("t = 0.0\nfor i in LOOP(z):\n  t += V[i]\n  W[i] = t", False, False),
    ("t = 0.0\nfor i in LOOP(z):\n  t += V[i]\n  t *= W[i]", False, False),
    ("k = 0\nwhile k < 9:\n  for i in LOOP(3): V[k + i] = 0\n  k += 3", True, True),
    ("for i in LOOP(m):\n  t = alloc(f32[1])\n  t[0] = V[i]\n  W[i] = t[0]", True, True),
    ("for i in LOOP(m):\n  for j in range(n): A[i, j] = A[i, j - 1]", True, True),
    ("for i in LOOP(m):\n  for j in range(n): A[i, j] = A[i - 1, j - 1]", False, True),
    ("for i in LOOP(m):\n  for j in range(n): A[i, j] = A[i - 1, j + 1]", False, False),
    ("for i in LOOP(m):\n  for j in range(i): A[i, j] = A[j, i]", True, True),
    ("for i in LOOP(m):\n  for j in range(n): A[i, j] = A[j, i]", False, False),
    ("for i in LOOP(m):\n  for j in range(n): V[i * n + j] = 0", True, True),
    ("for i in LOOP(m):\n  for j in range(n + 1): V[i * n + j] = f32(j)", False, False),
    ("for i in LOOP(m * n): A[i // n, i % n] += 1", True, True),
    ("for i in LOOP(z): A[i // s, i % s] = V[i]", False, False),  # `s` may be 0
    ("for i in LOOP(z): V[i] = peek(W, i)", True, True),
    ("for i in LOOP(z): V[i] = peek(V, i)", False, False),
    ("for i in LOOP(z): poke(V, i)", False, False),
    ('for i in LOOP(z): V[i] = call_extern("drand48", returns=f32)', False, False),
    ("for i in LOOP(z):\n  if W[i] > 0: break\n  V[i] = 0", False, False),
    ("for i in LOOP(z):\n  if W[i] > 0: return\n  V[i] = 0", False, False),
]


@pytest.mark.parametrize(("body", "parallel", "vectorized"), LOOPS)
def test_a_marked_loop_is_accepted_only_if_it_is_legal(body, parallel, vectorized):
    assert (accepts(body, "parallel"), accepts(body, "vectorized")) == (parallel, vectorized)


def test_the_lanes_of_explicit_vectors_count():
    assert accepts("for i in LOOP(z): V[ramp(i * 8, 8)] = 1.0", "parallel")
    assert not accepts("for i in LOOP(z): V[ramp(i * 7, 8)] = f32(i)", "parallel")


def test_only_a_loop_of_bounded_length_is_unrolled():
    assert accepts("for i in LOOP(minimum(z, 4)): V[i] = 0", "unrolled")
    assert not accepts("for i in LOOP(z): V[i] = 0", "unrolled")


def test_the_error_shows_both_accesses():
    with pytest.raises(ex.DiagnosticError) as caught:
        kernel("for i in parallel(z):\n  t = V[i + 1]\n  V[i] = t")
    assert "the read of `V[i + 1]` (line 13)" in caught.value.message
    assert "the write to `V[i]` (line 14)" in caught.value.message


def made_parallel(module):
    def change(node):
        return ir.evolve(node, kind="parallel") if isinstance(node, ir.For) else None

    return ir.transform(module["f"], change)


def test_a_recorded_proof_covers_buffers_but_not_shared_variables():
    module = kernel("for i in range(z): V[0] = W[i]")
    check_loop_kinds(mark_loops_checked(made_parallel(module)), module)
    module = kernel("t = 0.0\nfor i in range(z): t += W[i]")
    with pytest.raises(ex.DiagnosticError, match="share the variable `t`"):
        check_loop_kinds(mark_loops_checked(made_parallel(module)), module)
