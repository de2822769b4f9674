"""Loads and stores at indices that are held as dimensions."""

from explorer import ir
from explorer.ir import Dim, Expr, Var, dims
from explorer.source import Spans
from explorer.te.scopes import Scope

Index = tuple[Dim, ...]


def load(buffer: Var, index: Index, spans: Spans) -> Expr:
    """A reshape cuts a position into indices with `//` and `%`. Here they may join up again."""
    assert isinstance(buffer.type, ir.BufferType)
    expanded = tuple(map(_without_remainders, index))
    if expanded != index:
        flat: Dim = 0
        for i, extent in zip(expanded, buffer.type.shape, strict=True):
            flat = flat * extent + i
        if not any(isinstance(atom, dims.Apply) for term in dims.terms(flat) for atom in term):
            return ir.load(buffer, ir.from_dim(flat), flat=True, spans=spans)
    return ir.load(buffer, *map(ir.from_dim, index), spans=spans)


def _without_remainders(dim: Dim) -> Dim:
    """`dim` with each term `a % b` written as `a - a // b * b`."""
    for term, factor in dims.terms(dim).items():
        match term:
            case [dims.Apply("remainder", a, b) as cut]:
                dim += (a - a // b * b - dims.of(cut)) * factor
    return dim


def store(scope: Scope, buffer: Var, index: Index, value: Expr, spans: Spans) -> None:
    scope.items.append(ir.Store(buffer, tuple(map(ir.from_dim, index)), value, spans=spans))
