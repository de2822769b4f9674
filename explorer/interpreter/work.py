"""Guessing how long the interpreter would take, so that a caller can choose native code instead."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from explorer import ir
from explorer.analysis.reflection import interface
from explorer.ir.graph import arms
from explorer.ir.types import readable_dims
from explorer.limits import deep_recursion

UNKNOWN = 16  # stands in for a size or a number of rounds that only a run would show
VECTOR_COST = 6  # a statement on vectors takes about as long as this many on scalars

Sizes = dict[ir.Var, int]


@deep_recursion()
def estimated_work(module: ir.Module, args: Sequence[Any], function: str | None = None) -> float:
    """Roughly how many scalar statements of kernels a call of the entry would interpret."""
    name = function or module.entry
    return 0.0 if name is None else _Estimate(module).call(name, [*map(_outline, args)])


def _outline(value: Any) -> Any:
    """What matters of an argument: a whole number's value, a tensor's type, a tuple's parts."""
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, dict | tuple | list):
        return value
    return ir.TensorType("f32", tuple(getattr(value, "shape", ())))


def _size(dim: ir.Dim | None, sizes: Sizes) -> int:
    size = None if dim is None else ir.dims.substitute(dim, lambda var: sizes.get(var, UNKNOWN))
    # Python's integers do not wrap, so a run of squarings would outgrow the machine.
    return size if isinstance(size, int) and abs(size) < 2**63 else UNKNOWN


def _learn(type: ir.Type | None, given: Any, sizes: Sizes) -> None:
    """Read the dimensions of `type` off an outline, or off a Python value."""
    if isinstance(type, ir.TupleType):
        if isinstance(given, dict):
            given = [given.get(key) for key in type.keys]
        parts = given.fields if isinstance(given, ir.TupleType) else given
        if isinstance(parts, tuple | list):
            for field, part in zip(type.fields, parts, strict=False):
                _learn(field, part, sizes)
        return
    shape = list(getattr(given, "shape", ()))
    while isinstance(given, list | tuple) and given:
        shape.append(len(given))
        given = given[0]
    for (dim, _, _), size in zip(readable_dims(type), shape, strict=False):
        if var := ir.dims.as_var(dim):
            sizes.setdefault(var, size)


class _Estimate:
    def __init__(self, module: ir.Module) -> None:
        self.module = module
        self.known: dict[tuple[str, tuple[int, ...]], float] = {}
        self.under_way: dict[str, bool] = {}  # each with whether it has called itself

    def call(self, name: str, args: Sequence[Any]) -> float:
        definition = self.module[name]
        if name in self.under_way:
            self.under_way[name] = True
            return 0
        params, _ = interface(definition)
        sizes: Sizes = {}
        for param, arg in zip(params, args, strict=False):
            if isinstance(arg, int):
                sizes[param] = arg
            _learn(param.type, arg, sizes)
        key = name, tuple(sizes.values())
        if key not in self.known:
            self.under_way[name] = False
            if isinstance(definition, ir.Kernel):
                work = self._body(definition.body, _by_name(definition, sizes))
            else:
                work = self._expression(definition.body, sizes)
            self.known[key] = work * (UNKNOWN if self.under_way.pop(name) else 1)
        return self.known[key]

    def _argument(self, arg: ir.Expr | ir.Type, sizes: Sizes) -> Any:
        if isinstance(arg, ir.Expr) and arg.type == ir.I64:
            return _size(ir.to_dim(arg), sizes)
        type = arg if isinstance(arg, ir.Type) else ir.type_of(arg)
        return ir.types.substitute_type(type, lambda var: sizes.get(var, UNKNOWN))

    def _expression(self, node: ir.Node, sizes: Sizes) -> float:
        if isinstance(node, ir.If | ir.Match):
            return max(self._expression(arm, sizes) for arm in arms(node))
        work = sum(self._expression(child, sizes) for child in ir.children(node) if child.CHILDREN)
        match node:
            case ir.Binding(var, value) if var.type == ir.I64:
                sizes[var] = _size(ir.to_dim(value), sizes)
            case ir.Function():  # a local function is most often a loop
                work *= UNKNOWN
            case ir.Call(ir.GlobalVar(name), args) | ir.Call(ir.Op(), (ir.GlobalVar(name), *args)):
                given = (*args, *node.attrs.get("out", ()))
                work += self.call(name, [self._argument(arg, sizes) for arg in given])
        return work

    def _body(self, body: ir.Body, sizes: Sizes) -> float:
        work = 0.0
        for statement in body:
            match statement:
                case ir.For(var, start, stop, inner):
                    sizes[var] = _size(ir.to_dim(start), sizes)
                    rounds = max(_size(ir.to_dim(stop), sizes) - sizes[var], 1)
                    work += rounds * max(self._body(inner, sizes), 1)
                case ir.While(_, inner):
                    work += UNKNOWN * self._body(inner, sizes)
                case ir.Branch(_, then, otherwise):
                    work += max(self._body(then, sizes), self._body(otherwise, sizes))
                case ir.Let(var, value) if var.type == ir.I64 and var not in sizes:
                    sizes[var] = _size(ir.to_dim(value), sizes)
                    work += 1
                case _:
                    parts = [part for part in ir.children(statement) if isinstance(part, ir.Expr)]
                    on_vectors = any(isinstance(part.type, ir.VectorType) for part in parts)
                    work += (VECTOR_COST if on_vectors else 1) + self._expression(statement, sizes)
        return work


def _by_name(kernel: ir.Kernel, sizes: Sizes) -> Sizes:
    """A packed kernel unpacks its sizes into variables of the same names."""
    named = {var.name: size for var, size in sizes.items()} if kernel.packed else {}
    return sizes | {var: named[var.name] for var in ir.bound_vars(kernel) if var.name in named}
