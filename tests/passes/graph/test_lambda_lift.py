import numpy as np
import pytest

import explorer as ex
from explorer import ir
from explorer.interpreter import interpret
from explorer.runtime.values import equal

X = np.float32([1, 2, 3])

# Each program, with its arguments and its result.
PROGRAMS = {
    "a captured dimension": (
        """
def main(x: f32[n]):
    def filled(v: f32):
        return zeros((n + 1,)) + v
    return filled(x[1])
""",
        [X],
        [2, 2, 2, 2],
    ),
    "a dimension that is only in a parameter's type": (
        """
def main(x: f32[m, n]):
    def double(v: f32[m * n]):
        return v + v
    return hd(map(double, Cons(reshape(x, (m * n,)), Nil())))
""",
        [[X]],
        [2, 4, 6],
    ),
    "a dimension that was computed": (
        """
def _ones(k: i64) -> f32[k]:
    return ones((k,))

def main(x: f32[n]):
    k = 2 * n
    def f():
        return _ones(k) + zeros((k,)) + concatenate((x, x))
    return f()
""",
        [X],
        [2, 3, 4, 2, 3, 4],
    ),
    "a dimension from match_cast": (
        """
def main(x: Any):
    y = match_cast(x, f32[k])
    return (lambda: y * f32(k))()
""",
        [X],
        [3, 6, 9],
    ),
    "a type variable": (
        """
def _twice(f: Callable[[T], T]) -> Callable[[T], T]:
    return lambda v: f(f(v))

def _repeat(v: T, count: i64) -> List[T]:
    items = Nil()
    for _ in range(count):
        items = Cons(v, items)
    return items

def main(n: i64):
    return _twice(lambda v: v * n)(1) + length(_repeat(True, n))
""",
        [3],
        12,
    ),
    "a call of the enclosing function": (
        """
def main(n: i64, step: i64) -> i64:
    def outer(a: i64) -> i64:
        def inner(b: i64) -> i64:
            return outer(b - 1) + n
        return 0 if a <= 0 else inner(a) + step
    return outer(3)
""",
        [10, 1],
        33,
    ),
    "a function that hands itself on": (
        """
def main(n: i64, step: i64) -> i64:
    def total(a: i64) -> i64:
        return 0 if a == 0 else step + hd(map(total, Cons(a - 1, Nil())))
    return total(n)
""",
        [4, 5],
        20,
    ),
    "a closure over a closure and a ref": (
        """
@pure
def main(n: i64) -> i64:
    cell = ref(0)
    def add(v: i64):
        cell.value = cell.value + v * n
    def both():
        add(1)
        map(add, Cons(10, Nil()))
    chosen = both if n > 0 else (lambda: add(-1))
    chosen()
    return cell.value
""",
        [2],
        22,
    ),
    "a variable of a dataflow block": (
        """
def main(x: f32[3]):
    with dataflow():
        y = x + 1
        f = lambda v: v * y
        z = f(x)
        output(z)
    return z
""",
        [X],
        [2, 6, 12],
    ),
    "a dimension that is read from a captured tuple": (
        """
def _ones(k: i64):
    return ones((k,))

def main(x: f32[n]):
    sizes = ((n + 1, 2), 0)
    longer = concatenate((x, ones((1,))))
    def f(y: f32):
        return longer + _ones(sizes[0][0]) * y
    return f(2.0)
""",
        [X],
        [3, 4, 5, 3],
    ),
    "a computed dimension that another function captures as a number": (
        """
def _ones(k: i64):
    return ones((k,))

def main(x: f32[n]):
    k = n + 1
    longer = concatenate((x, ones((1,))))
    def count():
        return f32(k)
    def f():
        return longer + _ones(k) * count()
    return f()
""",
        [X],
        [5, 6, 7, 5],
    ),
    "arithmetic that wraps, beside a computed dimension": (
        """
def _ones(k: i64):
    return ones((k,), i64)

def main(seed: i64, n: i64):
    k = n + 1
    drawn = seed * 6364136223846793005 % 5
    def f():
        return _ones(k) * drawn
    return f()
""",
        [2, 1],
        [(2 * 6364136223846793005 - 2**64) % 5] * 2,
    ),
    "a name that is taken": (
        """
def _main_f() -> i64:
    return 1

def main(n: i64):
    def f():
        return n
    return f() + _main_f()
""",
        [2],
        3,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_local_function_is_left_and_the_result_is_kept(name):
    source, args, expected = PROGRAMS[name]
    lifted = ex.passes.lambda_lift(ex.parse(source))
    assert all(node.name for node in ir.post_order(lifted) if isinstance(node, ir.Function))
    ex.assert_structural_equal(ex.parse(str(lifted)), lifted)
    assert ex.passes.lambda_lift(lifted) is lifted
    for program in (ex.interpret(lifted), ex.compile(source, ex.default_pipeline().only())):
        assert equal(np.asarray(program(*args)), np.asarray(expected))


def test_a_loop_needs_no_closure_and_stays_a_tail_call():
    lifted = ex.passes.lambda_lift(
        ex.parse("""
def main(n: i64, step: i64):
    total = 0
    for i in range(n):
        for j in range(i):
            total += step
    return total
""")
    )
    assert "closure" not in str(lifted)
    assert interpret(lifted, call_depth=4)(20, 2) == 380


def test_a_closure_is_called_by_the_form_that_fits_its_purity():
    text = str(
        ex.passes.lambda_lift(
            ex.parse("""
def _double(n: i64) -> i64:
    return n + n

def main(f: Callable[[i64], i64]):
    g = _double
    return f(g(1))
""")
        )
    )
    assert "invoke_pure_closure(g" in text
    assert "invoke_closure(f" in text


def test_a_chain_of_closures_keeps_short_parameter_lists():
    links = "".join(
        f"    a{i} = k[{i}]\n    f{i + 1} = lambda: f{i}() + a{i}\n" for i in range(100)
    )
    source = f"def main(k: i64[100]):\n    f0 = lambda: k[0]\n{links}    return f100()\n"
    lifted = ex.passes.lambda_lift(ex.parse(source))
    assert max(len(function.params) for function in lifted.definitions) < 40
    assert ex.interpret(lifted)(np.arange(100)) == 4950
