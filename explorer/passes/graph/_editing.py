"""What the graph optimisations share: editing bindings in order, and keeping the result typed."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from explorer import ir
from explorer.analysis.effects import Effects, uses_explicit_memory
from explorer.analysis.liveness import arms
from explorer.analysis.typing import infer_types
from explorer.errors import DiagnosticError
from explorer.ir.traversal import attr_dims
from explorer.ir.types import readable_dims, type_dims, type_parts, walk_type
from explorer.ops import Effect
from explorer.passes.remarks import collecting, record, remark
from explorer.runtime.blame import in_prelude
from explorer.source import join_spans

N = TypeVar("N", bound=ir.Node)
Item = ir.Binding | ir.Dataflow

DEPTH = 32  # blocks that copied code may be nested in: Python reads only 100 levels of indentation


class Editor(ir.Substitution):
    """Visits a function's bindings in order. What it puts in `values` replaces all later uses."""

    def __call__(self, node: Any) -> Any:
        return self.binding(node) if type(node) is ir.Binding else super().__call__(node)

    def binding(self, binding: ir.Binding) -> Sequence[Item]:
        """The items that take the binding's place."""
        raise NotImplementedError

    def rebuilt(self, binding: ir.Binding) -> ir.Binding:
        """The binding with the replacements so far, and with the blocks inside it edited."""
        new: ir.Binding = super().__call__(binding)
        return new

    def splice(self, block: ir.Block, binding: ir.Binding) -> list[Item]:
        """An edited block's items, where its result takes the place of the binding's variable."""
        items, var = list(block.bindings), binding.var
        last = items[-1] if items else None
        if isinstance(last, ir.Binding) and last.var is block.result:
            if not isinstance(last.value, ir.Function):  # which may call itself by its own name
                return [*items[:-1], ir.evolve(last, var=self(var))]
        elif ir.ANY in walk_type(ir.type_of(var)):
            return [*items, ir.evolve(binding, var=self(var), value=block.result)]
        self.values[var] = block.result
        return items


def is_copy(binding: ir.Binding) -> bool:
    """Does it only give another name to a value? Calling a tensor `Any` does more than that."""
    return ir.is_atom(binding.value) and binding.value.type == binding.var.type


def is_optimisable(function: ir.Function, module: ir.Module) -> bool:
    """Is it still a function of values, which fusion and lowering have not had their way with?"""
    return not function.attrs.get("fused") and not uses_explicit_memory(function, module)


def instantiate(callee: ir.Function, types: Sequence[ir.Type], result: ir.Type) -> ir.Substitution:
    """What a call with these types makes of the callee's type variables and dimensions."""
    found = ir.Substitution()
    if not callee.name:
        return found
    sizes = set(ir.signature_dims(callee.params))
    pairs = [(ir.type_of(param), type) for param, type in zip(callee.params, types, strict=True)]
    for formal, actual in pairs:
        given = {(path, axis): dim for dim, path, axis in readable_dims(actual)}
        for dim, path, axis in readable_dims(formal):
            if (var := ir.dims.as_var(dim)) in sizes and var is not None:
                found.dims.setdefault(var, given[path, axis])
    pairs.append((callee.result_type or ir.type_of(callee.body.result), result))
    while pairs:
        formal, actual = pairs.pop()
        if isinstance(formal, ir.TypeVar):
            found.types[formal.name] = actual
        else:
            pairs += zip(type_parts(formal), type_parts(actual), strict=False)
    return found


def body_at(callee: ir.Function, call: ir.Call) -> ir.Block:
    """A copy of the callee's body, with the call's arguments, dimensions and types in place."""
    generic = instantiate(callee, [ir.type_of(arg) for arg in call.args], ir.type_of(call))
    arguments = dict(zip(callee.params, call.args, strict=True))
    body = ir.clone(callee.body, arguments, generic.dims, generic.types)
    return ir.transform(body, lambda n: called_from(n, call)) if is_from_prelude(callee) else body


def is_from_prelude(node: ir.Node) -> bool:
    return bool(node.spans) and in_prelude(node.spans[0])


def called_from(node: N, call: ir.Node) -> N:
    """A call copied out of the prelude remembers the user's line, which an error should show."""
    if isinstance(node, ir.Call) and is_from_prelude(node):
        return ir.evolve(node, spans=join_spans(node.spans, call.spans))
    return node


@ir.memoized
def is_recursive(module: ir.Module, name: str) -> bool:
    return name in ir.reachable(module, ir.referenced_globals(module[name]))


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


def without_stale_marks(new: ir.Function, old: ir.Function, effects: Effects) -> ir.Function:
    """Drop `@impure` where it was inferred. It is inferred again, if it is still true."""
    if new is old or not effects.findings.impure_functions:
        return new

    def unmark(node: ir.Node) -> ir.Node | None:
        if isinstance(node, ir.Function) and (
            not node.name or Effect.EXTERNAL in effects.of(old.body)
        ):
            return ir.with_attr(node, "impure", None)
        return None

    return ir.transform(new, unmark)


def nesting(block: ir.Block) -> int:
    """How many blocks deep the block goes, itself included."""
    deepest, waiting = 0, [(block, 1)]
    while waiting:
        block, depth = waiting.pop()
        deepest = max(deepest, depth)
        for binding in block.flat_bindings():
            waiting += [(inner, depth + 1) for inner in blocks_of(binding.value)]
    return deepest


def blocks_of(value: ir.Expr) -> tuple[ir.Block, ...]:
    """The arms of a branch, or the body of a function."""
    return (value.body,) if isinstance(value, ir.Function) else arms(value)


@ir.memoized
def size(function: ir.Definition) -> int:
    """The number of its bindings."""
    return sum(1 for _ in ir.all_bindings(function))
