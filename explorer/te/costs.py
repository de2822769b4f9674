"""Which formulas are so little work that they may be computed twice."""

from collections.abc import Container

from explorer import ir
from explorer.ir import Expr
from explorer.te.tensors import Read, Reduce, Tensor, dependencies

_LIGHT = ("add", "subtract", "multiply", "negative", "abs")


def is_cheap(body: Expr | None) -> bool:
    """Is it quicker to compute this again than to keep it?

    A product never is: it might be rounded in one place and contracted with a sum in another.
    """
    if isinstance(body, ir.Select):
        return is_cheap(body.then) and is_cheap(body.otherwise)
    if isinstance(body, ir.Call) and ir.op_name(body) in ("add", "subtract", "negative", "cast"):
        return all(is_cheap(arg) and not _is_product(arg) for arg in body.args)
    return not isinstance(body, ir.Call | Reduce)


def _is_product(expr: Expr | None) -> bool:
    while isinstance(expr, Read):
        expr = expr.tensor.body
    return ir.op_name(expr) == "multiply"


def is_light(expr: Expr, ready: Container[Tensor]) -> bool:
    """Is this so little arithmetic on the `ready` tensors that no part of it is worth keeping?"""
    reads = [node.tensor for node in ir.post_order(expr) if isinstance(node, Read)]
    formulas = [t.body for t in dependencies(reads, ready) if t.body is not None]
    work = [n for n in ir.post_order([expr, *formulas]) if n.CHILDREN and type(n) is not Read]
    return len(work) <= 4 and all(ir.op_name(node) in _LIGHT for node in work)
