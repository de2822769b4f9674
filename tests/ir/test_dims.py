import ast

from hypothesis import given, settings, strategies as st

import explorer as ex
from explorer import ir
from explorer.ir import dims

M, N = ir.size_var("m"), ir.size_var("n")
MEANING = {
    **dims.OPERATIONS,
    "floor_divide": lambda a, b: a // b if b else 0,
    "remainder": lambda a, b: a % b if b else 0,
    "minimum": min,
    "maximum": max,
}
trees = st.recursive(
    st.sampled_from([M, N]) | st.integers(-4, 8),
    lambda inner: st.tuples(st.sampled_from(sorted(MEANING)), inner, inner),
    max_leaves=8,
)


def fold(tree, operations, variable):
    if isinstance(tree, tuple):
        return operations[tree[0]](*(fold(part, operations, variable) for part in tree[1:]))
    return variable(tree) if isinstance(tree, ir.Var) else tree


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(trees, st.integers(-9, 9), st.integers(-9, 9))
def test_canonical_form_keeps_the_value_and_survives_printing(tree, m, n):
    dim = fold(tree, dims.OPERATIONS, dims.of)
    values = {M: m, N: n}
    assert dims.substitute(dim, values.get) == fold(tree, MEANING, values.get)
    assert ir.to_dim(ir.from_dim(dim)) == dim
    if not isinstance(dim, int):
        text = dims.show(dim)
        ast.parse(text)
        parsed = ex.parse(f"def f(m: i64, n: i64, x: f32[{text}]): pass")["f"]
        renamed = dict(zip(parsed.params, map(dims.of, (M, N)), strict=False))
        assert dims.substitute(parsed.params[2].type.shape[0], renamed.get) == dim


def test_equal_polynomials_compare_equal():
    m, n = dims.of(M), dims.of(N)
    assert m * (n + 1) == n * m + m
    assert (4 * m + 2) // 2 == 2 * m + 1
    assert dims.minimum(m, n) == dims.minimum(n, m)
    assert m != dims.of(ir.size_var("m"))


def test_a_dimension_beside_a_node_builds_a_call():
    m = dims.of(M)
    built = [m + N, m - 1 - N, m * N, m // N, m % N, N + m]
    assert list(map(str, built)) == ["m + n", "m - 1 - n", "m * n", "m // n", "m % n", "n + m"]
