"""Operations to IR: functions, regions and control flow. The other operators are `RULES`."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lark import Token

from explorer import ir, limits
from explorer.errors import DiagnosticError, did_you_mean
from explorer.frontend.stablehlo.literals import read_type
from explorer.frontend.stablehlo.site import ELEMENTWISE, RULES, Site, Value, dtype_of, rule
from explorer.frontend.stablehlo.syntax import (
    FunctionType,
    Operation,
    Region,
    TypeText,
    span_of,
    unquoted,
    unsupported,
)
from explorer.ir.printer.names import RESERVED
from explorer.source import Source

MAX_CHAINED_CASES = 8


@dataclass(frozen=True)
class Callee:
    name: str  # in our module
    inputs: list[ir.Type]
    outputs: list[ir.Type]


def _identifier(text: str) -> str:
    """`%arg0` is `arg0`, and `%7` is `v7`."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", text.lstrip("%"))
    return name if name[:1].isalpha() or (name[:1] == "_" and name.strip("_")) else f"v{name}"


def _together(values: Sequence[ir.Expr]) -> ir.Expr:
    """One result is itself, and any other number of them is a tuple."""
    return values[0] if len(values) == 1 else ir.make_tuple(values)


def _type_together(types: Sequence[ir.Type]) -> ir.Type:
    return types[0] if len(types) == 1 else ir.TupleType(tuple(types))


def _check_types(what: str, found: Sequence[ir.Type], wanted: Sequence[ir.Type]) -> None:
    if list(found) != list(wanted):
        texts = [f"({', '.join(map(str, types))})" for types in (found, wanted)]
        raise DiagnosticError(f"{what} {texts[0]}, where {texts[1]} is declared")


class Scope:
    """The values that a region can see, and the block that its operations go into."""

    def __init__(self, source: Source, callees: dict[str, Callee]) -> None:
        self.source = source
        self.callees = callees
        self.values: ChainMap[str, list[Value]] = ChainMap()
        self.builder = ir.BlockBuilder()
        self.on_elements = False

    def inner(self, same_block: bool = False) -> Scope:
        scope = Scope(self.source, self.callees)
        scope.values = self.values.new_child()
        scope.builder = self.builder if same_block else ir.BlockBuilder(self.builder.spans)
        return scope

    def emit(self, value: ir.Expr, name: str = "") -> ir.Expr:
        """An atom for `value`. Its parts stay nested, which leaves `to_anf` its work."""
        if ir.is_atom(value):
            return value
        return self.builder.bind(ir.inherit_spans(value, self.builder.spans), name)

    def type(self, text: TypeText) -> ir.Type:
        try:
            return read_type(text)
        except DiagnosticError as error:
            raise error.locate(span_of(self.source, text.token)) from None

    def parameter(self, name: Token, type: ir.Type) -> Value:
        return Value(ir.Var(_identifier(name), type, spans=(span_of(self.source, name),)), type)

    def define(self, name: Token, values: list[Value]) -> None:
        if name in self.values.maps[0]:
            raise DiagnosticError(f"`{name}` is defined twice", span_of(self.source, name))
        self.values[str(name)] = values

    def lookup(self, token: Token) -> Value:
        name, _, index = token.partition("#")
        found = self.values.get(name, [])
        if len(index) > 9 or int(index or 0) >= len(found):
            hint = "a value is defined before its use, in the same region or one around it"
            raise DiagnosticError(f"`{token}` is not defined", span_of(self.source, token), hint)
        return found[int(index or 0)]

    def run(self, region: Region, args: Sequence[Value]) -> list[Value]:
        """Import a region's operations, and give the values that it returns."""
        declared = [self.type(type) for _, type in region.params]
        _check_types("the region is given", [arg.type for arg in args], declared)
        for (name, _), arg in zip(region.params, args, strict=True):
            self.define(name, [arg])
        if not region.operations or region.operations[-1].name != "return":
            raise DiagnosticError("this region does not end in a `return`")
        outer, results = self.builder.spans, []
        for operation in region.operations:
            limits.poll()
            first = operation.results[0][0] if operation.results else operation.token
            last = (operation.types or operation.operand_types or [TypeText(operation.token)])[-1]
            self.builder.spans = (span_of(self.source, first, last.token),)
            try:
                if operation is region.operations[-1]:
                    results = self._operands(operation)
                else:
                    self._operation(operation)
            except DiagnosticError as error:
                raise error.locate(self.builder.spans) from None
        self.returned_at, self.builder.spans = self.builder.spans, outer
        return results

    def block(self, region: Region, args: Sequence[Value], types: Sequence[ir.Type]) -> ir.Block:
        """A region as a block of its own, which must give values of these types."""
        scope = self.inner()
        results = scope.run(region, args)
        try:
            _check_types("this returns", [result.type for result in results], types)
        except DiagnosticError as error:
            raise error.locate(scope.returned_at) from None
        result = _together([result.full for result in results])
        return scope.builder.finish(ir.inherit_spans(result, scope.returned_at))

    def elementwise(self, region: Region, args: Sequence[ir.Expr]) -> list[ir.Expr]:
        """Apply a region that was written for scalars to each element of some tensors."""
        scope = self.inner(same_block=True)
        scope.on_elements = True
        scalars = [Value(self.emit(arg), ir.TensorType(dtype_of(arg))) for arg in args]
        return [result.narrow for result in scope.run(region, scalars)]

    def _operands(self, operation: Operation) -> list[Value]:
        operands = [self.lookup(token) for token in operation.operands]
        if operation.operand_types is not None:
            declared = [self.type(type) for type in operation.operand_types]
            _check_types(f"`{operation.full_name}` is given", [v.type for v in operands], declared)
        return operands

    def _operation(self, operation: Operation) -> None:
        if operation.name not in RULES:
            raise unsupported(operation.full_name, span_of(self.source, operation.token))
        counts = [int(n) if n and n.isdigit() and len(n) < 9 else 1 for _, n in operation.results]
        types = [self.type(type) for type in operation.types]
        if operation.operand_types is None and operation.name == "select":
            types = types[-1:]  # `select %p, %a, %b : tensor<i1>, tensor<f32>`
        site = Site(operation, self._operands(operation), types, self)
        scalar = operation.name in ELEMENTWISE and all(map(ir.is_scalar, types))
        site.require(scalar or not self.on_elements, "is not supported in a region that combines")
        made = RULES[operation.name](site)
        results = [made] if isinstance(made, ir.Expr | Value) else list(made)
        named = sum(counts) if counts else len(results)
        site.require(len(results) == len(types) == named, f"gives {len(results)} result(s)")
        remaining = iter(zip(results, types, strict=True))
        for (name, _), count in zip(operation.results, counts, strict=True):
            labels = [_identifier(name if count == 1 else f"{name}_{k}") for k in range(count)]
            self.define(name, [self._result(site, *next(remaining), label) for label in labels])

    def _result(self, site: Site, made: ir.Expr | Value, type: ir.Type, name: str) -> Value:
        value = made if isinstance(made, Value) else Value(made, type)
        found = value.narrow.type
        fits = found == type
        if isinstance(found, ir.TensorType) and isinstance(type, ir.TensorType):
            pairs = zip(reversed(found.shape), reversed(type.shape), strict=False)
            stretches = len(found.shape) <= len(type.shape) and all(a in (1, b) for a, b in pairs)
            fits = found.dtype == type.dtype and (stretches or self.on_elements)
        site.require(fits and value.type == type, f"gives {found}, where {type} is declared")
        return replace(value, narrow=self.emit(value.narrow, name))


