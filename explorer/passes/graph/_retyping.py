"""A pass that learns a value may learn a type too, and the function has to stay well typed."""

from collections.abc import Callable

from explorer import ir
from explorer.analysis.typing import infer_types
from explorer.errors import DiagnosticError
from explorer.ir.traversal import attr_dims
from explorer.ir.types import type_dims, walk_type
from explorer.passes.remarks import collecting, record, remark


@ir.memoized
def dimension_vars(function: ir.Function) -> frozenset[ir.Var]:
    """The variables that the function's types and attributes mention."""
    found: set[ir.Var] = set()
    for node in ir.post_order(function):
        if isinstance(node, ir.Var):
            found.update(type_dims(node.type))
        elif type(node) is ir.Call and node.attrs:
            found.update(attr_dims(tuple(node.attrs.values())))
    return frozenset(found)


@ir.memoized
def has_open_types(function: ir.Function) -> bool:
    """Could knowing more values change a type in it: a computed dimension, or an `Any`?"""
    sizes = dimension_vars(function) - {*ir.signature_dims(function.params), *function.params}
    types = {var.type for var in ir.bound_vars(function) if var.type is not None}
    return bool(sizes) or any(ir.ANY in walk_type(type) for type in types)


def is_specialised_by_calls(callee: ir.Function) -> bool:
    """May a copy of its body, at some call, have other types than it has itself?"""
    return bool(dimension_vars(callee)) or has_open_types(callee)


def if_well_typed(
    function: ir.Function, module: ir.Module, edit: Callable[[], tuple[ir.Function, bool]]
) -> ir.Function:
    """The function that `edit` makes, unless that no longer passes the type checker.

    `max(x) if n > 0 else 0.0` is fine for `x: f32[n]`, and a type error once `n` is known to be
    0. So `edit` also says whether it has filled in another function's dimensions.
    """
    with collecting() as remarks:
        new, specialised = edit()
    if new is not function and (specialised or has_open_types(function)):
        try:
            infer_types(module.updated(ir.to_normal_form(new)), only=[function.name])
        except DiagnosticError as error:
            reason = f"left `{function.name}` as it is: with more of its types known, "
            where = (error.span,) if error.span else function.spans
            remark("keep_types", reason + error.message, where, applied=False)
            return function
    record(remarks)
    return new
