"""The polynomials that a kernel's integers stand for at one place, and what is known of them.

Unlike `bounds.Facts`, a `Scope` is a value, so two places can be compared, and its polynomials
hold only the kernel's own variables, so they can become code again. It keeps away from
arithmetic that is likely to wrap, such as a hash, but proves nothing about wrapping: the back end
proves each access safe afresh.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple

from explorer import ir
from explorer.ir import Dim, dims
from explorer.ir.inequalities import Inequalities
from explorer.ir.types import type_dims

_MAX_NODES = 64  # a longer definition stays behind its name, so that chains of them stay cheap
_MAX_FACTOR = 2**28  # an index has no larger one under a `//`, `%`, `minimum` or `maximum`

# `a op b` says that `sign * (a - b) - gap` is not negative.
_ORDERINGS = {"greater": (1, 1), "greater_equal": (1, 0), "less": (-1, 1), "less_equal": (-1, 0)}


class Lane(ir.Var):
    """The unknown that stands for a lane's number."""


@cache
def lane(lanes: int) -> Lane:
    """There is one for each width of vector."""
    return Lane("lane", ir.I64)


@ir.memoized
def _assigned(statement: ir.Stmt) -> frozenset[ir.Var]:
    if isinstance(statement, ir.Assign):
        return frozenset([statement.var])
    return assigned_in(child for child in ir.children(statement) if isinstance(child, ir.Stmt))


def assigned_in(body: Iterable[ir.Stmt]) -> frozenset[ir.Var]:
    """The variables that these statements change."""
    return frozenset().union(*map(_assigned, body))


class _Written(NamedTuple):
    dim: Dim
    variables: frozenset[ir.Var] = frozenset()
    # Those that are multiplied, and then divided or compared. That is wrong if the product wraps.
    scaled: frozenset[ir.Var] = frozenset()


def _scaled(dim: Dim) -> frozenset[ir.Var] | None:
    """The variables in the products of `dim`, or None if a factor is too large for an index."""
    terms = {m: c for m, c in dims.terms(dim).items() if m and (m[1:] or abs(c) > 1)}
    if any(abs(factor) > _MAX_FACTOR for factor in terms.values()):
        return None
    return frozenset(atom for m in terms for atom in m if not isinstance(atom, dims.Apply))


@ir.memoized
def _polynomial(expr: ir.Expr) -> _Written | None:
    """Like `ir.to_dim`, but it sees through vectors and checks."""
    if ir.dtype_of(expr.type) != "i64":
        return None
    if isinstance(expr, ir.Var):
        return _Written(dims.of(expr), frozenset([expr]))
    if not isinstance(expr, ir.Call) or not expr.args:
        return None if (dim := ir.to_dim(expr)) is None else _Written(dim)
    name = ir.op_name(expr)
    if (first := _polynomial(expr.args[0])) is None:
        return None
    if name in dims.OPERATIONS:
        second = _polynomial(expr.args[1])
        return None if second is None else _combined(name, first, second)
    if name == "ramp":
        return first._replace(dim=first.dim + dims.of(lane(expr.attrs["lanes"])))
    if name == "negative":
        return first._replace(dim=-first.dim)
    return first if name in ("splat", "checked") else None


def _combined(name: str, a: _Written, b: _Written) -> _Written | None:
    if name == "multiply" and written_size(a.dim) * written_size(b.dim) > 1024:
        return None
    scaled = a.scaled | b.scaled
    for operand in () if name in ("add", "subtract", "multiply") else (a, b):
        if (more := _scaled(operand.dim)) is None:
            return None
        scaled |= more
    return _Written(dims.OPERATIONS[name](a.dim, b.dim), a.variables | b.variables, scaled)


@ir.memoized
def _arbitrary(kernel: ir.Kernel) -> frozenset[ir.Var]:
    """The integers that are not made of extents and loop variables, and so may be of any size."""
    sizes = {var for param in kernel.params for var in type_dims(param.type)}
    found = {*assigned_in(kernel.body), *(p for p in kernel.params if p not in sizes)}
    for let in ir.statements(kernel):
        if isinstance(let, ir.Let) and let.var.type == ir.I64:
            written = _polynomial(let.value)
            if written is None or written.variables & found or _scaled(written.dim) is None:
                found.add(let.var)
    return frozenset(found)


