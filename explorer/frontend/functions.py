"""Reading a graph function's statements. Imperative Python becomes a functional program.

- Each assignment makes a new variable.
- An `if` or `match` gives the names that it assigns, as its value.
- A loop is a local function that calls itself, with the names that change as parameters.
- After a statement that may `return`, the rest of the block moves inside it. If several
  paths lead on, the rest becomes a local function that each of them calls.
"""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from explorer import ir, limits
from explorer.analysis.typing import surface
from explorer.errors import DiagnosticError
from explorer.frontend.annotations import plain_parameters, read_signature
from explorer.frontend.decorations import is_kernel, read_attrs
from explorer.frontend.expressions import Scope, Unavailable
from explorer.frontend.flow import Flow, Loop, arms, assigned, is_endless
from explorer.frontend.graph_expressions import GraphExpressionReader
from explorer.frontend.linking import Globals
from explorer.frontend.syntax import Syntax, dotted, is_docstring, number, too_deep

# What a block gives when control runs off its end, or jumps.
End = Callable[[], ir.Expr]


@dataclass
class _Frame:
    """What belongs to one `def`, and not to the functions inside it."""

    flow: Flow
    inherited: frozenset[ir.Var | Unavailable] = frozenset()
    on_continue: End | None = None
    on_break: End | None = None


def read_function(syntax: Syntax, globals: Globals, node: ast.FunctionDef) -> ir.Function:
    params, scope = read_signature(syntax, globals, plain_parameters(syntax, node), in_kernel=False)
    reader = FunctionReader(syntax, globals, dict(scope), Flow(node.body))
    result = node.returns and reader.types.type(node.returns)
    body = reader.block(node.body, ir.make_tuple, node)
    return ir.Function(
        params, body, result, read_attrs(reader, node), node.name, spans=syntax.spans(node)
    )


