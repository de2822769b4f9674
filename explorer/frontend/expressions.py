"""Reading the expressions that graph functions and kernels share: numbers, names and operators."""

import ast
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from explorer import ir, limits
from explorer.analysis.typing import surface
from explorer.errors import DiagnosticError, did_you_mean
from explorer.frontend.annotations import TypeReader, dtype_named
from explorer.frontend.constants import default_dtype, index_array, is_literal_data, read_constant
from explorer.frontend.linking import Globals
from explorer.frontend.syntax import Syntax, dotted, items, number, too_deep
from explorer.ir.printer.expressions import INFIX
from explorer.ir.signatures import SIGNATURES, Param, Signature


def _operator_node(symbol: str) -> type:
    node: Any = ast.parse(f"a {symbol} b", mode="eval").body
    return type(node.ops[0] if isinstance(node, ast.Compare) else node.op)


OPERATORS = {_operator_node(symbol): name for name, (symbol, _) in INFIX.items()}
OPERATORS |= {ast.USub: "negative", ast.Invert: "invert", ast.Not: "logical_not"}

_LIBRARIES = ("op", "np", "numpy", "math", "lang", "ex.lang", "explorer.lang")
_LIBRARY_NUMBERS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan}
_OTHER_SPELLINGS = {
    "astype": "cast",
    "absolute": "abs",
    "amax": "max",
    "amin": "min",
    "concat": "concatenate",
    "mod": "remainder",
    "pow": "power",
}
_INSTEAD = {
    "int": "cast with `i64(x)`",
    "float": "cast with `f32(x)`",
    "round": "write `floor(x + 0.5)`",
    "dot": "write `a @ b`",
    "square": "write `x * x`",
    "flatten": "write `x.reshape(-1)`",
    "stack": "write `concatenate((a[None], b[None]))`",
    "ravel": "write `x.reshape(-1)`",
    "range": "`range` is for `for` loops; a tensor of numbers is `arange(n)`",
    "enumerate": "loop over `range(n)`, and index",
    "zip": "loop over `range(n)`, and index",
    "append": "tensors do not change; join them with `concatenate((a, b))`",
    "output": "`output(...)` ends a `with dataflow():` block",
    "grad": "write `gradient(f)(x)`",
    "true": "write `True`",
    "false": "write `False`",
}


@dataclass(frozen=True)
class Unavailable:
    """A name that was assigned, but cannot be used here."""

    message: str
    hint: str


Scope = dict[str, ir.Var | Unavailable]


