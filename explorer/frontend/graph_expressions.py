"""Reading a graph function's expressions and patterns."""

import ast
from collections.abc import Iterable

from explorer import ir
from explorer.analysis.typing import surface
from explorer.frontend.annotations import record_keys
from explorer.frontend.constants import index_array
from explorer.frontend.expressions import ExpressionReader, Scope
from explorer.frontend.linking import Globals
from explorer.frontend.syntax import Syntax, dotted, number
from explorer.ir.signatures import REQUIRED, SIGNATURES
from explorer.ir.types import readable_dims


class GraphExpressionReader(ExpressionReader):
    """`items` collects the bindings of the block that is being read."""

    def __init__(self, syntax: Syntax, globals: Globals, scope: Scope) -> None:
        super().__init__(syntax, globals, scope)
        self.items: list[ir.Binding | ir.Dataflow] = []
        self.outputs: set[ast.AST] | None = None  # in a dataflow block, the targets that outlive it
        self.new_dims: dict[ir.Expr, tuple[ir.Var, ...]] = {}

    def new_var(self, name: str, at: ast.AST, type: ir.Type | None = None) -> ir.Var:
        local = self.outputs is not None and at not in self.outputs
        return (ir.DataflowVar if local else ir.Var)(name, type, spans=self.spans(at))

    def bind(self, name: str, value: ir.Expr, at: ast.AST, type: ir.Type | None = None) -> ir.Var:
        var = self.new_var(name, at, type)
        self.items.append(
            ir.Binding(var, value, self.new_dims.pop(value, ()), spans=self.spans(at))
        )
        return var

    def in_order(self, nodes: Iterable[ast.expr]) -> tuple[ir.Expr, ...]:
        """If an operand needs bindings of its own, those before it are bound first."""
        read = [(node, self.expr(node), len(self.items)) for node in nodes]
        values = [value for _, value, _ in read]
        for position in reversed(range(len(read))):
            node, value, mark = read[position]
            if mark < read[-1][2] and not ir.is_atom(value):
                values[position] = self.bind("", value, node)
                self.items.insert(mark, self.items.pop())
        return tuple(values)

    def shared(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name) or number(node) is not None:
            return node
        name = f"<{id(node)}>"
        self.scope[name] = self.bind("", self.expr(node), node)
        return ast.copy_location(ast.Name(name, ast.Load()), node)

    def expression_block(self, node: ast.expr) -> ir.Block:
        outer = self.items, self.outputs
        self.items, self.outputs = [], None
        result = self.expr(node)
        block = ir.Block(tuple(self.items), result, spans=self.spans(node))
        self.items, self.outputs = outer
        return block

    def conditional(
        self, test: ir.Expr, then: ast.expr, otherwise: ast.expr, at: ast.AST
    ) -> ir.Expr:
        return ir.If(
            test,
            self.expression_block(then),
            self.expression_block(otherwise),
            spans=self.spans(at),
        )

    def local_function(self, node: ast.FunctionDef | ast.Lambda) -> ir.Function:
        raise NotImplementedError

    def read(self, node: ast.expr) -> ir.Expr:
        spans = self.spans(node)
        match node:
            case ast.Tuple(parts) | ast.List(parts):
                return ir.Tuple(
                    self.in_order(parts),
                    "list" if isinstance(node, ast.List) else "tuple",
                    spans=spans,
                )
            case ast.Dict(_, parts):
                keys = record_keys(self.syntax, node)
                return ir.Tuple(self.in_order(parts), "record", keys, spans=spans)
            case ast.Lambda():
                return self.bind("fn", self.local_function(node), node)
            case ast.Subscript(ast.Attribute(_, "shape"), index) if type(number(index)) is int:
                pass
            case ast.Subscript(whole, index):
                parts = index.elts if isinstance(index, ast.Tuple) else [index]
                computed = [part for part in parts if self.plain_item(part) is NotImplemented]
                value, *indices = self.in_order([whole, *map(index_array, computed)])
                found = dict(zip(computed, indices, strict=True))
                items = [found[part] if part in found else self.item(part) for part in parts]
                return surface.Subscript(value, tuple(items), spans=spans)
            case ast.Call():
                value = self.call(node)
                # The dimensions that a cast binds need a binding to stand on.
                return self.bind("", value, node) if value in self.new_dims else value
        return super().read(node)

    def plain_item(self, node: ast.expr) -> object:
        if isinstance(node, ast.Constant) and not isinstance(node.value, int | float):
            return (
                node.value
                if isinstance(node.value, str | None) or node.value is ...
                else NotImplemented
            )
        return (
            None
            if isinstance(node, ast.Slice) or self.library_name(node) == "newaxis"
            else NotImplemented
        )

    def item(self, node: ast.expr) -> surface.Item:
        if isinstance(node, ast.Slice):
            return surface.Slice(
                *(
                    self.setting(part) if part else None
                    for part in (node.lower, node.upper, node.step)
                )
            )
        return self.plain_item(node)  # type: ignore[return-value]

    def function_value(self, node: ast.Name | ast.Attribute) -> ir.Expr:
        """An operator or a constructor is wrapped in a function, so that `map(relu, xs)` works."""
        name, spans = self.library_name(node) or dotted(node), self.spans(node)
        callee: ir.Expr
        if isinstance(node, ast.Name) and (target := self.globals.function(name)):
            return ir.GlobalVar(target, spans=spans)
        if (count := self.globals.constructor_arity(name)) is not None:
            if not count:
                self.fail(node, f"`{name}` is a constructor", f"call it: `{name}()`")
            callee = ir.Constructor(name)
        elif name in SIGNATURES and all(
            p.kind == "operand" or p.default is not REQUIRED for p in SIGNATURES[name].params
        ):
            callee, count = ir.Op(name), sum(p.kind == "operand" for p in SIGNATURES[name].params)
        else:
            self.unknown(node, dotted(node))
        params = tuple(
            ir.Var(letter, spans=spans)
            for letter, _ in zip("abcdefgh" * count, range(count), strict=False)
        )
        body = ir.Block((), ir.Call(callee, params, spans=spans), spans=spans)
        return self.bind(f"{name.lower()}_fn", ir.Function(params, body, spans=spans), node)

    def call_value(self, node: ast.Call) -> ir.Expr:
        if node.keywords:
            self.fail(
                node.keywords[0],
                "a local function takes no keywords",
                "pass the arguments in order",
            )
        callee, *args = self.in_order([node.func, *node.args])
        return ir.Call(callee, tuple(args), spans=self.spans(node))

    def call_defined(
        self, name: str, node: ast.Call, keywords: dict[str, ast.expr]
    ) -> ir.Expr | None:
        if name in self.globals.functions or self.globals.constructor_arity(name) is None:
            return super().call_defined(name, node, keywords)
        if keywords:
            self.fail(node, "a constructor's fields have no names", "pass them in order")
        return ir.Call(ir.Constructor(name), self.in_order(node.args), spans=self.spans(node))

    def call_special(
        self,
        name: str,
        function: ast.expr,
        args: list[ast.expr],
        keywords: dict[str, ast.expr],
        node: ast.Call,
    ) -> ir.Expr | None:
        if name != "match_cast":
            return super().call_special(name, function, args, keywords, node)
        written = SIGNATURES[name].bind(args, keywords)
        value, target = written["value"], written["type"]
        assert not isinstance(value, list) and not isinstance(target, list)
        operand = self.expr(value)
        packed = ir.op_name(operand) in ("call_packed", "call_pure_packed")
        if packed and isinstance(operand, ir.Call) and "returns" not in operand.attrs:
            self.fail(value, "with no `returns=`, this call gives nothing", "add `returns=Any`")
        type, dims = self.type_binding_dims(target)
        readable = {ir.dims.as_var(dim) for dim, _, _ in readable_dims(type)}
        for dim in dims:
            if dim not in readable:
                self.fail(
                    target,
                    f"the value's shape does not give `{dim.name}`",
                    "a new dimension must stand alone",
                )
        call = self.apply(name, [operand], node, type=type)
        if dims:
            self.new_dims[call] = dims
        return call

    def type_binding_dims(self, node: ast.expr) -> tuple[ir.Type, tuple[ir.Var, ...]]:
        """A type in which an unknown name is a new dimension."""
        new: list[ir.Var] = []

        def dimension(name: str, at: ast.AST) -> ir.Var:
            if not isinstance(self.scope.get(name), ir.Var):
                new.append(ir.Var(name, ir.I64, spans=self.spans(at)))
                self.scope[name] = new[-1]
            return self.dimension(name, at)

        self.types.lookup = dimension
        type = self.types.type(node)
        self.types.lookup = self.dimension
        return type, tuple(new)

    def pattern(self, node: ast.pattern, bound: dict[str, ir.Var]) -> ir.Pattern:
        spans = self.spans(node)
        match node:
            case ast.MatchAs(None, None):
                return ir.WildcardPattern(spans=spans)
            case ast.MatchAs(None, str(name)):
                if (
                    name[0].isupper()
                    and (count := self.globals.constructor_arity(name)) is not None
                ):
                    self.fail(
                        node,
                        f"`{name}` alone would match anything",
                        f"write `{name}({', '.join('_' * count)})`",
                    )
                if name in bound:
                    self.fail(
                        node, f"the pattern binds `{name}` twice", "use two names, and compare them"
                    )
                bound[name] = ir.Var(name, spans=spans)
                return ir.VarPattern(bound[name], spans=spans)
            case ast.MatchSingleton(bool(truth)):
                return ir.LiteralPattern(ir.Literal(truth, spans=spans), spans=spans)
            case ast.MatchValue(written) if (value := number(written)) is not None:
                return ir.LiteralPattern(ir.Literal(value, spans=spans), spans=spans)
            case ast.MatchSequence(parts):
                return ir.TuplePattern(
                    tuple([self.pattern(part, bound) for part in parts]), spans=spans
                )
            case ast.MatchClass(constructor, parts, []):
                name = dotted(constructor).rpartition(".")[2]
                self.globals.constructor_arity(name)
                return ir.ConstructorPattern(
                    name, tuple([self.pattern(part, bound) for part in parts]), spans=spans
                )
            case ast.MatchOr() | ast.MatchMapping() | ast.MatchStar():
                self.syntax.unsupported(node)
        self.fail(
            node,
            "this pattern is not part of the language",
            "use constructors, tuples, numbers, names and `_`",
        )