class FunctionReader(GraphExpressionReader):
    def __init__(self, syntax: Syntax, globals: Globals, scope: Scope, flow: Flow) -> None:
        super().__init__(syntax, globals, scope)
        self.frame = _Frame(flow)
        self.captured: set[ir.Var] = set()
        self.declared: dict[str, ir.Type] = {}

    def variable(self, name: str, at: ast.AST) -> ir.Var | None:
        var = super().variable(name, at)
        if var in self.frame.inherited and isinstance(var, ir.Var):
            self.captured.add(var)
        return var

    def define(self, name: str, var: ir.Var, at: ast.AST) -> None:
        if self.scope.get(name) in self.captured and name != "_":
            self.fail(
                at,
                f"`{name}` is reassigned after a local function captured it",
                f"closures capture by value: share it with `{name} = ref(...)` and `{name}.value`, or pick a new name",
            )
        self.scope[name] = var

    # Blocks

    def block(
        self,
        body: Sequence[ast.stmt],
        end: End,
        at: ast.AST,
        bound: dict[str, ir.Var] | None = None,
    ) -> ir.Block:
        """Read statements in a scope of their own, in which `bound` are visible too."""
        outer = self.items, self.scope, self.outputs
        self.items, self.scope, self.outputs = [], {**self.scope, **(bound or {})}, None
        self.depth += 1
        if self.depth > limits.NESTING:
            raise too_deep(self.spans(at))
        result = None
        for position, at in enumerate(body):
            try:
                if (result := self.statement(at, body, position + 1, end)) is not None:
                    break
            except DiagnosticError as error:
                raise error.locate(self.spans(at)) from None
        result = end() if result is None else result
        block = ir.Block(tuple(self.items), result, spans=self.spans(at))
        self.depth -= 1
        self.items, self.scope, self.outputs = outer
        return block

    def statement(
        self, node: ast.stmt, body: Sequence[ast.stmt], next: int, end: End
    ) -> ir.Expr | None:
        """Read one statement. If it ends the block, give the block's result."""
        match node:
            case ast.Return(None | ast.Constant(None)):
                return ir.make_tuple()
            case ast.Return(ast.expr() as value):
                return self.expr(value)
            case ast.Break() | ast.Continue():
                jump = (
                    self.frame.on_break if isinstance(node, ast.Break) else self.frame.on_continue
                )
                if jump is None:
                    self.fail(
                        node,
                        f"`{ast.unparse(node)}` is outside a loop",
                        "to leave a function, use `return`",
                    )
                return jump()
            case ast.If() | ast.Match():
                if self.frame.flow.exits([node]) == {ast.Pass}:
                    self.joining_branch(node)
                    return None
                return self.leaving_branch(node, body[next:], end)
            case ast.For() | ast.While():
                return self.loop(node, body, next, end)
            case ast.With([ast.withitem(ast.Call(function, [], []), None)]) if dotted(
                function
            ).endswith("dataflow"):
                self.dataflow(node)
            case _:
                self.simple_statement(node)
        return None

    def simple_statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([ast.Tuple(targets) | ast.List(targets)], ast.Tuple(values)) if len(
                targets
            ) == len(values):
                for target, value in zip(targets, self.in_order(values), strict=True):
                    self.assign(target, value)
            case ast.Assign([target], written):
                self.assign(target, self.whole_value(written))
            case ast.Assign(targets, written):
                value = self.bind("", self.whole_value(written), node)
                for target in targets:
                    self.assign(target, value)
            case ast.AnnAssign(ast.Name(name), annotation, None):
                self.declared[name] = self.types.type(annotation)
            case ast.AnnAssign(ast.Name() as target, annotation, ast.expr() as written):
                value = self.whole_value(written)
                self.assign(target, value, self.types.type(annotation))
            case ast.AugAssign(target, op, written):
                if isinstance(target, ast.Attribute):
                    target = ast.copy_location(
                        ast.Attribute(self.shared(target.value), target.attr), target
                    )
                self.assign(
                    target,
                    self.apply(self.operator(op, node), self.in_order([target, written]), node),
                )
            case ast.FunctionDef(name):
                self.define(name, var := self.new_var(name, node), node)
                self.items.append(
                    ir.Binding(var, self.local_function(node), spans=self.spans(node))
                )
            case ast.Assert(test, None | ast.Constant(str())):
                message = node.msg.value if isinstance(node.msg, ast.Constant) else ""
                self.bind(
                    "_", self.apply("assert_true", [self.expr(test)], node, message=message), node
                )
            case ast.Assert(_, ast.expr() as message):
                self.fail(
                    message,
                    "an assertion's message is a plain string",
                    'write `assert n > 0, "n must be positive"`',
                )
            case ast.Expr(written) if not is_docstring(node):
                self.bind("_", self.whole_value(written), node)
            case ast.Expr() | ast.Pass():
                pass
            case _:
                self.syntax.unsupported(node)

    def whole_value(self, node: ast.expr) -> ir.Expr:
        """The value of a statement, which is about to be bound and so needs no binding of its own."""
        count = len(self.items)
        value = self.expr(node)
        last = self.items[-1] if len(self.items) > count else None
        if isinstance(last, ir.Binding) and last.var is value:
            self.items.pop()
            self.new_dims[last.value] = last.dims
            return last.value
        return value

    def assign(self, target: ast.expr, value: ir.Expr, type: ir.Type | None = None) -> None:
        match target:
            case ast.Name(name):
                self.define(
                    name, self.bind(name, value, target, type or self.declared.get(name)), target
                )
            case ast.Tuple(parts) | ast.List(parts):
                whole = value if isinstance(value, ir.Var) else self.bind("", value, target)
                for index, part in enumerate(parts):
                    self.assign(
                        part, surface.Unpack(whole, index, len(parts), spans=self.spans(target))
                    )
            case ast.Attribute(cell, "value"):
                value = value if isinstance(cell, ast.Name) else self.bind("", value, target)
                self.bind("_", self.apply("ref_write", [self.expr(cell), value], target), target)
            case ast.Subscript() | ast.Attribute():
                hint = "build a new one, as with `where` or `concatenate`; or write elements in a `@kernel`"
                self.fail(target, "in a graph function, a value cannot be changed", hint)
            case _:
                self.syntax.unsupported(target)

    def dataflow(self, node: ast.With) -> None:
        *body, last = node.body
        match last:
            case ast.Expr(ast.Call(ast.Name("output"), listed, [])) if all(
                isinstance(n, ast.Name) for n in listed
            ):
                outputs = {dotted(name): name for name in listed}
            case _:
                self.fail(
                    last, "a dataflow block ends by naming its outputs", "end it with `output(y)`"
                )
        # Only the last assignment of an output's name outlives the block.
        targets: dict[str, ast.AST] = {}
        for statement in body:
            if isinstance(
                statement,
                ast.If | ast.Match | Loop | ast.With | ast.Return | ast.Break | ast.Continue,
            ):
                self.fail(
                    statement,
                    "a dataflow block has no control flow",
                    "end the block before this line",
                )
            for part in (
                [statement] if isinstance(statement, ast.FunctionDef) else ast.walk(statement)
            ):
                if isinstance(part, ast.FunctionDef) or (
                    isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)
                ):
                    targets[part.name if isinstance(part, ast.FunctionDef) else part.id] = part
        for name, at in outputs.items():
            if name not in targets:
                self.fail(
                    at,
                    f"`{name}` is not assigned in this block",
                    "list only what the block computes",
                )
        outer, self.items, self.outputs = self.items, [], {targets[name] for name in outputs}
        for statement in body:
            self.simple_statement(statement)
        bindings = tuple(item for item in self.items if isinstance(item, ir.Binding))
        self.items, self.outputs = outer, None
        self.items.append(ir.Dataflow(bindings, spans=self.spans(node)))
        for name in targets.keys() - outputs.keys():
            self.scope[name] = Unavailable(
                f"`{name}` is local to its dataflow block", f"list it in `output({name})`"
            )

    def local_function(self, node: ast.FunctionDef | ast.Lambda) -> ir.Function:
        body: list[ast.stmt] = (
            node.body
            if isinstance(node.body, list)
            else [ast.copy_location(ast.Return(node.body), node.body)]
        )
        if isinstance(node, ast.FunctionDef) and is_kernel(node):
            self.fail(
                node, "a kernel cannot be defined inside a function", "move it to the top level"
            )
        outer = self.frame, self.scope, self.declared
        self.frame = _Frame(Flow(body), frozenset(self.scope.values()))
        self.scope, self.declared = dict(self.scope), {}
        params: list[ir.Var] = []
        for name, annotation, at in plain_parameters(self.syntax, node):
            if name != "_" and any(param.name == name for param in params):
                self.fail(at, f"the signature binds `{name}` twice", "rename one")
            params.append(
                ir.Var(
                    name, annotation and self.type_binding_dims(annotation)[0], spans=self.spans(at)
                )
            )
            self.scope[name] = params[-1]
        is_def = isinstance(node, ast.FunctionDef)
        result = self.types.type(node.returns) if is_def and node.returns else None  # type: ignore[union-attr]
        for name in assigned(body):
            if self.scope.get(name) in self.frame.inherited:
                self.scope[name] = Unavailable(
                    f"`{name}` belongs to the enclosing function, so this one cannot reassign it",
                    f"closures capture by value: share it with `{name} = ref(...)` and `{name}.value`",
                )
        block = self.block(body, ir.make_tuple, node)
        self.frame, self.scope, self.declared = outer
        attrs = read_attrs(self, node) if isinstance(node, ast.FunctionDef) else ir.Attrs()
        return ir.Function(tuple(params), block, result, attrs, spans=self.spans(node))

    # Branches

    def branch(
        self,
        node: ast.If | ast.Match,
        read_arm: Callable[[list[ast.stmt], dict[str, ir.Var]], ir.Block],
    ) -> ir.Expr:
        if isinstance(node, ast.If):
            test = self.expr(node.test)
            return ir.If(
                test, read_arm(node.body, {}), read_arm(node.orelse, {}), spans=self.spans(node)
            )
        subject = self.expr(node.subject)
        clauses = []
        for case in node.cases:
            if case.guard:
                self.fail(
                    case.guard,
                    "a `case` has no guard",
                    "move the test into the case's body, as an `if`",
                )
            bound: dict[str, ir.Var] = {}
            pattern = self.pattern(case.pattern, bound)
            clauses.append(ir.Clause(pattern, read_arm(case.body, bound), spans=pattern.spans))
        return ir.Match(subject, tuple(clauses), spans=self.spans(node))

    def needed_after(self, node: ast.stmt) -> list[str]:
        """The names that `node` assigns and that later statements read."""
        return [name for name in assigned([node]) if name in self.frame.flow.live_after[node]]

    def current(self, names: Sequence[str], at: ast.stmt) -> tuple[ir.Expr, ...]:
        for name in names:
            if name not in self.scope:
                keyword = type(at).__name__.lower()
                hint = f"give `{name}` a value before the `{keyword}`"
                self.fail(
                    at,
                    f"`{name}` is used after this `{keyword}`, but not every path assigns it",
                    hint,
                )
        return tuple([self.dimension(name, at) for name in names])

    def packed(self, names: Sequence[str], at: ast.stmt) -> ir.Expr:
        values = self.current(names, at)
        return values[0] if len(values) == 1 else ir.Tuple(values, spans=self.spans(at))

    def unpacked(self, names: Sequence[str], value: ir.Expr, at: ast.stmt) -> None:
        if len(names) == 1:
            self.scope[names[0]] = self.bind(names[0], value, at, self.declared.get(names[0]))
            return
        whole = self.bind("state" if names else "_", value, at)
        for index, name in enumerate(names):
            self.scope[name] = self.bind(name, ir.Field(whole, index, spans=self.spans(at)), at)

    def joining_branch(self, node: ast.If | ast.Match) -> None:
        names = self.needed_after(node)

        def read_arm(body: list[ast.stmt], bound: dict[str, ir.Var]) -> ir.Block:
            block = self.block(body, lambda: self.packed(names, node), node, bound)
            # An arm that ends with `x = value` gives that value.
            last = block.bindings[-1] if block.bindings else None
            plain = (
                body
                and isinstance(body[-1], ast.Assign | ast.AugAssign)
                and isinstance(last, ir.Binding)
            )
            if (
                plain
                and isinstance(last, ir.Binding)
                and last.var is block.result
                and not last.dims
                and not isinstance(last.value, ir.Function)
            ):
                return ir.evolve(block, bindings=block.bindings[:-1], result=last.value)
            return block

        self.unpacked(names, self.branch(node, read_arm), node)

    def leaving_branch(
        self, node: ast.If | ast.Match, rest: Sequence[ast.stmt], end: End
    ) -> ir.Expr:
        going_on = [arm for arm in arms(node) if ast.Pass in self.frame.flow.exits(arm)]
        if rest and len(going_on) > 1:
            end, rest = (
                self.continuation(f"after_{type(node).__name__.lower()}", node, rest, end),
                [],
            )
        value = self.branch(node, lambda body, bound: self.block([*body, *rest], end, node, bound))
        return self.bind("result", value, node)

    def parameters(self, names: Sequence[str], at: ast.stmt) -> dict[str, ir.Var]:
        params = {
            name: ir.Var(name, self.declared.get(name), spans=self.spans(at)) for name in names
        }
        self.captured.update(
            var for name, var in params.items() if self.scope.get(name) in self.captured
        )
        return params

    def jump(self, target: ir.Var, names: Sequence[str], at: ast.stmt, *first: ir.Expr) -> ir.Expr:
        """A call that stands for a jump. The labels let a type error name the user's variable."""
        labels = ("the loop's counter",) * len(first) + tuple(
            f"`{name}`, whose type cannot change," for name in names
        )
        return ir.Call(
            target,
            (*first, *self.current(names, at)),
            ir.Attrs(labels=labels),
            spans=self.spans(at),
        )

    def continuation(self, name: str, node: ast.stmt, rest: Sequence[ast.stmt], end: End) -> End:
        """Make a function of the statements after `node`, and give the way to go there."""
        names = self.needed_after(node)
        params = self.parameters(names, node)
        body = self.block(rest, end, node, params)
        var = self.bind(
            name, ir.Function(tuple(params.values()), body, spans=self.spans(node)), node
        )
        return lambda: self.jump(var, names, node)

    # Loops

    def loop(self, node: Loop, body: Sequence[ast.stmt], next: int, end: End) -> ir.Expr | None:
        if node.orelse:
            self.fail(
                node.orelse[0],
                "a loop has no `else`",
                "set a flag before the `break`, and test it afterwards",
            )
        flow, spans = self.frame.flow, self.spans(node)
        counter = self.counter(node) if isinstance(node, ast.For) else None
        results = self.needed_after(node)
        if counter and counter.var.name in results:
            hint = "copy it to another variable inside the loop"
            self.fail(node, f"the loop variable `{counter.var.name}` is used after its loop", hint)
        carried = [name for name in assigned(node.body) if name in flow.live_at_head[node]]
        if is_endless(node):  # it only ends by `break`, so a result may get its first value inside
            carried = [name for name in carried if name in self.scope]
        for name in carried:
            if name not in self.scope:
                self.fail(
                    node,
                    f"`{name}` may be used before the loop assigns it",
                    f"give `{name}` a value before the loop",
                )

        ways = flow.exits(node.body)
        returns = ast.Return in ways
        rest: Sequence[ast.stmt] = body[next:] if returns else []
        leave = end if returns else lambda: self.packed(results, node)
        if rest and ast.Break in ways:
            leave, rest = self.continuation("after_loop", node, rest, end), []

        var = ir.Var("loop", spans=spans)
        params = self.parameters(carried, node)
        frame = self.frame

        def again() -> ir.Expr:
            return self.jump(var, carried, node, *([counter.next] if counter else []))

        def round_and_exit() -> ir.Expr:
            test = counter.test if counter else self.expr(node.test)  # type: ignore[union-attr]
            self.frame = _Frame(flow, frame.inherited, again, leave)
            inside = self.block(
                node.body, again, node, {counter.var.name: counter.var} if counter else {}
            )
            self.frame = frame
            if is_endless(node):
                self.items += inside.bindings
                return inside.result
            return self.bind(
                "result", ir.If(test, inside, self.block(rest, leave, node), spans=spans), node
            )

        block = self.block([], round_and_exit, node, params)
        own = (counter.var,) if counter else ()
        self.items.append(
            ir.Binding(var, ir.Function((*own, *params.values()), block, spans=spans), spans=spans)
        )
        start = self.jump(var, carried, node, *([counter.start] if counter else []))
        if returns or ast.Pass not in flow.exits([node]):
            return start
        self.unpacked(results, start, node)
        return None

    def counter(self, node: ast.For) -> "_Counter":
        match node.target, node.iter:
            case ast.Name(name), ast.Call(ast.Name("range"), [_] | [_, _] | [_, _, _] as args, []):
                pass
            case _:
                hint = "write `for i in range(n)` and index; for a `List`, use `map` or `foldl`"
                self.fail(
                    node.iter, "a graph function's `for` counts one name over a `range`", hint
                )
        bounds: list[ir.Expr] = []
        for role, arg in zip(
            ("stop",) if len(args) == 1 else ("start", "stop", "step"), args, strict=False
        ):
            value = self.expr(arg)
            if isinstance(value, ir.Literal) and type(value.value) is int:
                value = ir.builder.close_literal(value, "i64")
            elif not (isinstance(value, ir.Var) and value.type == ir.I64):
                value = self.bind(role, value, arg, ir.I64)
            bounds.append(value)
        start, stop, step = (
            [ir.const(0)] * (len(args) == 1) + bounds + [ir.const(1)] * (len(args) < 3)
        )
        var = ir.Var(name, ir.I64, spans=self.spans(node.target))
        up, down = (self.apply(order, [var, stop], node.iter) for order in ("less", "greater"))
        sign = number(args[2]) if len(args) == 3 else 1
        if sign == 0:
            self.fail(args[2], "the step of a `range` cannot be 0", "leave it out to count by 1")
        test: ir.Expr = up if sign is None or sign > 0 else down
        if sign is None:
            nonzero, positive = (
                self.apply(order, [step, ir.const(0)], node.iter)
                for order in ("not_equal", "greater")
            )
            self.bind(
                "_",
                self.apply(
                    "assert_true", [nonzero], node.iter, message="the step of a range cannot be 0"
                ),
                node,
            )
            test = ir.If(
                positive, ir.Block((), up), ir.Block((), down), spans=self.spans(node.iter)
            )
        return _Counter(var, start, test, self.apply("add", [var, step], node.iter))


@dataclass(frozen=True)
class _Counter:
    var: ir.Var
    start: ir.Expr
    test: ir.Expr
    next: ir.Expr
