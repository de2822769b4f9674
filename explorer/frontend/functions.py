"""Reading a graph function's control flow. Imperative Python becomes a functional program.

- An `if` or `match` gives the names that it assigns, as its value.
- A loop is a local function that calls itself, with the names that change as parameters.
- After a statement that may `return`, the rest of the block moves inside it. If several
  paths lead on, the rest becomes a local function that each of them calls.
"""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from explorer import ir, limits
from explorer.frontend.annotations import plain_parameters, read_signature
from explorer.frontend.decorations import read_attrs
from explorer.frontend.flow import Flow, Loop, arms, assigned, is_endless
from explorer.frontend.graph_statements import End, Frame, StatementReader
from explorer.frontend.linking import Globals
from explorer.frontend.syntax import Syntax, dotted, number

_NOT_A_RANGE = "a `for` runs over a `range`, or over a fixed list that is annotated or written out"
_RANGE_HINT = "write `for i in range(n)` and index; for a `List`, use `map` or `foldl`"


def read_function(syntax: Syntax, globals: Globals, node: ast.FunctionDef) -> ir.Function:
    params, scope = read_signature(syntax, globals, plain_parameters(syntax, node), in_kernel=False)
    reader = FunctionReader(syntax, globals, dict(scope), Flow(node.body))
    result = reader.types.type(node.returns) if node.returns else None
    body = reader.block(node.body, ir.make_tuple, node)
    return ir.Function(
        params, body, result, read_attrs(reader, node), node.name, spans=syntax.spans(node)
    )


class FunctionReader(StatementReader):
    copies = 1  # how many times the loops around this statement repeat it

    def statement(
        self, node: ast.stmt, body: Sequence[ast.stmt], next: int, end: End
    ) -> ir.Expr | None:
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
            case ast.For(_, over, _, []) if not isinstance(over, ast.Call):
                self.unrolled_loop(node)
            case ast.For() | ast.While():
                return self.loop(node, body, next, end)
            case ast.With([ast.withitem(ast.Call(function, [], []), None)]) if dotted(
                function
            ).endswith("dataflow"):
                self.dataflow(node)
            case _:
                self.simple_statement(node)
        return None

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
            self.frame = Frame(flow, frame.inherited, again, leave)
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

    def unrolled_loop(self, node: ast.For) -> None:
        """The items of a fixed list may differ in type, so each gets its own copy of the body."""
        whole = self.expr(node.iter)
        whole = whole if isinstance(whole, ir.Var) else self.bind("", whole, node.iter)
        values = (b.value for b in self.items if isinstance(b, ir.Binding) and b.var is whole)
        known = whole.type or next(values, None)
        if not isinstance(known, ir.TupleType | ir.Tuple) or known.keys:
            self.fail(node.iter, _NOT_A_RANGE, _RANGE_HINT)
        if self.frame.flow.exits(node.body) != {ast.Pass}:
            self.fail(
                node, "a loop over a fixed list cannot be left early", "test with `if` instead"
            )
        outer, self.copies = self.copies, self.copies * max(len(known.fields), 1)
        if self.copies > limits.NESTING:
            self.fail(
                node,
                f"the loop's body would be copied more than {limits.NESTING:,} times",
                _RANGE_HINT,
            )
        for index in range(len(known.fields)):
            self.assign(node.target, ir.Field(whole, index, spans=self.spans(node.iter)))
            for statement in node.body:
                self.statement(statement, [], 0, ir.make_tuple)
        self.copies = outer

    def counter(self, node: ast.For) -> "_Counter":
        match node.target, node.iter:
            case ast.Name(name), ast.Call(ast.Name("range"), [_] | [_, _] | [_, _, _] as args, []):
                pass
            case _:
                self.fail(node.iter, _NOT_A_RANGE, _RANGE_HINT)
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
