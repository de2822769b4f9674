"""From source text to a typed module."""

import ast
import time
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from explorer import dtypes, ir, limits
from explorer.analysis.typing import infer_types
from explorer.analysis.verify import verify
from explorer.errors import DiagnosticError
from explorer.frontend.annotations import TypeReader, is_type_variable
from explorer.frontend.decorations import is_kernel
from explorer.frontend.functions import read_function
from explorer.frontend.kernels import read_kernel
from explorer.frontend.linking import Globals
from explorer.frontend.syntax import Syntax, dotted, is_docstring, items, make_source, too_deep
from explorer.ir.builder import lift_statements
from explorer.ir.naming import settle_names
from explorer.source import Source


def parse(text: str, constants: Mapping[str, Any] | None = None) -> ir.Module:
    """Parse and type-check source text.

    A free name that `constants` maps to a number or an array becomes a constant. One that it
    maps to a `Module` calls that module's entry.
    """
    return parse_source(make_source(text), constants or {})


def parse_file(path: str | PathLike[str]) -> ir.Module:
    """Parse a `.xp` source file, or StableHLO in a `.mlir` file."""
    path = Path(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limits.SOURCE_CHARACTERS + 1)
    except OSError as error:
        raise DiagnosticError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DiagnosticError(f"{path} is not UTF-8 text", hint="save it as UTF-8") from None
    if path.suffix.lower() == ".mlir":
        from explorer.frontend.stablehlo import from_stablehlo

        return from_stablehlo(text, name=path.name)
    return parse_source(make_source(text, path.name), {})


def parse_source(source: Source, namespace: Mapping[str, Any], kernels: bool = False) -> ir.Module:
    """With `kernels`, each function is a kernel, however it is decorated."""
    start, syntax = time.perf_counter(), Syntax(source)
    try:
        with limits.deep_recursion():
            globals = Globals(namespace)
            module = _read_module(syntax, globals, kernels)
            return checked(
                module, [name for name in module.functions if name not in globals.linked], start
            )
    except RecursionError:
        raise too_deep() from None


# The modules that need no second check, with the seconds that it took to read and check each.
PARSE_SECONDS: WeakKeyDictionary[ir.Module, float] = WeakKeyDictionary()


@limits.deep_recursion()
def checked(
    module: ir.Module, only: list[str] | None = None, start: float | None = None
) -> ir.Module:
    """Freshly read or hand-built IR, typed, named and verified."""
    if module in PARSE_SECONDS:
        return module
    start = start or time.perf_counter()
    module = infer_types(module, only)
    functions = [
        f for name in only or module.functions if isinstance(f := module[name], ir.Function)
    ]
    module = module.updated(*(settle_names(lift_statements(function)) for function in functions))
    verify(module, only)
    PARSE_SECONDS[module] = time.perf_counter() - start
    return module


def _read_module(syntax: Syntax, globals: Globals, kernels: bool) -> ir.Module:
    functions, classes = [], []
    for node in syntax.body:
        if isinstance(node, ast.FunctionDef):
            _claim(syntax, globals, node.name, node)
            globals.functions[node.name] = [arg.arg for arg in node.args.args]
            functions.append(node)
        elif isinstance(node, ast.ClassDef):
            _declare_data(syntax, globals, node)
            classes.append(node)
        elif not is_docstring(node) and not _is_harmless_import(node):
            if isinstance(node, ast.Import | ast.ImportFrom | ast.AsyncFunctionDef):
                syntax.unsupported(node)
            hint = "put it inside a function, such as `def main(x: f32[n]):`"
            syntax.fail(node, "only functions and data types stand at the top level", hint)
    for node in classes:
        globals.own_data[node.name] = _read_data(syntax, globals, node)
    definitions = [
        (read_kernel if kernels or is_kernel(node) else read_function)(syntax, globals, node)
        for node in functions
    ]
    docs = (ast.get_docstring(node) or "" for node in functions)
    definitions = [ir.evolve(d, doc=doc) for d, doc in zip(definitions, docs, strict=True)]
    data = (*globals.linked_data.values(), *globals.own_data.values())
    return ir.Module((*globals.linked.values(), *definitions), data, syntax.source)


def _is_harmless_import(node: ast.stmt) -> bool:
    if isinstance(node, ast.Import):
        return all(
            alias.name.partition(".")[0] in ("numpy", "math", "explorer") for alias in node.names
        )
    return isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] in (
        "explorer",
        "typing",
        "__future__",
    )


def _claim(syntax: Syntax, globals: Globals, name: str, at: ast.AST) -> None:
    if name in globals.functions or name in globals.constructors:
        syntax.fail(at, f"`{name}` is defined twice", "rename one")
    if name in dtypes.ALL or name == "op":
        syntax.fail(at, f"the name `{name}` is reserved", "pick another")


def _type_params(syntax: Syntax, node: ast.ClassDef) -> tuple[str, ...]:
    match node.bases:
        case [ast.Name("Data")]:
            return ()
        case [ast.Subscript(ast.Name("Data"), listed)]:
            names = tuple(map(dotted, items(listed)))
            if all(map(is_type_variable, names)) and len(set(names)) == len(names):
                return names
    hint = f"write `class {node.name}(Data):`, or `Data[T]` for one with a type variable"
    syntax.fail(node, "a class declares a data type", hint)


def _constructors(syntax: Syntax, node: ast.ClassDef) -> list[tuple[ast.stmt, str, list[ast.expr]]]:
    found = []
    hint = "write one line for each, such as `Leaf: ()` or `Node: (i64, Tree)`"
    for line in node.body:
        if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name) and not line.value:
            fields = (
                line.annotation.elts
                if isinstance(line.annotation, ast.Tuple)
                else [line.annotation]
            )
            found.append((line, line.target.id, fields))
        elif not is_docstring(line):
            syntax.fail(line, "a data type holds only constructors", hint)
    if not found:
        syntax.fail(node, "a data type needs a constructor", hint)
    return list(found)


def _declare_data(syntax: Syntax, globals: Globals, node: ast.ClassDef) -> None:
    if node.name in (
        *globals.data,
        *dtypes.ALL,
        "tuple",
        "Ref",
        "Callable",
        "Any",
        "handle",
        "Storage",
    ):
        syntax.fail(node, f"there is a type `{node.name}` already", "pick another name")
    globals.data[node.name] = len(_type_params(syntax, node))
    for line, name, fields in _constructors(syntax, node):
        _claim(syntax, globals, name, line)
        globals.constructors[name] = len(fields)


def _read_data(syntax: Syntax, globals: Globals, node: ast.ClassDef) -> ir.DataDef:
    def no_dimension(name: str, at: ast.AST) -> ir.Var:
        hint = "write a number, or use a type variable and fill it in with the tensor's type"
        syntax.fail(at, f"a data type cannot have the symbolic dimension `{name}`", hint)

    params = _type_params(syntax, node)
    reader = TypeReader(syntax, globals, no_dimension)
    constructors = []
    for line, name, fields in _constructors(syntax, node):
        types = tuple(map(reader.type, fields))
        for part in ir.types.walk_type(ir.TupleType(types)):
            if isinstance(part, ir.TypeVar) and part.name not in params:
                syntax.fail(
                    line,
                    f"`{part}` is not a parameter of `{node.name}`",
                    f"write `class {node.name}(Data[{part}]):`",
                )
        constructors.append((name, types))
    return ir.DataDef(node.name, params, tuple(constructors), spans=syntax.spans(node))
