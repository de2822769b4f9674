"""Saying which pass to run first, when a lowering pass is called alone and too early."""

from collections.abc import Container

from explorer import ir
from explorer.errors import PipelineError


def too_early(name: str, first: str, reason: str, where: ir.Node) -> PipelineError:
    message = f"`{name}` needs `{first}` to run first: {reason}"
    return PipelineError(message, where.spans, f"call `ex.passes.{first}` on the module before it")


def refuse_in_dataflow(name: str, function: ir.Function, operators: Container[str | None]) -> None:
    """The pass `name` is about to make calls of these operators impure."""
    for node in ir.post_order(function):
        for binding in node.bindings if isinstance(node, ir.Dataflow) else ():
            if (operator := ir.op_name(binding.value)) in operators:
                reason = f"this `{operator}` becomes impure, and a dataflow block must be pure"
                raise too_early(name, "to_non_dataflow", reason, binding)
