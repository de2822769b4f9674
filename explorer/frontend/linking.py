"""What a name means outside any function: a definition, a constant, or part of the prelude."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from explorer import ir
from explorer.errors import DiagnosticError
from explorer.source import Spans


@cache
def prelude() -> ir.Module:
    """`List`, `Option`, `Nat` and their functions. A program gets only those that it uses."""
    from explorer.frontend.parser import parse_source
    from explorer.frontend.syntax import make_source

    text = files("explorer.frontend").joinpath("prelude.xp").read_text(encoding="utf-8")
    return parse_source(make_source(text, "prelude"), {})


# Knowing these spares most programs the parsing of the prelude. A test keeps the list true.
PRELUDE_NAMES = frozenset(
    [
        "List",
        "Nil",
        "Cons",
        "hd",
        "tl",
        "length",
        "map",
        "filter",
        "foldl",
        "foldr",
        "reverse",
        "append",
        "Option",
        "Nothing",
        "Some",
        "Nat",
        "Zero",
        "Succ",
        "nat_add",
        "nat_double",
    ]
)


class Globals:
    """The names that one module defines, and what it has taken from elsewhere so far."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self.namespace = namespace
        self.functions: dict[str, list[str]] = {}  # with their parameters' names
        self.data: dict[str, int] = {}  # with their numbers of type parameters
        self.constructors: dict[str, int] = {}  # with their numbers of fields
        self.linked: dict[str, ir.Definition] = {}
        self.linked_data: dict[str, ir.DataDef] = {}
        self.own_data: dict[str, ir.DataDef] = {}
        self._constants: dict[str, ir.Constant] = {}

    def names(self) -> Iterable[str]:
        return [*self.functions, *self.constructors, *PRELUDE_NAMES]

    def data_names(self) -> Iterable[str]:
        return [*self.data, "List", "Option", "Nat"]

    def data_arity(self, name: str) -> int | None:
        if name not in self.data and name in PRELUDE_NAMES:
            self._link_data(data for data in prelude().data if data.name == name)
        return self.data.get(name)

    def constructor_arity(self, name: str) -> int | None:
        if (
            name not in self.constructors
            and name in PRELUDE_NAMES
            and name in prelude().constructors
        ):
            self._link_data([prelude().constructors[name][0]])
        return self.constructors.get(name)

    def function(self, name: str) -> str | None:
        """This module's name for the function that `name` refers to. It is linked in if need be."""
        if name in self.functions:
            return name
        if isinstance(other := self.namespace.get(name), ir.Module) and other.entry:
            self._link(other, other.entry, private=False)
            return other.entry
        if name in PRELUDE_NAMES and name in prelude():
            self._link(prelude(), name, private=True)
            return name
        return None

    def constant(self, name: str, spans: Spans) -> ir.Expr | None:
        """A number or an array from the notebook. A Python number acts like a literal."""
        value = self.namespace.get(name)
        if isinstance(value, np.ndarray | np.generic):
            if name not in self._constants:
                self._constants[name] = ir.Constant(np.asarray(value), name, spans=spans)
            return ir.evolve(self._constants[name], spans=spans)
        return ir.Literal(value, spans=spans) if type(value) in (bool, int, float) else None  # type: ignore[arg-type]

    def _link(self, module: ir.Module, root: str, private: bool) -> None:
        needed = ir.reachable(module, [root])
        for definition in module.definitions:
            name = definition.name
            if name not in needed:
                continue
            definition = ir.with_attr(definition, "entry", None)
            definition = ir.with_attr(definition, "private", True) if private else definition
            if name in self.functions and not (
                name in self.linked and ir.structural_equal(self.linked[name], definition)
            ):
                raise DiagnosticError(
                    f"`{root}` uses another function that is also named `{name}`", hint="rename one"
                )
            self.linked[name] = definition
            self.functions[name] = [param.name for param in definition.params]
            self._link_data(data for data in module.data if data.name in _data_used(definition))

    def _link_data(self, definitions: Iterable[ir.DataDef]) -> None:
        for data in definitions:
            known = self.own_data.get(data.name) or self.linked_data.get(data.name)
            if known is not None and ir.structural_equal(
                ir.Module(data=(known,)), ir.Module(data=(data,))
            ):
                continue
            taken = {*self.constructors, *self.functions}
            names = [name for name, _ in data.constructors if name in taken]
            if data.name in self.data or names:
                raise DiagnosticError(
                    f"this needs the built-in `{data.name}`, but the program has its own"
                    f" `{(names or [data.name])[0]}`",
                    hint="rename yours, or write your own version of this too",
                )
            self.linked_data[data.name] = data
            self.data[data.name] = len(data.type_params)
            self.constructors.update((name, len(fields)) for name, fields in data.constructors)


@ir.memoized
def _data_used(definition: ir.Definition) -> set[str]:
    types = (
        node.type for node in ir.post_order(definition) if isinstance(node, ir.Expr) and node.type
    )
    return {
        part.name
        for type in types
        for part in ir.types.walk_type(type)
        if isinstance(part, ir.DataType)
    }