def _apart(site: Site, whole: ir.Expr, count: int) -> list[ir.Expr]:
    """The results in what `_together` made."""
    if count == 1:
        return [whole]
    whole = site.emit(whole, "results")
    return [ir.field(whole, index) for index in range(count)]


@rule("call", "composite")
def _call(site: Site) -> list[ir.Expr]:
    name = site.word("decomposition", "callee")
    if (callee := site.scope.callees.get(name)) is None:
        hint = did_you_mean(name, site.scope.callees)
        raise DiagnosticError(f"the module has no function `@{name}`", hint=hint)
    _check_types(f"`@{name}` is given", [value.type for value in site.operands], callee.inputs)
    _check_types(f"`@{name}` returns", callee.outputs, site.types)
    args = tuple(value.full for value in site.operands)
    call = ir.Call(ir.GlobalVar(callee.name), args, type=_type_together(callee.outputs))
    return _apart(site, call, len(callee.outputs))


def _choose(site: Site, condition: ir.Expr, then: ir.Block, otherwise: ir.Block) -> ir.If:
    type = _type_together(site.types)
    return ir.If(condition, then, otherwise, type=type, spans=site.scope.builder.spans)


def _scalar(site: Site, dtype: str) -> ir.Expr:
    (value,) = site.tensors(1)
    site.require(value.type == ir.TensorType(dtype), f"needs a scalar {dtype}, not {value.type}")
    return value


@rule("if")
def _if(site: Site) -> list[ir.Expr]:
    condition = _scalar(site, "bool")
    then, otherwise = (site.scope.block(region, [], site.types) for region in site.regions(2))
    return _apart(site, _choose(site, condition, then, otherwise), len(site.types))


