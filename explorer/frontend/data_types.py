"""Reading a data type.

    class Tree(Data[T]):
        Leaf: ()
        Node: (Tree[T], T, Tree[T])

Types may mention each other in any order, so all are declared before any is read.
"""

import ast

from explorer import dtypes, ir
from explorer.frontend.annotations import BUILTIN_TYPES, TypeReader, is_type_variable
from explorer.frontend.linking import Globals
from explorer.frontend.syntax import Syntax, dotted, is_docstring, items
from explorer.ir.types import walk_type


def declare_data(syntax: Syntax, globals: Globals, node: ast.ClassDef) -> None:
    if node.name in (*globals.data, *dtypes.ALL, *BUILTIN_TYPES):
        syntax.fail(node, f"there is a type `{node.name}` already", "pick another name")
    globals.data[node.name] = len(_type_params(syntax, node))
    for line, name, fields in _constructors(syntax, node):
        globals.claim(name, syntax.spans(line))
        globals.constructors[name] = len(fields)


def read_data(syntax: Syntax, globals: Globals, node: ast.ClassDef) -> ir.DataDef:
    def no_dimension(name: str, at: ast.AST) -> ir.Var:
        hint = "write a number, or use a type variable and fill it in with the tensor's type"
        syntax.fail(at, f"a data type cannot have the symbolic dimension `{name}`", hint)

    params = _type_params(syntax, node)
    reader = TypeReader(syntax, globals, no_dimension)
    constructors = []
    for line, name, fields in _constructors(syntax, node):
        types = tuple(map(reader.type, fields))
        for part in walk_type(ir.TupleType(types)):
            if isinstance(part, ir.TypeVar) and part.name not in params:
                hint = f"write `class {node.name}(Data[{part}]):`"
                syntax.fail(line, f"`{part}` is not a parameter of `{node.name}`", hint)
        constructors.append((name, types))
    return ir.DataDef(node.name, params, tuple(constructors), spans=syntax.spans(node))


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
    """Each constructor's line, its name and its fields."""
    found: list[tuple[ast.stmt, str, list[ast.expr]]] = []
    hint = "write one line for each, such as `Leaf: ()` or `Node: (i64, Tree)`"
    for line in node.body:
        match line:
            case ast.AnnAssign(ast.Name(name), ast.Tuple(fields), None):
                found.append((line, name, fields))
            case ast.AnnAssign(ast.Name(name), field, None):
                found.append((line, name, [field]))
            case _ if not is_docstring(line):
                syntax.fail(line, "a data type holds only constructors", hint)
    if not found:
        syntax.fail(node, "a data type needs a constructor", hint)
    return found
