import random

import numpy as np
import pytest

import explorer as ex
from explorer import ir
from tests.ops.reference import inputs, signature
from tests.support import NETWORK, assert_close, assert_round_trips

NAMES = ["x", "y", "row", "column", "w"]
HEADER = f"def main({signature(NAMES)}):\n"


def source(*lines):
    return HEADER + "".join(f"    {line}\n" for line in lines)


def fuse(text, **options):
    module = ex.passes.form_dataflow(ex.passes.to_anf(ex.parse(text)))
    return ex.passes.fuse_ops.with_options(**options).apply(module)


def operators_in(root):
    return [name for node in ir.post_order(root) if (name := ir.op_name(node))]


def groups(module):
    fused = (d for d in module.definitions if d.attrs.get("fused"))
    return [" ".join(operators_in(function)) for function in fused]


def assert_same_result(text, module, sizes=None):
    args = inputs(NAMES, sizes or {"m": 3, "n": 5}).values()
    lowered = ex.passes.legalize_ops(module)
    assert_close(ex.interpret(lowered)(*args), ex.interpret(text)(*args), where=text, atol=1e-4)


def test_each_layer_of_the_network_is_one_group():
    module, _ = fuse(NETWORK)
    assert groups(module) == ["matmul add relu", "matmul add relu", "matmul add"]
    assert operators_in(module["main"]) == ["softmax"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["t = exp(x)", "return sin(t) + cos(t)"], ["exp sin cos add"]),
        (["return tanh(x.T @ y) * 2"], ["transpose matmul tanh multiply"]),
        (["t = x @ w", "return t * sigmoid(t)"], ["matmul sigmoid multiply"]),
        (["t = x.T", "return t @ y, t @ column"], ["transpose matmul"] * 2),
        (["t = exp(x)", "return t + 1, t * 2"], ["exp add multiply"]),
        (["t = exp(x)", "return t, sum(t, axis=1)"], ["exp sum"]),
        (["return row - sum(x * y, axis=0)"], ["multiply sum subtract"]),
        (["return x * exp(column)"], ["exp multiply"]),
        (["return exp(concatenate((-x, pad(y, ((1, 0), (0, 0))))))[::2]"],
         ["negative pad concatenate exp slice"]),
        (["e = exp(x - x.max(axis=1)[:, None])", "return e / e.sum(axis=1, keepdims=True)"],
         ["max expand_dims subtract exp sum divide"]),
        (["return layer_norm(x + y, row, row) * y"], ["add layer_norm multiply"]),
    ],
)  # fmt: skip
def test_groups(lines, expected):
    module, _ = fuse(source(*lines))
    assert groups(module) == expected
    assert_round_trips(module)
    assert_same_result(source(*lines), module)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["t = exp(x)", "return t @ w"], "reads each element many times"),
        (["t = exp(row)", "return x * t"], "read more than once"),
        (["t = exp(x)", "return t[1:] + t[:-1]"], "read more than once"),
        (["t = sum(x)", "return x / t"], "must finish first"),
        (["t = x @ w", "return softmax(t)"], "tiled loops of its own"),
        (["t = exp(x)", "return t, sum(t, axis=0)"], "needed elsewhere too"),
    ],
)
def test_a_remark_says_why_a_value_was_left_out(lines, reason):
    module, remarks = fuse(source(*lines))
    (declined,) = [remark for remark in remarks if not remark.applied]
    assert declined.message.startswith("`t`")
    assert reason in declined.message
    assert declined.line == 2
    assert_same_result(source(*lines), module)


def test_a_long_chain_of_diamonds_computes_each_value_once():
    text = source(*["y = sin(y) + cos(y)"] * 100, "return y")
    module, remarks = fuse(text)
    assert len(groups(module)) <= 6
    assert any("is full" in remark.message for remark in remarks)
    for name, kernel in ex.passes.legalize_ops(module).functions.items():
        if isinstance(kernel, ir.Kernel):
            assert operators_in(kernel).count("sin") == operators_in(module[name]).count("sin")
    assert_same_result(text, module)


