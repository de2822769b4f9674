"""Reading a kernel. A name's first assignment declares it, and later ones change it."""

import ast
from collections.abc import Sequence

from explorer import ir, limits
from explorer.analysis.typing.surface import Unassigned
from explorer.errors import DiagnosticError
from explorer.frontend.annotations import plain_parameters, read_signature
from explorer.frontend.decorations import decorator_name, read_attrs
from explorer.frontend.expressions import ExpressionReader, Scope, Unavailable
from explorer.frontend.flow import Flow, arms, assigned
from explorer.frontend.linking import Globals
from explorer.frontend.syntax import (
    Syntax,
    dotted,
    is_docstring,
    items,
    number,
    too_deep,
    whole_number,
)
from explorer.ir.loops import LOOP_KINDS


def read_kernel(syntax: Syntax, globals: Globals, node: ast.FunctionDef) -> ir.Kernel:
    params, scope = read_signature(syntax, globals, plain_parameters(syntax, node), in_kernel=True)
    reader = KernelReader(syntax, globals, dict(scope), Flow(node.body))
    result = reader.types.type(node.returns) if node.returns else ir.UNIT
    body = reader.body(node.body, [param for param in params if ir.is_scalar(param.type)])
    packed = None
    for decorator in node.decorator_list:
        if decorator_name(decorator) == "packed" and isinstance(decorator, ast.Call):
            written = [
                (keyword.arg or "", keyword.value, keyword) for keyword in decorator.keywords
            ]
            unpacked, _ = read_signature(syntax, globals, list(written), in_kernel=True)
            packed = ir.Prototype(
                unpacked, reader.types.type(decorator.args[0]) if decorator.args else ir.UNIT
            )
    return ir.Kernel(
        params, body, result, read_attrs(reader, node), node.name, packed, spans=syntax.spans(node)
    )


