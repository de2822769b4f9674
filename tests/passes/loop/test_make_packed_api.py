import numpy as np
import pytest

import explorer as ex
from explorer import ir
from explorer.backend import llvm
from explorer.passes import flatten_storage, make_packed_api
from tests.support import assert_round_trips

SIX = ["args", "type_codes", "num_args", "result", "result_code", "resource_handle"]
EXTERN = """
@kernel
def main(A: u8[16], device_api_context: handle, other: handle) -> i64:
    call_extern("free", device_api_context)
    call_extern("free", other)
    return call_extern("strlen", A, returns=i64)
"""


def tensor_expression_add():
    n = ex.te.size_var("n")
    A, B = ex.te.placeholder((n,), name="A"), ex.te.placeholder((n,), name="B")
    C = ex.te.compute(A.shape, lambda i: A[i] + B[i], name="C")
    return flatten_storage(ex.te.create_kernel([n, A, B, C], name="add"))


def built_extern():
    A = ir.Var("A", ir.buffer_type("u8", 16))
    handles = [ir.Var(name, ir.HANDLE) for name in ("device_api_context", "other")]
    body = [ir.Evaluate(ir.call("call_extern", handle, symbol="free")) for handle in handles]
    body.append(ir.Return(ir.call("call_extern", A, symbol="strlen", returns=ir.I64)))
    kernel = ir.Kernel((A, *handles), tuple(body), ir.I64, name="main")
    return ex.passes.infer_types(ir.Module((kernel,)))


def names(kernel):
    return [param.name for param in kernel.params]


@pytest.mark.parametrize(
    ("unpacked", "plain"), [(0, []), (2, ["B", "C"]), (4, ["n", "A", "B", "C"])]
)
def test_the_last_arguments_may_stay_plain(unpacked, plain):
    module = make_packed_api.with_options(num_unpacked_args=unpacked)(tensor_expression_add())
    assert names(module["add"]) == [*SIX[:5], *plain, SIX[5]]
    assert_round_trips(module)
    for engine in (ex.interpret, ex.compile):
        a, c = np.arange(5, dtype=np.float32), np.zeros(5, np.float32)
        engine(module)(5, a, a, c)
        assert c.tolist() == [0, 2, 4, 6, 8]


def test_a_function_pass_sets_the_target_and_the_symbol():
    @ex.function_pass
    def retarget(kernel):
        return ir.with_attr(ir.with_attr(kernel, "target", "wasm32"), "global_symbol", "my add")

    default = make_packed_api(tensor_expression_add())["add"]
    assert (default.attrs["target"], default.attrs["global_symbol"]) == ("host", "add")
    text = llvm.emit_assembly(
        llvm.emit_llvm(make_packed_api(retarget(tensor_expression_add())))
    ).text
    assert "my_add.packed:" in text and "f32.add" in text


def test_an_unknown_target_is_refused():
    with pytest.raises(ex.PipelineError, match="unknown target 'cuda'"):
        make_packed_api(ex.parse('@kernel\n@attrs(target="cuda")\ndef f():\n    pass'))


@pytest.mark.parametrize("make", [lambda: ex.parse(EXTERN), built_extern])
def test_the_body_checks_and_unpacks_and_the_context_is_the_resource_handle(make):
    module = make_packed_api(make())
    kernel = module["main"]
    assert names(kernel) == [*SIX[:5], "device_api_context"]
    assert repr(kernel.body[0]).startswith("assert num_args == 2")
    order = [
        ir.op_name(node)
        for node in ir.post_order(kernel)
        if ir.op_name(node) not in (None, "equal")
    ]
    assert order == [
        *["has_type_code", "unpack"] * 2,
        *["tensor_data", "has_dtype", "tensor_rank", "tensor_extent", "as_buffer"],
        *["call_extern"] * 3,
        "set_result",
    ]
    values = {s.var: ir.op_name(s.value) for s in kernel.body if isinstance(s, ir.Let)}
    passed = [node.args[0] for node in ir.post_order(kernel) if ir.op_name(node) == "call_extern"]
    assert passed[0] is kernel.params[-1]
    assert [values[var] for var in passed[1:]] == ["unpack", "as_buffer"]
    text = np.frombuffer(b"hello".ljust(16, b"\0"), np.uint8).copy()
    assert ex.compile(module)(text, 0) == ex.interpret(module)(text, 0) == 5


@pytest.mark.parametrize("engine", [ex.interpret, ex.compile])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("num_args == 1", "num_args == 2", "takes 1 packed argument"),
        ("as_buffer(A_data, f32[n])", "as_buffer(A_data, f32[n + 9])", "dtype and shape"),
        ("tensor_extent(A_tensor, 0)", "tensor_extent(A_tensor, 5)", "no axis 5"),
        ("tensor_data(A_tensor)", "tensor_data(resource_handle)", "does not point to"),
        (
            'unpack(args, type_codes, 0, "tensor")',
            'unpack(args, type_codes, 7, "tensor")',
            "argument 7",
        ),
    ],
)
def test_what_is_printed_is_what_runs_and_no_edit_escapes_the_checks(engine, old, new, message):
    text = str(make_packed_api(ex.parse("@kernel\ndef f(A: f32[n]):\n    A.flat[0] = 1.0")))
    assert old in text
    with pytest.raises(ex.ExplorerError, match=message):
        engine(text.replace(old, new))(np.zeros(3, np.float32))