def test_the_budget_is_an_option():
    module, _ = fuse(source("return exp(sin(cos(-x)))"), max_operators=2)
    assert groups(module) == ["negative cos", "sin exp"]


def test_a_dimension_is_used_only_after_its_match_cast():
    text = """
def main(x: f32[n], data: Any):
    t = exp(x)
    z = match_cast(data, f32[k])
    return t[:, None] * (z + 1)[None, :] / f32(k) + ones((n, k))
"""
    x, data = np.float32([0, 1]), np.float32([1, 2, 3])
    assert groups(fuse(text)[0])
    assert_close(ex.compile(text)(x, data), np.exp(x)[:, None] * (data + 1) / 3 + 1)


def test_a_count_may_be_a_dimension():
    text = "def main(x: f32[n]):\n    k = sum(x > 0)\n    return sum(arange(k) * k)"
    assert ex.compile(text)(np.float32([1, -1, 2, 3])) == 9


def test_no_read_moves_past_an_in_place_call():
    text = """
@kernel
def _clear(A: f32[4]):
    for i in range(4):
        A[i] = 0.0
def main(x: f32[4]):
    before = x * 2
    cleared = call_kernel_inplace(_clear, (x,), [0], f32[4])
    return before + cleared
"""
    assert groups(fuse(text)[0]) == []
    assert ex.compile(text)(np.ones(4, np.float32)).tolist() == [2] * 4


def test_a_training_step_takes_few_kernels():
    params = "w1: f32[8, 6], b1: f32[6], w2: f32[6, 4], b2: f32[4], x: f32[m, 8], y: f32[m, 4]"
    module = ex.trace(f"""
def _loss({params}):
    return -mean(sum(y * log(softmax(relu(x @ w1 + b1) @ w2 + b2)), axis=1))
def main({params}):
    loss, (d1, e1, d2, e2, _, _) = gradient(_loss)(w1, b1, w2, b2, x, y)
    return loss, w1 - 0.1 * d1, b1 - 0.1 * e1, w2 - 0.1 * d2, b2 - 0.1 * e2
""")["legalize_ops"].after
    # Five products, two sums for the biases, the loss by rows, its mean, and its gradient.
    assert operators_in(module["main"]).count("call_kernel") == 10


STEPS = [
    "{a} + {b}",
    "{a} * {b}",
    "tanh({a})",
    "{a} * row",
    "{a} - column",
    "{a}[::-1] + {b}",
    "({a}.T * 0.5).T",
    "{a} - mean({b}, axis=1, keepdims=True)",
    "{a} * cos(max({b}, axis=1))[:, None]",
    "{a} + mean({b}, axis=0)",
    "{a} - mean({b})",
    "softmax({a})",
    "softmax({a}, axis=0)",
    "layer_norm({a}, row, {b})",
    "tanh({a} @ w) @ w.T",
    "sin({a} @ {b}.T) @ x",
    "sin({a}.reshape(-1)).reshape(m, n)",
    "pad({a}, ((0, 0), (1, 0)))[:, :n]",
    "concatenate(({a}, {b}))[m:]",
    "{a}[arange(m) // 2]",
    "{a}[:, 0][:, None] + ones_like({b})",
]


def random_lines(seed, length=7):
    choose, names, lines = random.Random(seed).choice, ["x", "y"], []
    for number in range(length):
        step = choose(STEPS).format(a=choose(names[-2:]), b=choose(names))
        lines.append(f"v{number} = {step}")
        names.append(f"v{number}")
    return [*lines, f"return {names[-1]}, {choose(names)}, {choose(names)}"]


@pytest.mark.parametrize("seed", range(20))
def test_random_programs_keep_their_results(seed):
    text = source(*random_lines(seed))
    assert_same_result(text, fuse(text)[0])


@pytest.mark.parametrize("seed", range(20))
def test_any_group_that_a_user_writes_keeps_its_result(seed):
    text = source(*random_lines(seed))
    module = ex.parse(f"@fused\n{text}")
    assert len(ex.passes.legalize_ops(module).definitions) == 2
    assert_same_result(text, module)
