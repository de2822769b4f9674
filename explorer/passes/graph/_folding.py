"""Running one operator at compile time, for constant folding and partial evaluation."""

import math

import numpy as np

from explorer import ir, limits, ops
from explorer.errors import RunError
from explorer.ir.traversal import attr_dims
from explorer.passes.remarks import brief

SMALL = 64  # elements: a constant of this size is no burden, wherever it came from
PRODUCTS = 2**26  # the most multiplications that one folded `matmul` may take


def fold(call: ir.Call) -> ir.Constant | str | None:
    """The value of an operator on constants, or the reason for leaving it to run time.

    Gives None for any other call.
    """
    name = ir.op_name(call)
    values = [arg.value for arg in call.args if isinstance(arg, ir.Constant)]
    if name is None or len(values) < len(call.args):
        return None
    operator, type = ops.operator(name), call.type
    if (
        operator.evaluate is None
        or operator.effect not in (ops.Effect.NONE, ops.Effect.FAILS)
        or not isinstance(type, ir.TensorType)
        or (call.attrs and any(True for _ in attr_dims(tuple(call.attrs.values()))))
    ):
        return None
    elements = math.prod(dim for dim in type.shape if isinstance(dim, int))
    sizes = [value.size for value in values]
    if max([elements, *sizes]) > limits.FOLDED_ELEMENTS:
        return f"only tensors of up to {limits.FOLDED_ELEMENTS:,} elements are folded"
    if elements > max(SMALL, sum(sizes)):
        return f"the program would have to carry {elements:,} elements that are cheap to make"
    # The sizes of a product's operands and result are mk, kn and mn, which multiply to (mkn)².
    if operator.kind is ops.Kind.CONTRACTION and math.prod([elements, *sizes]) > PRODUCTS**2:
        return "that is too much arithmetic for compile time"
    try:
        with np.errstate(all="ignore"):
            result = operator.evaluate(*(value[()] for value in values), **call.attrs)
    except RunError as error:
        return f"it fails if it is reached: {error.message}"
    return ir.Constant(np.asarray(result), spans=call.spans)


def explain_fold(call: ir.Expr, value: ir.Constant) -> str:
    return f"{brief(call)} is always {brief(value)}"
