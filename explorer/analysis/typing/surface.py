"""Syntax whose meaning depends on types. The parser leaves it, and inference replaces it.

`x[0]` is a tuple's field or a tensor's row, and `x.shape` is known only once `x`'s type is.
For the same reason, a call's attribute may hold an expression until then.
"""

from dataclasses import dataclass
from types import EllipsisType

from explorer import ir
from explorer.errors import DiagnosticError, did_you_mean
from explorer.ir import dims


@dataclass(frozen=True)
class Slice:
    start: ir.Expr | ir.Dim | None = None
    stop: ir.Expr | ir.Dim | None = None
    step: ir.Expr | ir.Dim | None = None


Item = ir.Expr | Slice | str | EllipsisType | None


@dataclass(frozen=True, eq=False, repr=False)
class Subscript(ir.Expr):
    CHILDREN = ("value", "computed")

    value: ir.Expr
    items: tuple[Item, ...]

    def __post_init__(self) -> None:
        self.__dict__["computed"] = tuple(item for item in self.items if isinstance(item, ir.Expr))


@dataclass(frozen=True, eq=False, repr=False)
class Member(ir.Expr):
    """`value.name`, `value.shape[index]`, or `len(value)` under the name "len"."""

    CHILDREN = ("value",)

    value: ir.Expr
    name: str
    index: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Unpack(ir.Expr):
    """One of the `count` parts in `a, b = value`."""

    CHILDREN = ("value",)

    value: ir.Expr
    index: int
    count: int


@dataclass(frozen=True, eq=False, repr=False)
class Spread(ir.Expr):
    """All the fields of a tuple, as the operands of `concatenate(parts)`."""

    CHILDREN = ("value",)

    value: ir.Expr


class Unassigned(ir.Expr):
    """The first value of a kernel's variable that both arms of an `if` assign."""


def member(node: Member, value: ir.Expr, type: ir.Type) -> ir.Expr:
    name, spans = node.name, node.spans
    if isinstance(type, ir.RefType) and name == "value":
        return ir.Call(ir.Op("ref_read"), (value,), spans=spans)
    if isinstance(type, ir.TupleType):
        if name == "len":
            return ir.const(len(type.fields))
        hint = f'write `["{name}"]`' if name in type.keys else None
        raise DiagnosticError(f"{type} has no attribute `{name}`", hint=hint)
    if isinstance(type, ir.TensorType | ir.BufferType):
        shape = type.shape
        if name == "T" and isinstance(type, ir.TensorType):
            return ir.Call(ir.Op("transpose"), (value,), spans=spans)
        if name in ("ndim", "size"):
            return ir.from_dim(len(shape) if name == "ndim" else dims.product(shape))
        if name == "shape" and node.index is None:
            return ir.make_tuple(map(ir.from_dim, shape))
        if name in ("shape", "len"):
            axis = node.index or 0
            if not -len(shape) <= axis < len(shape):
                raise DiagnosticError(
                    f"{type} has no axis {axis}", hint=f"its rank is {len(shape)}"
                )
            return ir.from_dim(shape[axis])
    if name == "len":
        raise DiagnosticError(f"{type} has no `len`", hint="for a `List`, write `length(xs)`")
    if isinstance(type, ir.RefType):
        hint = f"read the cell first: `.value.{name}`"
    elif name == "value":
        hint = "only a cell made by `ref(...)` has a `.value`"
    else:
        hint = did_you_mean(name, ["T", "shape", "ndim", "size"])
    raise DiagnosticError(f"{type} has no attribute `{name}`", hint=hint)


def unpack(node: Unpack, value: ir.Expr, type: ir.Type) -> ir.Expr:
    if isinstance(type, ir.TupleType) and not type.keys and len(type.fields) == node.count:
        return ir.Field(value, node.index, spans=node.spans)
    if isinstance(type, ir.TensorType) and type.shape[:1] == (node.count,):
        return _index_tensor(value, type, (ir.const(node.index),), node)
    hint = "write one name for each part"
    raise DiagnosticError(f"{type} cannot be unpacked into {node.count} names", hint=hint)


def subscript(node: Subscript, value: ir.Expr, type: ir.Type, repeatable: bool) -> ir.Expr:
    """`repeatable` says that `value` may be mentioned more than once."""
    if isinstance(type, ir.TensorType):
        return _index_tensor(value, type, node.items, node)
    if not isinstance(type, ir.TupleType):
        hints: dict[object, str] = {
            ir.DataType: "take data apart with `match`, or a list with `hd` and `tl`",
            ir.RefType: "read the cell with `.value`",
            ir.FuncType: "call a function with round brackets",
        }
        raise DiagnosticError(f"{type} cannot be indexed", hint=hints.get(type.__class__))
    count = len(type.fields)
    match node.items:
        case (str(key),) if type.spelling == "record":
            if key not in type.keys:
                hint = did_you_mean(key, type.keys) or f"its keys: {', '.join(type.keys)}"
                raise DiagnosticError(f'the record has no key "{key}"', hint=hint)
            return ir.Field(value, type.keys.index(key), spans=node.spans)
        case (ir.Literal(int(index)),) if type.spelling != "record":
            if not -count <= index < count:
                hint = f"it has {count} field(s), counted from 0"
                raise DiagnosticError(f"{type} has no field {index}", hint=hint)
            return ir.Field(value, index % count, spans=node.spans)
        case (Slice(int() | None as start, int() | None as stop, int() | None as step),) if (
            repeatable and type.spelling != "record" and step != 0
        ):
            picked = (ir.Field(value, i, spans=node.spans) for i in range(count)[start:stop:step])
            return ir.Tuple(tuple(picked), type.spelling, spans=node.spans)
    raise DiagnosticError(
        f"a field of {type} is picked by a {'key in quotes' if type.keys else 'literal number'}",
        hint="its fields may differ in type; for a computed index, use a tensor or a `List`",
    )


def _index_tensor(
    value: ir.Expr, type: ir.TensorType, items: tuple[Item, ...], node: ir.Node
) -> ir.Expr:
    """NumPy's indexing, as one operator for each axis. The last axis goes first, so none shifts."""
    used = sum(item is not None and item is not ... for item in items)
    if used > len(type.shape) or sum(item is ... for item in items) > 1:
        hint = f"give at most {len(type.shape)}" if type.shape else "a scalar has no axes"
        raise DiagnosticError(f"too many indices for {type}", hint=hint)
    axis = 0
    steps: list[tuple[str, tuple[ir.Expr, ...], dict[str, object]]] = []
    for item in items:
        if item is ...:
            axis += len(type.shape) - used
        elif item is None:
            steps.append(("expand_dims", (), {"axis": axis}))
        elif isinstance(item, str):
            raise DiagnosticError(f"{type} is indexed by numbers, not by a key")
        else:
            if isinstance(item, ir.Expr):
                steps.append(("take", (item,), {"axis": axis}))
            elif isinstance(item, Slice) and item != Slice():
                steps.append(("slice", (), {"axis": axis, **vars(item)}))
            axis += 1
    for name, indices, attrs in reversed(steps):
        value = ir.Call(ir.Op(name), (value, *indices), ir.Attrs(attrs), spans=node.spans)
    return value
