"""The type checker's harder corners. The language's own tests cover the everyday rules."""

import pytest

import explorer as ex


def refusal(source):
    with pytest.raises(ex.DiagnosticError) as caught:
        ex.parse(source)
    return caught.value


def test_a_dimension_may_end_a_chain_longer_than_any_nesting():
    steps = "    k = k + 1\n" * 5500
    module = ex.parse(f"def main(n: i64):\n    k = n\n{steps}    return ones(k)")
    assert str(module["main"].result_type) == "f32[n + 5500]"


def test_a_dimension_that_doubles_through_a_tuple_is_worked_out_once():
    steps = "    k = (k[0] + k[0] - n,)\n" * 100
    module = ex.parse(f"def main(n: i64):\n    k = (n,)\n{steps}    return ones(k[0])")
    assert str(module["main"].result_type) == "f32[n]"


def test_a_type_that_doubles_within_one_expression_is_refused():
    calls = "twice(" * 60 + "n" + ")" * 60
    error = refusal(f"def twice(x: A):\n    return (x, x)\ndef main(n: i64):\n    return {calls}")
    assert "more than 20,000 parts" in error.message and error.line == 4


@pytest.mark.parametrize("field", ["Ref[T]", "Callable[[T], f32]", "Cell[T]", "List[Cell[T]]"])
def test_data_that_takes_values_in_does_not_widen_to_any(field):
    error = refusal(f"""
class Cell(Data[T]):
    MakeCell: (Ref[T],)
class Box(Data[T]):
    MakeBox: ({field},)
def _widened(box: Box[f32]) -> Box[Any]:
    return box
""")
    assert "must be Box[Any], but it is Box[f32]" in error.message


def test_data_that_only_holds_values_widens_to_any():
    module = ex.parse("""
class Counted(Data[T]):
    Count: (T, Ref[i64])
def _widened(counted: Counted[f32]) -> Counted[Any]:
    return counted
""")
    assert str(module["_widened"].result_type) == "Counted[Any]"


def test_sizes_that_are_spelled_alike_differ_if_a_variable_changed_between_them():
    error = refusal("""
@kernel
def copy(A: f32[n], B: f32[n]):
    for i in range(n):
        B[i] = A[i]
@kernel
def main():
    a = 5
    b = a + 1
    a = 1
    c = a + 1
    A = alloc(f32[b])
    B = alloc(f32[c])
    copy(A, B)
""")
    assert "must be f32[b], but it is f32[c]" in error.message


@pytest.mark.parametrize("call", ["return f(x)", "g = f; return g(x)"])
def test_a_call_cannot_make_a_negative_dimension(call):
    error = refusal(f"def f(x: f32[n]):\n    return zeros(n - 5)\ndef main(x: f32[3]):\n    {call}")
    assert "f32[-2] has a dimension that is negative" in error.message and error.line == 4


def test_the_size_minus_one_is_told_to_take_a_name():
    assert "`f32[n]`" in refusal("def main(x: f32[-1]):\n    return x").hint


def test_a_message_shows_bare_literals_with_their_default_dtype():
    error = refusal("def main():\n    t = 1, 2, 3.0\n    a, b = t\n    return a")
    assert "tuple[i64, i64, f32] cannot be unpacked" in error.message
