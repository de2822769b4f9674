"""Collapsing a nest that walks whole buffers in order into one loop over their elements.

    for i, j in grid(m, n):                for i_j in range(m * n):
        C[i, j] = A[i, j] * 2.0     ->         C.flat[i_j] = A.flat[i_j] * 2.0

This is `fuse` without its divisions. Vectors then run on from one row into the next, so short
rows waste no lanes.
"""

from typing import Any

from explorer import ir
from explorer.analysis.dependence import Scope, carried_conflict, jump_out_of
from explorer.ir import dims
from explorer.schedule.nests import counted, perfect_nest


def collapse(loop: ir.For, scope: Scope) -> ir.For | None:
    """The one loop, or None if the nest uses its variables for anything else."""
    nest = perfect_nest(loop)
    variables = tuple(each.var for each in nest)
    shape = tuple(scope.dim(each.stop) for each in nest)
    if (
        len(nest) < 2
        or any(scope.dim(each.start) != 0 for each in nest)
        or any(each.kind != "range" for each in nest[1:])
        or jump_out_of(nest[-1], allow_continue=True) is not None
    ):
        return None
    element = ir.size_var("_".join(var.name for var in variables))
    sizes = []

    def flattened(node: Any) -> ir.Node | None:
        whole = isinstance(node, ir.Load | ir.Store) and node.indices == variables
        if not whole or scope.shape(node.buffer) != shape:
            return None
        sizes.append(dims.product(scope.shape(node.buffer)))
        return ir.evolve(node, indices=(element,), flat=True)

    body = tuple(ir.transform(statement, flattened) for statement in nest[-1].body)
    if not sizes or not ir.use_counts(body).keys().isdisjoint(variables):
        return None
    collapsed = counted(element, sizes[0], body, loop.spans, loop.kind)
    return None if loop.kind == "parallel" and carried_conflict(collapsed, scope) else collapsed