class KernelReader(ExpressionReader):
    in_kernel = True

    def __init__(self, syntax: Syntax, globals: Globals, scope: Scope, flow: Flow) -> None:
        super().__init__(syntax, globals, scope)
        self.flow = flow
        self.statements: list[ir.Stmt] = []
        self.assignable: set[ir.Var] = set()

    # Expressions

    def read(self, node: ast.expr) -> ir.Expr:
        match node:
            case ast.Subscript(ast.Attribute(_, "shape")):
                pass
            case ast.Subscript():
                return ir.Load(*self.element(node), spans=self.spans(node))
            case ast.Tuple() | ast.List() | ast.Dict() | ast.Lambda():
                hint = "a kernel has scalars and buffers; make a buffer with `alloc(f32[8])`"
                self.fail(node, f"a kernel has no {type(node).__name__.lower()}s", hint)
        value = super().read(node)
        if isinstance(value, ir.Constant) and value.value.ndim:
            self.fail(node, "a kernel's constants are scalars", "pass the array as a parameter")
        return value

    def element(self, node: ast.Subscript) -> tuple[ir.Var, tuple[ir.Expr, ...], bool]:
        flat = isinstance(node.value, ast.Attribute) and node.value.attr == "flat"
        whole = node.value.value if flat else node.value  # type: ignore[attr-defined]
        if isinstance(whole, ast.Subscript):
            self.fail(node, "a buffer takes all its indices at once", "write `A[i, j]`")
        if not isinstance(buffer := self.expr(whole), ir.Var):
            self.fail(whole, "only a buffer can be indexed in a kernel")
        indices = items(node.slice)
        if any(isinstance(index, ast.Slice) for index in indices):
            self.fail(node, "a kernel has no slices", "loop over the elements")
        return buffer, self.in_order(indices), flat

    def conditional(
        self, test: ir.Expr, then: ast.expr, otherwise: ast.expr, at: ast.AST
    ) -> ir.Expr:
        return ir.Select(test, self.expr(then), self.expr(otherwise), spans=self.spans(at))

    def shared(self, node: ast.expr) -> ast.expr:
        for part in ir.post_order(self.expr(node)):
            if isinstance(part, ir.GlobalVar) or part == ir.Op("call_extern"):
                self.fail(
                    node, "this call would be made twice", "assign its result to a variable first"
                )
        return node

    # Statements

    def add(self, statement: ir.Stmt, at: ast.AST) -> None:
        self.statements.append(ir.evolve(statement, spans=self.spans(at)))

    def let(self, name: str, value: ir.Expr, at: ast.AST, type: ir.Type | None = None) -> ir.Var:
        var = ir.Var(name, type, spans=self.spans(at))
        self.add(ir.Let(var, value), at)
        self.assignable.add(var)
        return var

    def body(self, body: Sequence[ast.stmt], fixed: Sequence[ir.Var] = ()) -> ir.Body:
        """`fixed` are parameters or loop variables.

        The body works on a copy of one that it assigns.
        """
        outer = self.statements, self.scope
        self.statements, self.scope = [], {**self.scope, **{var.name: var for var in fixed}}
        self.depth += 1
        if self.depth > limits.NESTING:
            raise too_deep(self.spans(body[0]))
        changed = assigned(body) if fixed else []
        for var in fixed:
            if var.name in changed and var.name != "_" and not _only_counts(var.name, body):
                self.scope[var.name] = self.let(var.name, var, body[0])
        for node in body:
            try:
                self.statement(node)
            except DiagnosticError as error:
                raise error.locate(self.spans(node)) from None
        statements, inner = tuple(self.statements), self.scope
        self.statements, self.scope = outer
        self.depth -= 1
        for name in inner.keys() - self.scope.keys():
            self.scope[name] = Unavailable(
                f"`{name}` is only known inside the block that assigns it",
                f"give `{name}` a value before that block",
            )
        return statements

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(written)) if len(targets) == len(
                written
            ):
                # All the values come first, so that `a, b = b, a % b` works.
                values = [
                    value
                    if isinstance(value, ir.Literal)
                    else self.let(f"new_{dotted(target) or 'value'}", value, node)
                    for target, value in zip(targets, self.in_order(written), strict=True)
                ]
                for target, value in zip(targets, values, strict=True):
                    self.assign(target, value, node)
            case ast.Assign([ast.Tuple(targets)], ast.Attribute(_, "shape") as shape):
                for axis, target in enumerate(targets):
                    self.assign(
                        target,
                        self.expr(
                            ast.copy_location(ast.Subscript(shape, ast.Constant(axis)), node)
                        ),
                        node,
                    )
            case ast.Assign([target], source):
                self.assign(target, self.expr(source), node)
            case ast.AnnAssign(target, annotation, ast.expr() as source):
                self.assign(target, self.expr(source), node, self.types.type(annotation))
            case ast.AugAssign(target, op, source):
                values_ = self.in_order([self.shared(target), source])
                self.assign(target, self.apply(self.operator(op, node), values_, node), node)
            case ast.For(_, _, _, []):
                self.loop(node)
            case ast.While(test, body, []):
                self.add(ir.While(self.expr(test), self.body(body)), node)
            case ast.If(test, then, otherwise):
                condition = self.expr(test)
                for name in assigned([node]):
                    undeclared = not isinstance(self.scope.get(name), ir.Var)
                    if (
                        undeclared
                        and name in self.flow.live_after[node]
                        and self.always_assigns([node], name)
                    ):
                        self.scope[name] = self.let(name, Unassigned(spans=self.spans(node)), node)
                self.add(ir.Branch(condition, self.body(then), self.body(otherwise)), node)
            case ast.Return(result):
                self.add(ir.Return(self.expr(result) if result else None), node)
            case ast.Break() | ast.Continue():
                self.add(ir.Break() if isinstance(node, ast.Break) else ir.Continue(), node)
            case ast.Assert(test, None | ast.Constant(str())):
                self.add(ir.Assert(self.expr(test), str(getattr(node.msg, "value", ""))), node)
            case ast.Expr(source) if not is_docstring(node):
                self.add(ir.Evaluate(self.expr(source)), node)
            case ast.Expr() | ast.Pass():
                pass
            case ast.Match() | ast.FunctionDef():
                self.fail(
                    node, "a kernel cannot hold this statement", "use `if`, and call other kernels"
                )
            case _:
                self.syntax.unsupported(node)

    def always_assigns(self, body: Sequence[ast.stmt], name: str) -> bool:
        """Does every path that runs off the end of `body` assign `name`?"""
        return ast.Pass not in self.flow.exits(body) or any(
            all(self.always_assigns(arm, name) for arm in arms(statement))
            if isinstance(statement, ast.If)
            else not isinstance(statement, ast.For | ast.While) and name in assigned([statement])
            for statement in body
        )

    def assign(
        self, target: ast.expr, value: ir.Expr, at: ast.stmt, type: ir.Type | None = None
    ) -> None:
        if isinstance(target, ast.Subscript):
            buffer, indices, flat = self.element(target)
            self.add(ir.Store(buffer, indices, value, flat), at)
        elif not isinstance(target, ast.Name):
            self.fail(
                target,
                "a kernel assigns to a name or to a buffer's element",
                "write one assignment to a line",
            )
        elif not isinstance(var := self.scope.get(target.id), ir.Var) or target.id == "_":
            self.scope[target.id] = self.let(target.id, value, at, type)
        elif var in self.assignable or isinstance(var.type, ir.BufferType):
            self.add(ir.Assign(var, value), at)
        else:
            self.fail(
                target,
                f"`{var.name}` is bound by the signature, so it cannot be assigned",
                "pick another name",
            )

    def loop(self, node: ast.For) -> None:
        call, targets = node.iter, items(node.target)
        kind = (
            dotted(call.func).rpartition(".")[2]
            if isinstance(call, ast.Call) and not call.keywords
            else ""
        )
        if not isinstance(call, ast.Call) or kind not in (*LOOP_KINDS, "grid"):
            self.fail(
                call,
                "a kernel's loop runs over `range`, `grid`, `parallel`, `vectorized` or `unrolled`",
                "write `for i in range(n)`, and index",
            )
        fitting = (
            len(targets) == len(call.args)
            if kind == "grid"
            else len(targets) == 1 and 1 <= len(call.args) <= 3
        )
        if (
            not fitting
            or not targets
            or not all(isinstance(target, ast.Name) for target in targets)
        ):
            self.fail(
                node,
                "the loop's names do not fit its extents",
                "write `for i in range(n)` or `for i, j in grid(m, n)`",
            )
        variables = [ir.Var(dotted(target), ir.I64, spans=self.spans(target)) for target in targets]
        sizes = [
            arg if (n := whole_number(arg)) is None else ast.copy_location(ast.Constant(n), arg)
            for arg in call.args
        ]
        bounds, spans = self.in_order(sizes), self.spans(node)
        if kind == "grid":
            if len(variables) > 1 and ast.Break in self.flow.exits(node.body):
                self.fail(
                    node, "`break` cannot leave a `grid`", "write one `range` loop inside another"
                )
            bounds = (
                tuple(self.evaluated_once(bound, node) for bound in bounds)
                if len(bounds) > 1
                else bounds
            )
            body = self.body(node.body, variables)
            for var, stop in reversed(list(zip(variables, bounds, strict=True))):
                body = (ir.For(var, ir.const(0), stop, body, spans=spans),)
            self.statements += body
        elif len(bounds) < 3:
            start, stop = bounds if len(bounds) == 2 else (ir.const(0), bounds[0])
            self.add(ir.For(variables[0], start, stop, self.body(node.body, variables), kind), node)
        else:
            self.strided_loop(
                node,
                variables[0],
                [self.evaluated_once(bound, node) for bound in bounds],
                kind,
                number(call.args[2]),
            )
        for var in variables:
            if var.name in self.flow.live_after[node] and isinstance(
                self.scope.get(var.name), ir.Var
            ):
                hint = "give the loop's variable another name"
                self.fail(node, f"this loop hides `{var.name}`, which is used after it", hint)

    def evaluated_once(self, bound: ir.Expr, node: ast.For) -> ir.Expr:
        """`bound`, or a copy of it made before the loop if the loop could change its value."""
        changed = {self.scope.get(name) for name in assigned(node.body)}
        for part in ir.post_order(bound):
            if (
                isinstance(part, ir.Load | ir.GlobalVar)
                or part == ir.Op("call_extern")
                or (isinstance(part, ir.Var) and part in changed)
            ):
                return self.let("bound", bound, node, ir.I64)
        return bound

    def strided_loop(
        self, node: ast.For, var: ir.Var, bounds: list[ir.Expr], kind: str, known_step: float | None
    ) -> None:
        """Loops count in steps of 1, so this one counts its rounds and computes its variable."""
        start, stop, step = bounds

        def apply(name: str, *args: ir.Expr) -> ir.Expr:
            return self.apply(name, args, node.iter)

        if known_step == 0:
            self.fail(node.iter, "the step of a `range` cannot be 0", "leave it out to count by 1")
        if known_step is None:
            self.add(
                ir.Assert(apply("not_equal", step, ir.const(0)), "the step of a range cannot be 0"),
                node,
            )
        rounds = apply("negative", apply("floor_divide", apply("subtract", start, stop), step))
        if known_step is not None and known_step > 0:
            distance = (
                stop
                if isinstance(start, ir.Literal) and start.value == 0
                else apply("subtract", stop, start)
            )
            rounds = apply("floor_divide", apply("add", distance, ir.Literal(known_step - 1)), step)
        counter = ir.Var(f"{var.name}_round", ir.I64, spans=var.spans)
        value = apply("multiply", counter, step)
        value = (
            value
            if isinstance(start, ir.Literal) and start.value == 0
            else apply("add", value, start)
        )
        body = (ir.Let(var, value, spans=self.spans(node)), *self.body(node.body, [var]))
        self.add(ir.For(counter, ir.const(0), rounds, body, kind), node)


def _only_counts(name: str, body: Sequence[ast.stmt]) -> bool:
    """Is `name` assigned only as the variable of inner loops, which declare their own?"""
    nodes = [node for statement in body for node in ast.walk(statement)]
    counting = {
        target for node in nodes if isinstance(node, ast.For) for target in items(node.target)
    }
    return all(
        n in counting
        for n in nodes
        if isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store)
    )
