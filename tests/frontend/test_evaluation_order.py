"""Effects happen once each, and in the order that Python gives them."""

import pytest

import explorer as ex
from explorer.analysis.verify import verify
from tests.support import assert_round_trips

# `next_()` gives 1, then 2, and so on.
PREAMBLE = """
def pair(a: i64, b: i64):
    return 10 * a + b

def main():
    count = ref(0)
    def next_():
        count.value += 1
        return count.value
    def row():
        return full(3, next_())
    table = arange(16).reshape(4, 4)
"""


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            "r, s = ref(1), ref(2); r.value, s.value = s.value, r.value; y = r.value, s.value",
            (2, 1),
        ),
        ("count.value, y = 5, count.value", 0),
        ("(count.value, _), y = (5, 6), count.value", 0),
        ("count.value, y = 5, max(0, next_())", 1),
        ("y = pair(b=next_(), a=next_())", 21),
        ("y = subtract(b=next_(), a=next_())", 1),
        ("y = table[next_(), next_()]", 6),
        ("y = table[count.value, next_()]", 1),
        ("y = row().shape[0], count.value", (3, 1)),
        ("y = len(row()) + row().ndim + (row() * 2).size + row().shape[-1], count.value", (10, 4)),
        ("y = sum(ones(row().shape, dtype=i64)), count.value", (3, 1)),
        ("y = len(zeros((3, next_())[0])), count.value", (3, 1)),
        ("y = row().reshape(row().shape)[0], count.value", (1, 2)),
        ("y = (len(row()) if count.value > 0 else 0), count.value", (0, 0)),
    ],
)
def test_order_of_effects(lines, expected):
    module = ex.parse(f"{PREAMBLE}    {lines}\n    return y\n")
    assert_round_trips(module)
    assert ex.interpret(module)() == expected
    assert ex.compile(module)() == expected


def test_asking_for_a_shape_does_not_drop_an_assertion():
    run = ex.compile("""
def positive(x: f32[n]):
    assert all(x > 0), "not positive"
    return x

def main(x: f32[n]):
    return len(positive(x))
""")
    assert run([1, 2]) == 2
    with pytest.raises(ex.RunError, match="not positive"):
        run([1, -2])


def test_a_cast_cannot_read_the_dimension_that_it_binds():
    module = ex.parse("def main(k: i64): return match_cast(arange(k), i64[n])")
    main = module["main"]
    cast = next(binding for binding in main.body.bindings if binding.dims)
    early = ex.ir.evolve(
        cast, value=ex.ir.evolve(cast.value, args=(ex.ir.call("arange", start=cast.dims[0]),))
    )
    bindings = tuple(early if binding is cast else binding for binding in main.body.bindings)
    wrong = module.updated(ex.ir.evolve(main, body=ex.ir.evolve(main.body, bindings=bindings)))
    with pytest.raises(ex.DiagnosticError, match="`n`"):
        verify(wrong)
