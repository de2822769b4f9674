from textwrap import dedent

import pytest

import explorer as ex
from explorer import ir


def impure(source):
    """The names of the functions that are marked impure, local ones too."""
    module = ex.parse(dedent(source))
    local = [b for b in ir.all_bindings(module) if isinstance(b.value, ir.Function)]
    named = {**{b.var.name: b.value for b in local}, **module.functions}
    return {name for name, function in named.items() if function.attrs.get("impure")}


def test_a_ref_that_does_not_escape_leaves_its_function_pure():
    source = """
        def counter(start: i64) -> i64:
            r = ref(start)
            def bump():
                r.value = r.value + 1
            bump()
            return r.value
    """
    assert impure(source) == {"bump"}


def test_a_ref_that_comes_in_or_goes_out_does_not():
    source = """
        def read(r: Ref[i64]): return r.value
        def make(): return ref(0)
        def use(): return read(make())
    """
    assert impure(source) == {"read", "make"}


def test_map_is_as_pure_as_its_argument():
    source = """
        def show(x: i64):
            print(x)
            return x
        def quiet(xs: List[i64]): return map(lambda x: x + 1, xs)
        def loud(xs: List[i64]): return map(show, xs)
    """
    assert impure(source) == {"show", "loud"}


def test_effects_go_round_a_cycle_of_calls():
    source = """
        def a(n: i64) -> i64: return b(n)
        def b(n: i64) -> i64: return c(n) if n > 0 else a(n + 1)
        def c(n: i64) -> i64:
            print(n)
            return a(n - 1)
        def apart(n: i64) -> i64: return apart(n)
    """
    assert impure(source) == {"a", "b", "c"}


def test_recursion_that_passes_refs_round():
    source = """
        def main(r: Ref[i64]):
            def turn(a: Ref[i64], b: Ref[i64], n: i64) -> i64:
                a.value = n
                return n if n == 0 else turn(b, a, n - 1)
            return turn(ref(0), r, 1)
    """
    assert impure(source) == {"turn", "main"}


def test_a_hidden_closure_counts_only_for_what_it_could_reach():
    source = """
        def own(c: bool):
            r = ref(0)
            return ((lambda: r.value) if c else (lambda: 1))()
        def given(c: bool, r: Ref[i64]):
            return ((lambda: r.value) if c else (lambda: 1))()
        def printing(c: bool):
            return ((lambda: print(1)) if c else (lambda: ()))()
    """
    assert impure(source) & {"own", "given", "printing"} == {"given", "printing"}


def test_a_function_that_an_argument_gives_back_is_called_too():
    source = """
        def twice_over(f: Callable[[], Callable[[], tuple[()]]]): return f()()
        def main(): return twice_over(lambda: lambda: print(1))
    """
    assert "main" in impure(source)


def test_force_pure_and_assert_leave_a_caller_pure():
    source = """
        @force_pure
        def logged(x: i64):
            print(x)
        @pure
        def main(x: i64):
            assert x > 0
            logged(x)
    """
    assert impure(source) == set()


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("print(x)", "outside the program"),
        ("r.value = x", "writes to a ref"),
        ("y = r.value", "reads a ref"),
    ],
)
def test_a_false_claim_of_purity_points_at_the_effect(statement, reason):
    source = f"@pure\ndef main(x: i64, r: Ref[i64]):\n    s = ref(x)\n    {statement}\n"
    with pytest.raises(ex.DiagnosticError, match=reason) as caught:
        ex.parse(source)
    assert caught.value.line == 4


def test_an_unknown_call_cannot_stand_in_a_dataflow_block():
    source = """
        def main(f: Callable[[f32], f32], x: f32):
            with dataflow():
                y = f(x)
                output(y)
            return y
    """
    with pytest.raises(ex.DiagnosticError, match="not known to be pure"):
        ex.parse(dedent(source))
