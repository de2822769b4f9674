import numpy as np
import pytest

import explorer as ex
from explorer import te
from tests.support import assert_close, assert_round_trips


def run(module, *inputs, out):
    """The output, which the interpreter and native code must agree on."""
    assert_round_trips(module)
    interpreted, native = out.copy(), out.copy()
    ex.interpret(module)(*inputs, interpreted)
    ex.compile(module)(*inputs, native)
    assert_close(native, interpreted)
    return native


def test_an_add_is_one_plain_loop():
    n = te.size_var("n")
    A, B = te.placeholder((n,), name="A"), te.placeholder((n,), name="B")
    C = te.compute(A.shape, lambda i: A[i] + B[i], name="C")
    expected = """
@kernel
def add(n: i64, A: f32[n], B: f32[n], C: f32[n]):
    for i in range(n):
        C[i] = A[i] + B[i]
"""
    ex.assert_structural_equal(te.create_kernel([n, A, B, C], name="add"), ex.parse(expected))


def test_each_stage_has_a_nest_whose_loops_are_named_by_its_formula():
    A = te.placeholder((1, 4), name="A")
    B = te.compute(A.shape, lambda *i: te.exp(A[i]), name="B")
    k = te.reduce_axis((0, 4), name="k")
    C = te.compute((1,), lambda row: te.sum(B[row, k], axis=k), name="C")
    module = te.create_kernel([A, C])
    loops = [node for node in ex.ir.statements(module["main"]) if isinstance(node, ex.ir.For)]
    assert [loop.var.name for loop in loops] == ["i", "j", "row", "k"]
    a = np.float32([[0, 1, 2, 3]])
    assert_close(run(module, a, out=np.zeros(1, np.float32)), np.exp(a).sum(1))


def test_a_matmul_can_be_scheduled():
    m, n, k = map(te.size_var, "mnk")
    A, B = te.placeholder((m, k), name="A"), te.placeholder((k, n), name="B")
    p = te.reduce_axis(k, name="p")
    C = te.compute((m, n), lambda i, j: te.sum(A[i, p] * B[p, j], axis=p), name="C")
    schedule = ex.Schedule(te.create_kernel([A, B, C], name="matmul"), "matmul")
    schedule.vectorize(schedule.split("j", 4)[1])
    a, b = np.arange(15, dtype=np.float32).reshape(3, 5), np.ones((5, 7), np.float32)
    assert_close(run(schedule.module, a, b, out=np.zeros((3, 7), np.float32)), a @ b)


def test_where_guards_a_read_and_an_axis_may_depend_on_an_index():
    n = te.size_var("n")
    A = te.placeholder((n,), "i32", "A")
    shifted = te.compute((n,), lambda i: te.where(i > 0, A[i - 1], 0), name="shifted")

    def running_peak(i):
        k = te.reduce_axis(i + 1)
        return te.max(te.max(shifted[k], axis=k), 1)

    module = te.create_kernel([A, te.compute((n,), running_peak)])
    assert run(module, np.int32([3, 2, 5, 9]), out=np.zeros(4, np.int32)).tolist() == [1, 3, 3, 5]


def test_data_may_be_an_index():
    A, order = te.placeholder(4, name="A"), te.placeholder(2, "u8", "order")
    module = te.create_kernel([A, order, te.compute(2, lambda i: A[order[i]] * 2)])
    result = run(module, np.float32([1, 2, 3, 4]), np.uint8([3, 0]), out=np.zeros(2, np.float32))
    assert result.tolist() == [8, 2]


def test_a_size_listed_last_must_match_the_shapes():
    n = te.size_var("n")
    B = te.compute((n,), lambda i: te.cast(i, "f32"), name="B")
    module = te.create_kernel([B, n])
    assert_round_trips(module)
    out = np.zeros(3, np.float32)
    ex.interpret(module)(out, 3)
    assert out.tolist() == [0, 1, 2]
    with pytest.raises(ex.RunError, match="does not match"):
        ex.interpret(module)(out, 4)


A = te.placeholder((4, 4), name="A")
K = te.reduce_axis(4, name="k")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: A[0], "has rank 2, but got 1"),
        (lambda: A[A[0, 0], 0], "an index is an integer"),
        (lambda: te.compute((4, 4), lambda i: A[i, i]), "takes 1 indices"),
        (lambda: te.compute(4, lambda i: A), "whole tensor"),
        (lambda: te.compute(4, lambda i: te.sum(A[i, i], axis=i)), "reduction axes"),
        (lambda: te.compute(4, lambda i: A[i, 0] if i < 2 else 0), "cannot branch"),
        (lambda: te.compute(4, lambda i: te.where(i == 0, A[i, 0], 0)), "te.equal"),
        (lambda: te.placeholder((-1,)), "negative extent"),
        (lambda: te.placeholder(4, "float"), "no dtype"),
        (lambda: te.create_kernel([te.compute(4, lambda i: A[i, 0])]), "not an argument"),
        (lambda: te.create_kernel([A, te.compute(4, lambda i: A[i, K])]), "outside its loop"),
        (lambda: te.create_kernel([te.placeholder(te.size_var("n") * 2)]), "gives the size `n`"),
        (lambda: te.create_kernel([A, A]), "twice"),
        (lambda: te.create_kernel([A], name="a b"), "cannot be a name"),
    ],
)
def test_mistakes_are_diagnosed(mistake, message):
    with pytest.raises(ex.DiagnosticError, match=message):
        mistake()
