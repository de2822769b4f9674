"""Types as the runtime knows them, and the JSON records that they are stored as.

The records are IREE's, with more of them:

    "f32"                               a scalar; bool is "i1"
    ["ndarray", "f32", 2, 4, "n"]       a tensor: dtype, rank, dimensions
    ["stuple", t, ...], ["slist", t, ...], ["sdict", [key, t], ...]
    ["py_homogeneous_list", t]          the prelude's `List`
    null                                any value
  * ["data", name, t, ...], ["variable", name], ["ref", t], ["function", result, t, ...]
  * ["handle"]                          an address, for a kernel to hand to C

A dimension is a number, null for any size, or (*) a name or `[operator, left, right]`.
IREE's form has none of those marked *.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from explorer import dtypes
from explorer.errors import FormatError

Dim: TypeAlias = "int | str | tuple[str, Dim, Dim] | None"

_DIM_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": lambda a, b: a // b if b else 0,
    "%": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
}


def evaluate_dim(dim: Dim, known: Mapping[str, int]) -> int | None:
    """The dimension's size, or None if that is not known."""
    if isinstance(dim, tuple):
        left, right = evaluate_dim(dim[1], known), evaluate_dim(dim[2], known)
        return None if left is None or right is None else _DIM_OPERATORS[dim[0]](left, right)
    return known.get(dim) if isinstance(dim, str) else dim


def show_dim(dim: Dim, nested: bool = False) -> str:
    if not isinstance(dim, tuple):
        return "?" if dim is None else str(dim)
    name, left, right = dim
    if name.isalpha():
        return f"{name}({show_dim(left)}, {show_dim(right)})"
    tight = name not in "+-"
    text = f"{show_dim(left, tight)} {name} {show_dim(right, tight)}"
    return f"({text})" if nested else text


class Type:
    """`parts` are the types directly inside this one."""

    parts: tuple[Type, ...] = ()

    def __repr__(self) -> str:
        inner = ", ".join(map(repr, self.parts))
        match self:
            case Tensor(dtype, shape, is_array):
                return f"{dtype}[{', '.join(map(show_dim, shape)) or '()'}]" if is_array else dtype
            case Tuple(parts, "record", keys):
                return (
                    "{" + ", ".join(f'"{k}": {t}' for k, t in zip(keys, parts, strict=True)) + "}"
                )
            case Tuple(_, spelling):
                return f"[{inner}]" if spelling == "list" else f"tuple[{inner or '()'}]"
            case Named("function", (result, *params)):
                return f"Callable[[{', '.join(map(repr, params))}], {result}]"
            case Named(kind, _, name):
                name = name or {"ref": "Ref", "py_homogeneous_list": "List"}.get(kind, kind)
                return f"{name}[{inner}]" if inner else name
        return "Any"


@dataclass(frozen=True, repr=False)
class Tensor(Type):
    """At rank 0, `is_array` tells a kernel's `f32[()]` buffer from a scalar."""

    dtype: str
    shape: tuple[Dim, ...] = ()
    is_array: bool = False


@dataclass(frozen=True, repr=False)
class Tuple(Type):
    parts: tuple[Type, ...] = ()
    spelling: str = "tuple"
    keys: tuple[str, ...] = ()

    @property
    def list_order(self) -> list[int]:
        """The fields' positions as they stand in a variant list, where records are sorted."""
        positions = range(len(self.parts))
        return sorted(positions, key=self.keys.__getitem__) if self.keys else list(positions)


@dataclass(frozen=True, repr=False)
class Named(Type):
    """`kind` is data, variable, ref, function, handle or py_homogeneous_list."""

    kind: str
    parts: tuple[Type, ...] = ()
    name: str = ""


ANY = Type()
UNIT = Tuple()


@dataclass(frozen=True)
class DataDef:
    """A data type's parameters, and the field types of each constructor."""

    params: tuple[str, ...]
    constructors: Mapping[str, tuple[Type, ...]]

    def fields(self, constructor: str, args: tuple[Type, ...]) -> tuple[Type, ...]:
        given = dict(zip(self.params, args, strict=False))

        def fill(type: Type) -> Type:
            if isinstance(type, Named) and type.kind == "variable":
                return given.get(type.name, ANY)
            if isinstance(type, Named | Tuple):
                return replace(type, parts=tuple(map(fill, type.parts)))
            return type

        return tuple(map(fill, self.constructors[constructor]))


DataDefs = Mapping[str, DataDef]


def _read_dim(record: Any) -> Dim:
    match record:
        case None | int() | str():
            return record
        case [str(name), left, right] if name in _DIM_OPERATORS:
            return name, _read_dim(left), _read_dim(right)
    raise FormatError(f"{record!r:.60} is not a dimension")


def _read_dtype(name: str) -> str:
    if name != "i1" and name not in dtypes.ALL:
        raise FormatError(f"the runtime has no dtype {name!r:.60}")
    return "bool" if name == "i1" else name


def read_type(record: Any) -> Type:
    """The type that a JSON record describes."""
    match record:
        case None:
            return ANY
        case str(dtype):
            return Tensor(_read_dtype(dtype))
        case ["ndarray", str(dtype), int(rank), *shape] if len(shape) in (0, rank) and rank <= 64:
            return Tensor(_read_dtype(dtype), tuple(map(_read_dim, shape or [None] * rank)), True)
        case ["ndarray", _, None]:
            return ANY  # an array of unknown rank
        case ["stuple" | "slist" as kind, *parts]:
            return Tuple(tuple(map(read_type, parts)), kind[1:])
        case ["sdict", *pairs] if all(map(_is_keyed, pairs)):
            keys = tuple(key for key, _ in pairs)
            return Tuple(tuple(read_type(part) for _, part in pairs), "record", keys)
        case ["py_homogeneous_list" | "ref" as kind, part]:
            return Named(kind, (read_type(part),))
        case ["handle"]:
            return Named("handle")
        case ["function", result, *params]:
            return Named("function", tuple(map(read_type, (result, *params))))
        case ["data" | "variable" as kind, str(name), *parts] if name:
            return Named(kind, tuple(map(read_type, parts)), name)
    raise FormatError(f"{record!r:.60} is not a type record")


def _is_keyed(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)


def read_data(records: Mapping[str, Any]) -> DataDefs:
    """Data types, from `{name: {"params": [...], "constructors": {name: [t, ...]}}}`."""
    return {
        name: DataDef(
            tuple(record["params"]),
            {key: tuple(map(read_type, fields)) for key, fields in record["constructors"].items()},
        )
        for name, record in records.items()
    }
