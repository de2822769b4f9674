"""The type checker. It gives types to parsed and hand-built IR, and checks those of typed IR."""

from collections.abc import Iterable, Iterator

from explorer import ir
from explorer.analysis.effects import check_purity
from explorer.analysis.typing.functions import FunctionInference
from explorer.analysis.typing.kernels import KernelInference
from explorer.errors import DiagnosticError
from explorer.limits import deep_recursion, poll


def _callees_first(module: ir.Module, names: list[str]) -> Iterator[str]:
    """A function that does not state its result type is checked before its callers."""
    wanted, seen = set(names), set()
    stack = [(name, False) for name in reversed(names)]
    while stack:
        name, ready = stack.pop()
        if ready:
            yield name
        elif name in wanted and name not in seen:
            seen.add(name)
            stack.append((name, True))
            stack += [(callee, False) for callee in reversed(ir.referenced_globals(module[name]))]


def type_definition(
    definition: ir.Definition, module: ir.Module, signatures: dict[str, ir.Definition]
) -> ir.Definition:
    poll()
    try:
        if isinstance(definition, ir.Kernel):
            return KernelInference(module, signatures).top_level(definition)
        return FunctionInference(module, signatures).top_level(definition)
    except DiagnosticError as error:
        raise error.locate(definition.spans) from None


@deep_recursion()
def infer_types(module: ir.Module, only: Iterable[str] | None = None) -> ir.Module:
    """The module with every node typed and impure functions marked: the same, if it was so.

    `only` names the functions to look at, where the others are known to be right.
    """
    signatures = dict(module.functions)
    if len(signatures) < len(module.definitions):
        twice = next(d for d in module.definitions if signatures[d.name] is not d)
        raise DiagnosticError(
            f"`{twice.name}` is defined twice", signatures[twice.name].spans, "rename one"
        )
    names = list(signatures if only is None else only)
    for name in names:
        for param in signatures[name].params:
            if param.type is None:
                hint = f"write it after the name, as in `{param.name}: f32[n]`"
                raise DiagnosticError(
                    f"the parameter `{param.name}` needs a type", param.spans, hint
                )
    unstated = any(signatures[name].result_type is None for name in names)
    for name in _callees_first(module, names) if unstated else names:
        signatures[name] = type_definition(signatures[name], module, signatures)
    return check_purity(module.with_definitions(signatures.values()))
