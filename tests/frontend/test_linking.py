"""Calling one module from another. A name means the same, whatever else has been linked in."""

import pytest

import explorer as ex
from tests.support import assert_round_trips

DOUBLE = "def main(x: f32): return x * 2"
OLD_SCALE = "def scale(x: f32): return x * 2\ndef layer(x: f32): return scale(x)"
NEW_SCALE = "def scale(x: f32): return x * 100"


def link(text, **others):
    module = ex.parse(text, {name: ex.parse(other) for name, other in others.items()})
    assert_round_trips(module)
    return module


@pytest.mark.parametrize("name", ["main", "outer"])
def test_the_entry_is_the_texts_own_even_if_it_calls_a_main(name):
    assert ex.interpret(link(f"def {name}(x: f32): return net(x) + 1", net=DOUBLE))(1) == 3


def test_two_modules_may_both_have_a_main():
    module = link("def f(x: f32): return a(b(x))", a=DOUBLE, b="def main(x: f32): return x + 1")
    assert ex.compile(module)(1) == 4


@pytest.mark.parametrize("body", ["layer(x) + scale(x)", "scale(x) + layer(x)"])
def test_a_redefined_function_is_not_mistaken_for_the_one_that_a_callee_kept(body):
    module = link(f"def main(x: f32): return {body}", layer=OLD_SCALE, scale=NEW_SCALE)
    assert ex.interpret(module)(1) == 102


def test_functions_that_read_alike_are_not_shared_if_their_callees_differ():
    text = "def k(): return {}\ndef via(): return k()\ndef top(): return via()"
    module = link("def main(): return a(), b()", a=text.format(1), b=text.format(2))
    assert ex.interpret(module)() == (1, 2)


def test_a_callees_helper_hides_no_operator():
    other = "def exp(x: f32): return x * 2\ndef f(x: f32): return exp(x)"
    assert ex.interpret(link("def main(x: f32): return f(x), exp(x)", f=other))(0) == (0, 1)


def test_a_renamed_function_still_calls_itself():
    other = "def main(n: i64) -> i64: return 1 if n == 0 else n * main(n - 1)"
    assert ex.compile(link("def main(n: i64): return fact(n) + 1", fact=other))(4) == 25


def test_a_function_that_two_callees_share_is_linked_once():
    first = "def first(xs: List[f32]): return length(xs)"
    module = link("def main(xs: List[f32]): return first(xs) + length(xs)", first=first)
    assert sorted(module.functions) == ["first", "length", "main"]


def test_a_data_type_brings_those_of_its_fields():
    other = "class Box(Data):\n    Full: (Option[i64],)\n    Empty: ()\ndef make(): return Empty()"
    module = link("def main(): return make()", make=other)
    assert sorted(data.name for data in module.data) == ["Box", "Option"]