@rule("case")
def _case(site: Site) -> list[ir.Expr]:
    """An index that is out of range, on either side, runs the last branch."""
    index = _scalar(site, "i32")
    regions = site.regions(max(len(site.operation.regions), 1))
    branches = [site.scope.block(region, [], site.types) for region in regions]

    def among(first: int, stop: int) -> ir.Block:
        if stop - first == 1:
            return branches[first]
        middle, test = first + 1, ir.call("equal", index, first)
        if stop - first > MAX_CHAINED_CASES:
            middle = (first + stop) // 2
            test = (index >= first) & (index < middle)
        block = ir.BlockBuilder(site.scope.builder.spans)
        return block.finish(
            block.bind(_choose(site, test, among(first, middle), among(middle, stop)))
        )

    chosen = among(0, len(branches))
    site.scope.builder.items += chosen.bindings
    return _apart(site, chosen.result, len(site.types))


@rule("while")
def _while(site: Site) -> list[ir.Expr | Value]:
    """A local function that tail-calls itself, like the loops of the language."""
    condition, body = site.regions(2)
    _check_types("the loop is given", [value.type for value in site.operands], site.types)
    site.require(len(body.params) == len(site.types), "needs a parameter for each operand")
    # JAX carries every value that the loop reads. Those that never change are captured instead.
    returned = body.operations[-1].operands if body.operations else []
    varying = [i for i, (name, _) in enumerate(body.params) if returned[i : i + 1] != [name]]
    state = list(site.operands)
    for i in varying:
        state[i] = site.scope.parameter(body.params[i][0], site.types[i])
    params = [value.narrow for i in varying if isinstance((value := state[i]).narrow, ir.Var)]
    type = _type_together([site.types[i] for i in varying])
    loop = ir.Var("loop", ir.FuncType(tuple(site.types[i] for i in varying), type))
    spans = site.scope.builder.spans

    def run_from(values: Sequence[Value]) -> ir.Expr:
        return ir.Call(loop, tuple(values[i].full for i in varying), type=type, spans=spans)

    head = site.scope.inner()
    test = head.run(condition, state)
    _check_types("the loop's condition gives", [value.type for value in test], [ir.BOOL])
    step = site.scope.inner()
    after = step.run(body, state)
    _check_types("the loop's body gives", [value.type for value in after], site.types)
    again, done = step.builder.finish(run_from(after)), ir.Block((), _together(params))
    result = head.builder.bind(ir.If(test[0].narrow, again, done, type=type))
    function = ir.function("", params, head.builder.finish(result), type)
    site.scope.builder.add(ir.Binding(loop, ir.evolve(function, spans=spans), spans=spans))
    final = dict(zip(varying, _apart(site, run_from(site.operands), len(varying)), strict=True))
    return [final.get(i, value) for i, value in enumerate(site.operands)]


def import_functions(source: Source, operations: list[Operation]) -> list[ir.Function]:
    """The functions of a module, or of a text that has functions with no module around them."""
    while len(operations) == 1 and operations[0].name == "module" and operations[0].regions:
        operations = operations[0].regions[0].operations
    scope = Scope(source, {})
    # The form of 2019 marks its exports. Today's marks the others as private.
    marked = any("iree.module.export" in operation.attributes for operation in operations)
    names = ir.NameSupply(RESERVED)
    bodies = []
    for operation in operations:
        where, attributes = span_of(source, operation.token), operation.attributes
        type = attributes.get("function_type", attributes.get("type"))
        if operation.name != "func":
            hint = "a module holds only functions"
            raise DiagnosticError(f"`{operation.full_name}` is not supported here", where, hint)
        if not (isinstance(type, FunctionType) and "sym_name" in attributes and operation.regions):
            raise DiagnosticError("a function needs a name, a type and a body", where)
        symbol = unquoted(attributes["sym_name"])
        if symbol in scope.callees:
            raise DiagnosticError(f"`@{symbol}` is defined twice", where)
        public = unquoted(attributes.get("sym_visibility", "public")) == "public"
        exported = "iree.module.export" in attributes if marked else public
        name = _identifier(_identifier(symbol).lstrip("_"))
        inputs, outputs = ([*map(scope.type, side)] for side in (type.inputs, type.outputs))
        callee = Callee(names.fresh(name if exported else f"_{name}"), inputs, outputs)
        scope.callees[symbol] = callee
        bodies.append((callee, operation.regions[0], (span_of(source, operation.token, None),)))

    functions = []
    for callee, region, spans in bodies:
        scope.builder.spans = spans
        try:
            _check_types("the body takes", [scope.type(t) for _, t in region.params], callee.inputs)
            args = [*map(scope.parameter, (name for name, _ in region.params), callee.inputs)]
            body = scope.block(region, args, callee.outputs)
        except DiagnosticError as error:
            raise error.locate(spans) from None
        params = [arg.narrow for arg in args if isinstance(arg.narrow, ir.Var)]
        function = ir.function(callee.name, params, body, _type_together(callee.outputs))
        functions.append(ir.evolve(function, spans=spans))
    return functions
