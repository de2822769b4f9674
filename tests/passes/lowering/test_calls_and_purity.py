"""`to_non_dataflow`, `remove_purity_checking` and `rewrite_kernel_calls`, each alone."""

import pytest

import explorer as ex
from explorer import ir

KERNELS = """
@kernel
def copy(A: f32[m, n], B: f32[m, n]):
    for i, j in grid(m, n):
        B[i, j] = A[i, j]

@kernel
def clear(A: f32[m, n]):
    for i, j in grid(m, n):
        A[i, j] = 0.0

@kernel
def spread(A: f32[m, n], B: f32[m, n], C: f32[m, n]):
    copy(A, B)
    copy(A, C)
    clear(A)
"""
DATAFLOW = """
def main(x: f32[m, n]):
    with dataflow():
        a = call_kernel(copy, x, f32[m, n])
        b = call_pure_packed("vm.builtin.copy", a, returns=f32[m, n])
        output(b)
    return b
"""


def variables(module):
    return {node.name: node for node in ir.post_order(module["main"]) if isinstance(node, ir.Var)}


def test_opening_a_block_keeps_parameters_and_outputs_identical():
    module = ex.parse(KERNELS + DATAFLOW)
    opened = ex.passes.to_non_dataflow(module)
    before, after = variables(module), variables(opened)
    assert isinstance(before["a"], ir.DataflowVar)
    assert type(after["a"]) is ir.Var
    assert after["x"] is before["x"]
    assert after["b"] is before["b"]
    assert "dataflow" not in str(opened)


@pytest.mark.parametrize(
    ("inside", "result", "message"), [("pass", "a", "`a`"), ("print(a)", "b", "pure")]
)
def test_a_block_keeps_its_locals_and_is_pure(inside, result, message):
    with pytest.raises(ex.DiagnosticError, match=message):
        ex.parse(f"""
def main(x: f32):
    with dataflow():
        a = x + 1
        {inside}
        b = a * a
        output(b)
    return {result}
""")


def test_pure_functions_are_forced_and_impure_ones_left():
    template = """
{force}
def _add(x: i64, y: i64) -> i64:
    return x + y

{force}
def closure(x: i64) -> i64:
    f = make_closure(_add, (x,))
    return invoke{pure}_closure(f, (x,), returns=i64)

def main(x: f32[2]):
    {force}
    def quiet(v: f32[2]) -> f32[2]:
        return call{pure}_packed("vm.builtin.copy", v, returns=f32[2])
    def loud(v: f32[2]):
        print(v)
    loud(quiet(x))
    return x
"""
    result = ex.passes.remove_purity_checking(ex.parse(template.format(force="", pure="_pure")))
    expected = ex.parse(template.format(force="@force_pure", pure=""))
    ex.assert_structural_equal(result, ex.passes.to_anf(expected))
    assert str(result).count("@impure") == 2


def main_with(body):
    lines = "".join(f"    {line}\n" for line in body.split("; "))
    return ex.parse(f"{KERNELS}\n@force_pure\ndef main(x: f32[m, n], y: f32[m, n]):\n{lines}")


T = "f32[m, n]"


@pytest.mark.parametrize(
    ("call", "lowered"),
    [
        (f"call_kernel(copy, x, {T})", f"r = alloc_tensor({T}); copy(x, r)"),
        (
            'call_dps_packed("f", (x, y), f32[m * n])',
            'r = alloc_tensor(f32[m * n]); call_packed("f", x, y, r)',
        ),
        (f"call_kernel_inplace(clear, x, 0, {T})", "clear(x); r = x"),
        (f"call_kernel_inplace(clear, (x,), [0], [{T}])", "clear(x); r = x"),
        (f"call_kernel_inplace(copy, (x, y), [0, 1], [{T}, {T}])", "copy(x, y); r = (x, y)"),
        (
            f"call_kernel_inplace(spread, x, [0, -1, -1], [{T}, {T}, {T}])",
            f"b = alloc_tensor({T}); c = alloc_tensor({T}); spread(x, b, c); r = (x, b, c)",
        ),
        (
            f"call_kernel(spread, x, [{T}, {T}])",
            f"a = copy_tensor(x); b = alloc_tensor({T}); c = alloc_tensor({T}); "
            "spread(a, b, c); r = (b, c)",
        ),
    ],
)
def test_outputs_are_allocated_and_passed_last(call, lowered):
    result = ex.passes.rewrite_kernel_calls(main_with(f"r = {call}; return r"))
    ex.assert_structural_equal(result, main_with(f"{lowered}; return r"))
    assert ex.passes.rewrite_kernel_calls(result) is result


def test_a_copy_is_explained():
    module = main_with(f"z = x; return call_kernel_inplace(clear, z, 0, {T}), x")
    _, remarks = ex.passes.rewrite_kernel_calls.apply(module)
    assert "`z` is copied first: its old value is still needed afterwards" in str(remarks)


@pytest.mark.parametrize(
    ("name", "source", "first"),
    [
        ("remove_purity_checking", DATAFLOW, "to_non_dataflow"),
        ("rewrite_kernel_calls", DATAFLOW, "to_non_dataflow"),
        ("plan_memory", DATAFLOW, "rewrite_kernel_calls"),
        (
            "rewrite_kernel_calls",
            f"@pure\ndef main(x: {T}):\n    return call_kernel(copy, x, {T})",
            "remove_purity_checking",
        ),
    ],
)
def test_a_pass_names_the_one_to_run_first(name, source, first):
    with pytest.raises(ex.PipelineError, match=f"needs `{first}`"):
        getattr(ex.passes, name)(ex.parse(KERNELS + source))