def constant_bound(dim: Dim | None) -> int | None:
    """A number that `dim` never exceeds, if its form shows one: 8 for `min(8, n - i)`."""
    if dim is None:
        return None
    total = 0
    for monomial, coefficient in dims.terms(dim).items():
        bounds = [_atom_bound(atom) for atom in monomial] or [1]
        if len(bounds) > 1 or bounds[0] is None or (monomial and coefficient < 0):
            return None
        total += coefficient * bounds[0]
    return total


def _atom_bound(atom: dims.Atom) -> int | None:
    if not isinstance(atom, dims.Apply):
        return None
    known = [bound for side in atom.operands if (bound := constant_bound(side)) is not None]
    if atom.op in ("minimum", "maximum"):
        if atom.op == "maximum":
            return max(known) if len(known) == 2 else None
        return min(known, default=None)
    if not isinstance(atom.right, int) or atom.right < 1:
        return None
    if atom.op == "remainder":
        return atom.right - 1
    return known[0] // atom.right if len(known) == 2 else None


@dataclass(frozen=True, eq=False)
class Scope:
    """Start with `Scope.of(kernel)`, and move in with `inside`, `assuming` and `entering`."""

    facts: tuple[Dim, ...] = ()  # each is not negative; outer ones come first
    mutable: frozenset[ir.Var] = frozenset()
    # What the variables that never change stand for. Each is bound once, so scopes share this.
    values: dict[ir.Var, Dim] = field(default_factory=dict)
    module: ir.Module | None = None  # without it, a call of a kernel may do anything
    extents: tuple[Dim, ...] = ()  # of the kernel's buffers
    arbitrary: frozenset[ir.Var] = frozenset()

    @staticmethod
    def of(kernel: ir.Kernel, module: ir.Module | None = None) -> Scope:
        shapes = [p.type.shape for p in kernel.params if isinstance(p.type, ir.BufferType)]
        extents = dict.fromkeys(extent for shape in shapes for extent in shape)
        scope = Scope(module=module, extents=tuple(extents), arbitrary=_arbitrary(kernel))
        return scope.given(*extents).entering(kernel.body)

    # Moving

    def given(self, *facts: Dim) -> Scope:
        new = [fact for fact in facts if not isinstance(fact, int) or fact < 0]
        if not new:
            return self
        return Scope(
            (*self.facts, *new),
            self.mutable,
            self.values,
            self.module,
            self.extents,
            self.arbitrary,
        )

    def entering(self, body: ir.Body) -> Scope:
        """The scope that also knows the variables that `body` itself declares."""
        lets = [statement for statement in body if isinstance(statement, ir.Let)]
        if not lets:
            return self
        changing = assigned_in(body).intersection(let.var for let in lets)
        if changing and changing not in self._inner:
            self._inner[changing] = replace(self, mutable=self.mutable | changing)
        scope = self._inner[changing] if changing else self
        for let in lets:
            if (
                let.var not in changing
                and (value := scope.dim(let.value)) is not None
                and written_size(value) <= _MAX_NODES
                and (scaled := _scaled(value)) is not None
                and self.arbitrary.isdisjoint(scaled)
            ):
                self.values[let.var] = value
            else:
                self.values.pop(let.var, None)
        return scope

    def inside(self, loop: ir.For) -> Scope:
        start, stop = self.dim(loop.start), self.dim(loop.stop)
        if (key := (loop.var, start, stop)) not in self._inner:
            position = dims.of(loop.var)
            facts = [] if start is None or stop is None else [stop - 1 - start]
            facts += [] if start is None else [position - start]
            facts += [] if stop is None else [stop - 1 - position]
            self._inner[key] = self.given(*facts)
        return self._inner[key].entering(loop.body)

    @cached_property
    def _inner(self) -> dict[Hashable, Scope]:
        """Passes walk into the same loops again and again; this lets them keep their proofs."""
        return {}

    def assuming(self, condition: ir.Expr, holds: bool = True) -> Scope:
        return self.given(*self.consequences(condition, holds))

    def within(self, statement: ir.Stmt, part: str) -> Scope:
        """The scope of a statement's `body`, `then` or `otherwise`."""
        if isinstance(statement, ir.For):
            return self.inside(statement)
        assert isinstance(statement, ir.Branch | ir.While)
        scope = self.assuming(statement.condition, part != "otherwise")
        return scope.entering(getattr(statement, part))

    def during(self, body: ir.Body) -> Scope:
        """A variable that only changes elsewhere is as good as a constant while `body` runs."""
        changing = self.mutable & assigned_in(body)
        # What its value shows here holds nowhere else, so the table is copied.
        if changing == self.mutable:
            return self
        return replace(self, mutable=changing, values=dict(self.values))

    # From expressions to polynomials

    def dim(self, expr: ir.Expr) -> Dim | None:
        """The polynomial of an i64 scalar or vector, or None if it is no index arithmetic."""
        if isinstance(expr, ir.Constant):
            return ir.to_dim(expr)
        if (found := _polynomial(expr)) is None:
            return None
        written, variables, scaled = found
        if not self.mutable.isdisjoint(variables) or not self.arbitrary.isdisjoint(scaled):
            return None
        if isinstance(expr.type, ir.VectorType) and any(
            var.type != ir.I64 and var not in self.values for var in variables
        ):
            return None  # a vector whose lanes are not known
        return self._resolved(written, variables)

    def _resolved(self, dim: Dim, variables: Iterable[ir.Var]) -> Dim:
        return (
            dim
            if self.values.keys().isdisjoint(variables)
            else dims.substitute(dim, self.values.get)
        )

    def shape(self, buffer: ir.Var) -> ir.Shape:
        assert isinstance(buffer.type, ir.BufferType)
        return tuple(self._resolved(dim, dims.variables(dim)) for dim in buffer.type.shape)

    def extent(self, loop: ir.For) -> Dim | None:
        """`stop - start`: the number of rounds, unless it is negative."""
        start, stop = self.dim(loop.start), self.dim(loop.stop)
        if start is None or stop is None:
            return None
        limit = dims.as_atom(stop)
        if start != 0 and isinstance(limit, dims.Apply) and limit.op == "minimum":
            return dims.minimum(limit.left - start, limit.right - start)  # this may show a bound
        return stop if start == 0 else stop - start

    def consequences(self, condition: ir.Expr, holds: bool) -> list[Dim]:
        """What is not negative, if the condition is `holds`."""
        match condition:
            case ir.Call(ir.Op("logical_not" | "invert"), (inner,)):
                return self.consequences(inner, not holds)
            case ir.Call(ir.Op(name), (a, b)) if name == ("bitwise_and" if holds else "bitwise_or"):
                return self.consequences(a, holds) + self.consequences(b, holds)
            case ir.Select(a, b, ir.Constant(value)) if holds and not value:  # `a and b`
                return self.consequences(a, True) + self.consequences(b, True)
            case ir.Select(a, ir.Constant(value), b) if not holds and value:  # `a or b`
                return self.consequences(a, False) + self.consequences(b, False)
            case ir.Call(ir.Op(name), (a, b)):
                if (left := self.dim(a)) is None or (right := self.dim(b)) is None:
                    return []
                if name in _ORDERINGS:
                    sign, gap = _ORDERINGS[name]
                    fact = sign * (left - right) - gap
                    return [fact if holds else -fact - 1]
                if name == ("equal" if holds else "not_equal"):
                    return [left - right, right - left]
        return []

    # Proofs

    @cached_property
    def _prover(self) -> Inequalities:
        prover = Inequalities()
        for fact in self.facts:
            prover.assume(fact)
        return prover

    def proves(self, goal: Dim) -> bool:
        """Is `goal >= 0` certain here?"""
        return goal >= 0 if isinstance(goal, int) else self._prover.nonnegative(goal)

    def within_extent(self, index: Dim | None, extent: Dim) -> bool:
        return index is not None and self.proves(index) and self.proves(extent - 1 - index)

    def least(self, candidates: Iterable[Dim]) -> Dim:
        """The minimum, written without the candidates that can be shown never to win."""
        return self._extreme(candidates, dims.minimum, 1)

    def greatest(self, candidates: Iterable[Dim]) -> Dim:
        return self._extreme(candidates, dims.maximum, -1)

    def _extreme(
        self, candidates: Iterable[Dim], pick: Callable[[Dim, Dim], Dim], sign: int
    ) -> Dim:
        best, *others = dict.fromkeys(candidates)
        for other in others:
            if not self.proves(sign * (other - best)):
                best = other if self.proves(sign * (best - other)) else pick(best, other)
        return best


def written_size(dim: Dim) -> int:
    """Roughly how many nodes it takes to write `dim` out."""
    terms: Mapping[dims.Monomial, int] = dims.terms(dim)
    return 1 + sum(
        written_size(atom.left) + written_size(atom.right) if isinstance(atom, dims.Apply) else 1
        for monomial in terms
        for atom in monomial
    )
