import dataclasses

import numpy as np
import pytest

import explorer as ex
from explorer import ir
from tests.support import assert_round_trips

BASE = "def f(x: f32[m, n], y: T):\n    a = sum(x, axis=0) + 0.0\n    return a, y"


def test_equality_ignores_names_and_spans():
    other = "\n\ndef f(p: f32[k, j], q: U):\n    z = sum(p, axis=0) + 0.0\n    return z, q"
    assert ex.structural_equal(ex.parse(BASE), ex.parse(other))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.0", "-0.0"),
        ("axis=0", "axis=-2"),
        ("+", "-"),
        ("m, n", "n, n"),
        ("a, y", "[a, y]"),
        ("f32", "f64"),
        ("def f", "def g"),
        ("def", "@impure\ndef"),
    ],
)
def test_equality_sees(old, new):
    a, b = ex.parse(BASE), ex.parse(BASE.replace(old, new))
    assert not ex.structural_equal(a, b)
    assert not ex.structural_equal(b, a)


def test_the_assertion_shows_the_first_difference():
    with pytest.raises(AssertionError, match=r"(?s)in `f`.*axis=0\) \+ 0\.0.*axis=0\) \+ 1\.0"):
        ex.assert_structural_equal(ex.parse(BASE), ex.parse(BASE.replace("0.0", "1.0")))


def test_constants_compare_by_dtype_and_bits():
    assert ir.const(np.nan) == ir.const(np.nan)
    assert (
        len({ir.const(0.0), ir.const(-0.0), ir.const(0.0, "f64"), ir.const(0), ir.const(0.0)}) == 4
    )


def test_nodes_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        ex.parse(BASE)["f"].name = "g"


def test_hand_built_ir_needs_no_types_or_spans():
    x = ir.Var("x", ir.tensor_type("f64", ir.size_var("n")))
    y = ir.Var("y")
    body = ir.Block((ir.Binding(y, x * 0.1),), ir.call("sum", y + 1))
    module = ex.passes.infer_types(ir.Module((ir.function("main", [x], body),)))
    assert module["main"].result_type == ir.TensorType("f64")
    assert ex.interpret(module)(np.ones(2)) == 2.2
    assert_round_trips(module)


def test_the_kernel_builder_makes_what_the_parser_does():
    k, n = ir.KernelBuilder("clamp"), ir.size_var("n")
    A = k.param("A", ir.buffer_type("f32", n))
    with k.loop("i", n) as i:
        with k.when(ir.load(A, i) < 0):
            k.store(A, [i], 0)
        with k.otherwise():
            k.store(A, [i], ir.load(A, i) * 2)
    text = (
        "@kernel\ndef clamp(A: f32[n]):\n    for i in range(n):\n        if A[i] < 0.0:\n   "
        "         A[i] = 0.0\n        else:\n            A[i] *= 2.0"
    )
    assert str(k.finish()) == text
    ex.assert_structural_equal(k.finish(), ex.parse(text)["clamp"])


def test_the_kernel_builder_makes_a_while_loop():
    k = ir.KernelBuilder("first_power", ir.I64)
    limit, power = k.param("limit", ir.I64), k.let("power", 1)
    with k.repeat_while(power < limit):
        k.assign(power, power * 2)
    k.ret(power)
    assert ex.interpret(k.finish())(100) == 128


@pytest.mark.parametrize(
    "body",
    [
        "A[bump(A)] = A[bump(A)] + 1",
        "for i in range(2):\n        for j in range(bump(A)):\n            A[j] = i",
        "for i in range(bump(A)):\n        for j in range(2):\n            A[j] = i",
        "for i in range(A[0]):\n        for j in range(2):\n            A[j] = i",
        "for i in range(2):\n        for j in range(k):\n            k += 1",
        "for i in range(k):\n        for j in range(2):\n            k += 1",
    ],
)
def test_a_short_form_is_not_printed_where_it_would_evaluate_something_less_often(body):
    bump = "@kernel\ndef bump(A: i64[9]) -> i64:\n    A[0] += 1\n    return A[0]\n"
    module = ex.parse(f"{bump}@kernel\ndef main(A: i64[9]):\n    k = 1\n    {body}")
    assert body in str(module)
    assert_round_trips(module)


@pytest.mark.parametrize("name", ["min", "max"])
def test_a_variable_does_not_hide_the_function_in_a_printed_dimension(name):
    body = f"    {name} = x + 1\n    return {name}, zeros({name}imum(m, n))"
    assert_round_trips(ex.parse(f"def main(x: f32[m], y: f32[n]):\n{body}"))


def test_a_clone_shares_no_bound_variable():
    function = ex.parse(BASE)["f"]
    copy = ir.clone(function)
    assert ex.structural_equal(function, copy)
    assert not set(ir.bound_vars(function)) & set(ir.bound_vars(copy))


def test_a_dimension_inside_a_type_is_a_use():
    body = ex.parse("def f(x: f32[n]):\n    z = zeros((n, 2))\n    return z")["f"].body
    assert [var.name for var in ir.free_vars(body)] == ["n"]


@pytest.mark.parametrize("name", ["f32", "op", "lambda", "a b", "<script>", "sum", "_", ""])
def test_any_variable_name_prints_as_text_that_parses(name):
    x = ir.Var(name, ir.tensor_type("i32", 3))
    function = ir.function("main", [x], ir.call("sum", ir.call("cast", x, dtype="f32")))
    assert_round_trips(ex.passes.infer_types(ir.Module((function,))))