class ExpressionReader:
    in_kernel = False

    def __init__(self, syntax: Syntax, globals: Globals, scope: Scope) -> None:
        self.syntax = syntax
        self.globals = globals
        self.scope = scope
        self.types = TypeReader(syntax, globals, self.dimension, self.in_kernel)
        self.spans = syntax.spans
        self.fail = syntax.fail
        self.depth = 0

    # Names

    def variable(self, name: str, at: ast.AST) -> ir.Var | None:
        found = self.scope.get(name)
        if isinstance(found, Unavailable):
            self.fail(at, found.message, found.hint)
        return found

    def dimension(self, name: str, at: ast.AST) -> ir.Var:
        if (var := self.variable(name, at)) is None:
            hint = "a dimension is bound by a parameter's type, or by `match_cast`"
            self.fail(at, f"the dimension `{name}` is not known here", hint)
        return var

    def name(self, node: ast.Name) -> ir.Expr:
        found = self.variable(node.id, node)
        if found is None and node.id not in self.globals.functions:
            return self.globals.constant(node.id, self.spans(node)) or self.function_value(node)
        return found or self.function_value(node)

    def function_value(self, node: ast.Name | ast.Attribute) -> ir.Expr:
        """A function that is named but not called."""
        self.unknown(node, dotted(node))

    def unknown(self, node: ast.AST, name: str) -> NoReturn:
        if name in self.globals.namespace and not callable(value := self.globals.namespace[name]):
            hint = (
                "only numbers and NumPy arrays become constants; pass anything else as an argument"
            )
            self.fail(
                node, f"`{name}` is a Python {type(value).__name__}, which cannot be compiled", hint
            )
        if name in self.globals.namespace and name not in SIGNATURES:
            hint = "define it in the same source, or decorate it with `@ex.function`"
            self.fail(node, f"`{name}` is a Python function, which cannot be compiled", hint)
        short = name.rpartition(".")[2]
        known = [*self.scope, *self.globals.names(), *SIGNATURES]
        hint = (
            _INSTEAD.get(short)
            or did_you_mean(short, known)
            or "define it first, or add it as a parameter"
        )
        self.fail(node, f"`{name}` is not defined", hint)

    def library_name(self, node: ast.AST) -> str | None:
        """The `exp` of `np.exp` or `op.exp`."""
        prefix, _, name = dotted(node).rpartition(".")
        return name if prefix in _LIBRARIES and prefix.partition(".")[0] not in self.scope else None

    # Expressions

    def expr(self, node: ast.expr) -> ir.Expr:
        self.depth += 1
        try:
            if self.depth > limits.NESTING:
                raise too_deep()
            return self.read(node)
        except DiagnosticError as error:
            raise error.locate(self.spans(node)) from None
        finally:
            self.depth -= 1

    def in_order(self, nodes: Iterable[ast.expr]) -> tuple[ir.Expr, ...]:
        return tuple([self.expr(node) for node in nodes])

    def apply(self, name: str, args: Sequence[ir.Expr], at: ast.AST, **attrs: Any) -> ir.Call:
        return ir.Call(ir.Op(name), tuple(args), ir.Attrs(attrs), spans=self.spans(at))

    def operator(self, op: ast.AST, at: ast.AST) -> str:
        if type(op) not in OPERATORS:
            self.syntax.unsupported(op, at)
        return OPERATORS[type(op)]

    def read(self, node: ast.expr) -> ir.Expr:
        if isinstance(node, ast.Name):
            return self.name(node)
        if (value := number(node)) is not None:
            return ir.Literal(value, spans=self.spans(node))
        match node:
            case ast.BinOp(left, op, right):
                return self.apply(self.operator(op, node), self.in_order([left, right]), node)
            case ast.Call():
                return self.call(node)
            case ast.Compare(left, [op], [right]):
                return self.apply(self.operator(op, node), self.in_order([left, right]), node)
            case ast.Compare():
                return self.chained_comparison(node)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.expr(operand)
            case ast.UnaryOp(op, operand):
                return self.apply(self.operator(op, node), [self.expr(operand)], node)
            case ast.IfExp(test, then, otherwise):
                return self.conditional(self.expr(test), then, otherwise, node)
            case ast.BoolOp(op, [first, *rest]):
                result = self.expr(first)
                for operand in rest:
                    shortcut = ast.copy_location(ast.Constant(isinstance(op, ast.Or)), node)
                    arms = (shortcut, operand) if isinstance(op, ast.Or) else (operand, shortcut)
                    result = self.conditional(result, arms[0], arms[1], node)
                if len(rest) > limits.NESTING:
                    raise too_deep()
                return result
            case ast.Subscript(ast.Attribute(whole, "shape"), index) if (
                type(axis := number(index)) is int
            ):
                return surface.Member(self.expr(whole), "shape", axis, spans=self.spans(node))
            case ast.Attribute(whole, attribute):
                if (name := self.library_name(node)) is None:
                    return surface.Member(self.expr(whole), attribute, spans=self.spans(node))
                if name in _LIBRARY_NUMBERS:
                    return ir.Literal(_LIBRARY_NUMBERS[name], spans=self.spans(node))
                return self.function_value(node)
            case ast.Constant(str()):
                self.fail(
                    node,
                    "a string is not a value",
                    "strings stand only in `print`, `assert`, and as a record's keys",
                )
            case ast.Constant():
                self.fail(
                    node,
                    f"`{ast.unparse(node)}` is not a value",
                    "for a value that may be missing, use `Nothing()` and `Some(x)`",
                )
        self.syntax.unsupported(node)

    def conditional(
        self, test: ir.Expr, then: ast.expr, otherwise: ast.expr, at: ast.AST
    ) -> ir.Expr:
        raise NotImplementedError

    def shared(self, node: ast.expr) -> ast.expr:
        """An expression that gives `node`'s value each time, while `node` runs only once."""
        raise NotImplementedError

    def chained_comparison(self, node: ast.Compare) -> ir.Expr:
        """`a < b < c` is `a < b and b < c`."""
        left, middle = self.shared(node.left), self.shared(node.comparators[0])
        first = self.apply(self.operator(node.ops[0], node), self.in_order([left, middle]), node)
        rest = ast.copy_location(ast.Compare(middle, node.ops[1:], node.comparators[1:]), node)
        return self.conditional(first, rest, ast.copy_location(ast.Constant(False), node), node)

    # Calls

    def call(self, node: ast.Call) -> ir.Expr:
        function, args = node.func, list(node.args)
        keywords = {keyword.arg or "**": keyword.value for keyword in node.keywords}
        name = function.id if isinstance(function, ast.Name) else self.library_name(function)
        if isinstance(function, ast.Name):
            if function.id in self.scope:
                return self.call_value(node)
            if (defined := self.call_defined(function.id, node, keywords)) is not None:
                return defined
        elif name is None:
            if not isinstance(function, ast.Attribute) or function.attr == "value":
                return self.call_value(node)
            name, args = function.attr, [function.value, *args]
            if name in ("reshape", "transpose") and len(args) > 2:
                args = [args[0], ast.copy_location(ast.Tuple(args[1:], ast.Load()), node)]
        if (special := self.call_special(str(name), function, args, keywords, node)) is not None:
            return special
        name = _OTHER_SPELLINGS.get(str(name), name)
        if name not in SIGNATURES:
            self.unknown(function, dotted(function) if self.library_name(function) else str(name))
        return self.operator_call(SIGNATURES[name], args, keywords, node)

    def call_value(self, node: ast.Call) -> ir.Expr:
        self.fail(node.func, "a kernel can only call operators and other kernels")

    def call_defined(
        self, name: str, node: ast.Call, keywords: dict[str, ast.expr]
    ) -> ir.Expr | None:
        """A call of a top-level function. Keywords are put into the order of its parameters."""
        if (target := self.globals.function(name)) is None:
            return None
        rest = self.globals.functions[target][len(node.args) :]
        if keywords and set(keywords) != set(rest):
            hint = f"its parameters: {', '.join(self.globals.functions[target])}"
            self.fail(node, f"these keywords do not fit `{name}`", hint)
        args = self.in_order([*node.args, *(keywords[param] for param in rest if keywords)])
        return ir.Call(
            ir.GlobalVar(target, spans=self.spans(node.func)), args, spans=self.spans(node)
        )

    def call_special(
        self,
        name: str,
        function: ast.expr,
        args: list[ast.expr],
        keywords: dict[str, ast.expr],
        node: ast.Call,
    ) -> ir.Expr | None:
        """Casts, constants, and the Python builtins that are not quite operators."""
        dtype = dtype_named(function)
        match name, args:
            case _, [value] if dtype and not keywords:
                if is_literal_data(value):
                    return read_constant(self.syntax, value, dtype, node)
                if isinstance(value, ast.List):
                    self.fail(
                        value,
                        "a constant holds only literal numbers",
                        "join values with `concatenate`",
                    )
                return self.apply("cast", [self.expr(value)], node, dtype=dtype)
            case _ if dtype:
                self.fail(
                    node,
                    f"`{dtype}(...)` takes one value",
                    f"write `{dtype}([1, 2])` for a constant, or `{dtype}[2, 3]` for a type",
                )
            case "array" | "asarray", [value] if is_literal_data(value) and set(keywords) <= {
                "dtype"
            }:
                dtype = self.dtype(keywords["dtype"]) if keywords else default_dtype(value)
                return read_constant(self.syntax, value, dtype, node)
            case "float", [ast.Constant(str()) as text]:
                return ir.Literal(
                    float(read_constant(self.syntax, text, "f64", node).value),
                    spans=self.spans(node),
                )
            case "len", [value]:
                return surface.Member(self.expr(value), "len", spans=self.spans(node))
            case "max" | "min", [first, second] if (
                not keywords
                and not isinstance(second, ast.Tuple | ast.List)
                and not _is_none(second)
            ):
                value_, axis = self.in_order([first, second])
                return self.apply(name, [value_], node, axis=axis)
            case "print", _ if not keywords:
                texts = [
                    arg.value
                    if isinstance(arg, ast.Constant) and isinstance(arg.value, str)
                    else None
                    for arg in args
                ]
                values = self.in_order(
                    arg for arg, text in zip(args, texts, strict=True) if text is None
                )
                return self.apply(
                    "print", values, node, format=tuple(texts) if len(values) < len(args) else None
                )
        return None

    def operator_call(
        self,
        signature: Signature,
        args: list[ast.expr],
        keywords: dict[str, ast.expr],
        node: ast.Call,
    ) -> ir.Expr:
        bound = signature.bind(args, keywords)
        operands: list[ast.expr] = []
        attrs: dict[str, Any] = {}
        spread = False
        for param in signature.params:
            if (written := bound.get(param.name)) is None:
                continue
            if isinstance(written, list):
                operands += written
            elif param.is_attribute:
                attrs[param.name] = self.attribute(param, written)
            elif param.kind == "group":
                operands += items(written)
                # `concatenate(parts)`, where the brackets are in the value of `parts`.
                spread = param is signature.params[0] and not isinstance(
                    written, ast.Tuple | ast.List
                )
            elif _is_none(written):
                hint = "use `minimum` or `maximum`" if signature.name == "clip" else None
                self.fail(written, f"`{signature.name}` needs a value for `{param.name}`", hint)
            else:
                operands.append(index_array(written) if param.name == "indices" else written)
        values = self.in_order([self.shared(operands[0])] if spread else operands)
        return self.apply(
            signature.name, [surface.Spread(values[0])] if spread else values, node, **attrs
        )

    def dtype(self, node: ast.expr) -> str:
        if (dtype := dtype_named(node)) is None:
            self.fail(
                node,
                "this is not a dtype",
                _INSTEAD.get(dotted(node)) or "write one such as `f32` or `i64`",
            )
        return dtype

    def attribute(self, param: Param, node: ast.expr) -> Any:
        match param.kind:
            case "dtype":
                return None if _is_none(node) and param.default is None else self.dtype(node)
            case "type":
                return self.types.type(node)
            case "types":
                return self.types.types(node)
        return self.setting(node)

    def setting(self, node: ast.expr) -> Any:
        """A compile-time value. One that needs types is left as an expression."""
        if isinstance(node, ast.Tuple | ast.List):
            return tuple([self.setting(item) for item in node.elts])
        if isinstance(node, ast.Constant) and (node.value is None or isinstance(node.value, str)):
            return node.value
        if isinstance(node, ast.Name) and node.id not in self.scope:
            value = self.globals.namespace.get(node.id)
            if isinstance(value, tuple) and all(
                isinstance(item, int | np.integer) for item in value
            ):
                return tuple(map(int, value))
        value = self.expr(node)
        return value.value if isinstance(value, ir.Literal) else value


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None
