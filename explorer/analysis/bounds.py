"""What is known about a kernel's integers at each place in it, and so which indices are safe.

A `Facts` follows a walk through the kernel. It learns from loops, conditions, assertions,
variables that never change and the shapes of buffers, and forgets at the end of their scope.

Machine integers wrap and polynomials do not. But `+`, `-` and `*` are right modulo 2**64, so an
index whose polynomial is within bounds is that polynomial, whatever happened on the way. Every
other use of a number (`<`, `//`, `min`, a loop's end) first needs a proof that it has not wrapped.

A vector is a polynomial in one more unknown, the lane, and a fact holds for each lane that is on.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from explorer import dtypes, ir
from explorer.analysis.dependence.scope import assigned_in
from explorer.ir import dims
from explorer.ir.dims import Dim
from explorer.ir.inequalities import I64_RANGE, Inequalities
from explorer.runtime.native.convention import MAX_ELEMENTS

_MAX_TERMS = 24  # a longer polynomial, or one of a higher degree, becomes one unknown
_MAX_DEGREE = 8
_MAX_DEPTH = 12  # of `//`, `%`, `min` and `max` inside each other
_NARROW_INTEGERS = [dtype for dtype in dtypes.INTEGERS if dtypes.itemsize(dtype) < 8]

# For `a op b`, what is not negative, given `a - b`.
_COMPARISONS: dict[str, Callable[[Dim], list[Dim]]] = {
    "less": lambda difference: [-difference - 1],
    "less_equal": lambda difference: [-difference],
    "greater": lambda difference: [difference - 1],
    "greater_equal": lambda difference: [difference],
    "equal": lambda difference: [difference, -difference],
}
_OPPOSITES = {
    "less": "greater_equal",
    "less_equal": "greater",
    "greater": "less_equal",
    "greater_equal": "less",
    "not_equal": "equal",
}
_CONDITIONAL = (ir.While, ir.Branch, ir.Select)
_TRUE, _FALSE = ir.const(True), ir.const(False)


def buffer_shape(buffer: ir.Var) -> ir.Shape:
    assert isinstance(buffer.type, ir.BufferType)
    return buffer.type.shape


def leaves(body: ir.Body) -> bool:
    """Does this body end in a jump?"""
    return bool(body) and isinstance(body[-1], ir.Return | ir.Break | ir.Continue)


def _is_manageable(dim: Dim) -> bool:
    terms = dims.terms(dim)
    for monomial, coefficient in terms.items():
        if len(monomial) > _MAX_DEGREE or coefficient.bit_length() > 64:
            return False
    return len(terms) <= _MAX_TERMS


class Facts(Inequalities):
    """Starts at the top of `kernel`. Move with `inside`, `assuming` and `learn`, or `transform`."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self.mutable = assigned_in(kernel.body)
        self._values: dict[ir.Var, Dim] = {}
        self._conditions: dict[ir.Var, tuple[list[Dim], list[Dim]]] = {}  # if false, and if true
        self._unknowns: dict[Hashable, ir.Var] = {}
        self._depths: dict[dims.Atom, int] = {}
        self._lanes: dict[int, ir.Var] = {}
        for var in (*ir.signature_dims(kernel.params), *kernel.params):
            self.age(var)
        for param in kernel.params:
            if isinstance(param.type, ir.BufferType):
                self._learn_shape(param.type.shape)

    # Questions

    def in_bounds(self, index: ir.Expr, extent: Dim) -> bool:
        """Is `0 <= index < extent` certain? `extent` comes from `extent`, `size` or `exact`."""
        position = self.value(index)
        return self.nonnegative(position) and self.nonnegative(extent - 1 - position)

    def extent(self, dim: Dim) -> Dim:
        """The value of a dimension that is written in a type."""
        if isinstance(dim, int):
            return dim
        return self.exact(dims.as_var(dim) or ir.from_dim(dim))

    def size(self, buffer: ir.Var) -> Dim:
        """How many elements the buffer has."""
        return dims.product(map(self.extent, buffer_shape(buffer)))

    def proves(self, condition: ir.Expr, holds: bool = True) -> bool:
        """Is it certain that the condition is true or, with `holds=False`, that it is false?"""
        name = ir.op_name(condition)
        if not isinstance(condition, ir.Call):
            return condition == (_TRUE if holds else _FALSE)
        if name == "logical_not":
            return self.proves(condition.args[0], not holds)
        if name in ("bitwise_and", "bitwise_or"):
            needs = all if holds == (name == "bitwise_and") else any
            return needs(self.proves(arg, holds) for arg in condition.args)
        goals = self._comparison(condition, holds)
        return bool(goals) and all(map(self.nonnegative, goals))

    def fits(self, dim: Dim) -> bool:
        """Is it certain that an i64 can hold `dim`?"""
        low, high = I64_RANGE
        a, b = self.interval(dim)
        return (a >= low or self.nonnegative(dim - low)) and (
            b <= high or self.nonnegative(high - dim)
        )

    # From expressions to polynomials

    def lane(self, lanes: int) -> Dim:
        """The unknown that stands for a lane's number, in vectors of this width."""
        if lanes not in self._lanes:
            self._lanes[lanes] = var = ir.size_var("lane")
            self._ages[var] = (2**62 + lanes, 0)  # younger than any variable
            self._intervals[var] = (0, lanes - 1)
        return dims.of(self._lanes[lanes])

    def _unknown(self, key: Hashable = None) -> ir.Var:
        """A new unknown, or the one that has this key."""
        var = self._unknowns.get(key) or ir.size_var(f"?{len(self._ages)}")
        if key is not None:
            self._unknowns[key] = var
        self.age(var)
        return var

    def value(self, expr: ir.Expr) -> Dim:
        """A polynomial that equals the i64 scalar or vector `expr`, modulo 2**64."""
        if isinstance(expr, ir.Var) and expr not in self.mutable:
            return self._values[expr] if expr in self._values else dims.of(expr)
        if isinstance(expr, ir.Constant):
            return int(expr.value)
        found = self._call_value(expr) if isinstance(expr, ir.Call) else None
        if found is None:
            return dims.of(self._unknown())
        return found if _is_manageable(found) else dims.of(self._unknown(found))

    def exact(self, expr: ir.Expr) -> Dim:
        """A polynomial that equals `expr`: an unknown, if the arithmetic may have wrapped."""
        return self._unwrapped(self.value(expr))

    def _unwrapped(self, dim: Dim) -> Dim:
        return dim if self.fits(dim) else dims.of(self._unknown(dim))

    def _call_value(self, call: ir.Call) -> Dim | None:
        args = call.args
        match name := ir.op_name(call):
            case "add" | "subtract" | "multiply":
                return dims.OPERATIONS[name](self.value(args[0]), self.value(args[1]))
            case "floor_divide" | "remainder" | "minimum" | "maximum":
                return self._apply(name, self.exact(args[0]), self.exact(args[1]))
            case "negative":
                return -self.value(args[0])
            case "splat":
                return self.value(args[0])
            case "ramp":
                return self.value(args[0]) + self.lane(call.attrs["lanes"])
            case "clip":
                raised = self._apply("maximum", self.exact(args[0]), self.exact(args[1]))
                return self._apply("minimum", raised, self.exact(args[2]))
            case "checked":
                extent, index = self.exact(args[1]), dims.of(self._unknown())
                self.assume(index)
                self.assume(extent - 1 - index)
                return index
            case "bitwise_and" if isinstance(args[1], ir.Constant) and args[1].value >= 0:
                return self._between(0, int(args[1].value))
            case "cast" if ir.dtype_of(args[0].type) == "i64":
                return self.value(args[0])
            case "cast" if (source := str(ir.dtype_of(args[0].type))) in _NARROW_INTEGERS:
                limits = np.iinfo(dtypes.NUMPY[source])
                return self._between(int(limits.min), int(limits.max))
            case "tensor_extent":
                return self._between(0, MAX_ELEMENTS)
        return None

    def _between(self, low: int, high: int) -> Dim:
        self.confine(var := self._unknown(), low, high)
        return dims.of(var)

    def _apply(self, name: str, left: Dim, right: Dim) -> Dim:
        if name == "floor_divide" and not self.nonnegative(right):  # the least i64 // -1 wraps
            return dims.of(self._unknown((name, left, right)))
        inside = [atom for dim in (left, right) for m in dims.terms(dim) for atom in m]
        depth = 1 + max([self._depths.get(atom, 0) for atom in inside], default=0)
        if depth > _MAX_DEPTH:
            return dims.of(self._unknown((name, left, right)))
        result = dims.OPERATIONS[name](left, right)
        for atom in (atom for monomial in dims.terms(result) for atom in monomial):
            if isinstance(atom, dims.Apply):
                self._depths.setdefault(atom, depth)
        return result

    def _comparison(self, call: ir.Call, holds: bool) -> list[Dim]:
        name = ir.op_name(call) or ""
        meaning = _COMPARISONS.get(name if holds else _OPPOSITES.get(name, ""))
        if meaning is None or ir.dtype_of(call.args[0].type) != "i64":
            return []
        return meaning(self.exact(call.args[0]) - self.exact(call.args[1]))

    def _consequences(self, condition: ir.Expr, holds: bool) -> list[Dim]:
        """What is not negative, if the condition is `holds`."""
        match condition:
            case ir.Var() if condition in self._conditions:
                return self._conditions[condition][holds]
            case ir.Call(ir.Op("logical_not" | "invert"), (inner,)):
                return self._consequences(inner, not holds)
            case ir.Call(ir.Op(name), (a, b)) if name == ("bitwise_and" if holds else "bitwise_or"):
                return self._consequences(a, holds) + self._consequences(b, holds)
            case ir.Select(a, b, otherwise) if holds and otherwise == _FALSE:  # a and b
                return self._consequences(a, True) + self._consequences(b, True)
            case ir.Select(a, then, b) if not holds and then == _TRUE:  # a or b
                return self._consequences(a, False) + self._consequences(b, False)
            case ir.Call():
                return self._comparison(condition, holds)
        return []

    # Moving through the kernel

    @contextmanager
    def inside(self, loop: ir.For) -> Iterator[None]:
        """Within this block, the facts are those in the loop's body."""
        with self.scope():
            start, stop = self.exact(loop.start), self.exact(loop.stop)
            self.age(loop.var)
            self.assume(stop - 1 - start)
            self.assume(dims.of(loop.var) - start)
            self.assume(stop - 1 - dims.of(loop.var))
            yield

    @contextmanager
    def assuming(self, condition: ir.Expr, holds: bool = True) -> Iterator[None]:
        """Within this block, the facts are those on one side of a branch."""
        with self.scope():
            self._learn_condition(condition, holds)
            yield

    def _learn_condition(self, condition: ir.Expr, holds: bool) -> None:
        for fact in self._consequences(condition, holds):
            self.assume(fact)
            # Some lane is on, so the fact also holds for the lane that suits it best.
            for lanes, lane in self._lanes.items():
                if weight := dims.terms(fact).get((lane,)):
                    self.assume(fact + weight * ((lanes - 1) * (weight > 0) - dims.of(lane)))

    def _learn_shape(self, shape: ir.Shape) -> None:
        atoms = []
        for dim in shape:
            extent = self.extent(dim)
            self.assume(extent)
            self.assume(MAX_ELEMENTS - extent)
            if (atom := dims.as_atom(extent)) is not None:
                atoms.append(atom)
        if len(atoms) > 1:
            self.confine_product(atoms, MAX_ELEMENTS)

    def learn(self, statement: ir.Stmt) -> None:
        """Move past a statement. What it shows holds to the end of the current `scope`."""
        match statement:
            case ir.Let(var, value) if var not in self.mutable:
                if isinstance(var.type, ir.BufferType):
                    self._learn_shape(var.type.shape)
                elif ir.dtype_of(var.type) == "i64":
                    self._values[var] = self.value(value)
                elif ir.dtype_of(var.type) == "bool":
                    if_false, if_true = (self._consequences(value, b) for b in (False, True))
                    self._conditions[var] = if_false[:_MAX_TERMS], if_true[:_MAX_TERMS]
            case ir.Assert(condition) if ir.is_scalar(condition.type):
                self._learn_condition(condition, True)
            case ir.Branch(condition, then, _) if leaves(then) and ir.is_scalar(condition.type):
                self._learn_condition(condition, False)

    def transform(self, node: Any, change: Callable[[Any], Any]) -> Any:
        """Like `ir.transform`, for a kernel or a part of one. Leaves are passed over.

        While `change` looks at a node, these facts are the ones that hold there.
        """

        def statement(old: ir.Stmt) -> Any:
            new = visit(old)
            self.learn(old)
            return new

        def body(statements: ir.Body) -> ir.Body:
            with self.scope():
                return ir.map_sequence(statements, statement)

        def visit(node: Any) -> Any:
            if not node.CHILDREN:
                return node
            parts: dict[str, Any] = {}
            if isinstance(node, ir.For):
                parts.update(start=visit(node.start), stop=visit(node.stop))
                with self.inside(node):
                    parts["body"] = body(node.body)
            elif isinstance(node, _CONDITIONAL):
                parts["condition"] = visit(node.condition)
                for name, holds in zip(node.CHILDREN[1:], (True, False), strict=False):
                    with self.assuming(node.condition, holds):
                        side = getattr(node, name)
                        parts[name] = body(side) if isinstance(side, tuple) else visit(side)
            elif isinstance(node, ir.Kernel):
                parts["body"] = body(node.body)
            else:
                node = ir.map_children(node, visit)
            if parts and any(part is not getattr(node, name) for name, part in parts.items()):
                node = ir.evolve(node, **parts)
            new = change(node)
            return node if new is None else new

        return body(node) if isinstance(node, tuple) else visit(node)
