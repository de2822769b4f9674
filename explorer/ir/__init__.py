"""The intermediate representation: its nodes and types, and the tools to walk and build them."""

from explorer.ir import dims as dims
from explorer.ir.arithmetic import from_dim as from_dim
from explorer.ir.arithmetic import to_dim as to_dim
from explorer.ir.builder import (
    BlockBuilder,
    buffer_type,
    call,
    const,
    field,
    function,
    load,
    make_tuple,
    size_var,
    tensor_type,
)
from explorer.ir.builder import as_expr as as_expr
from explorer.ir.builder import to_normal_form as to_normal_form
from explorer.ir.dims import Dim
from explorer.ir.dims import Shape as Shape
from explorer.ir.equality import assert_structural_equal, structural_equal
from explorer.ir.graph import (
    Binding,
    Block,
    Clause,
    ConstructorPattern,
    Dataflow,
    DataflowVar,
    Field,
    Function,
    If,
    LiteralPattern,
    Match,
    Pattern,
    Tuple,
    TuplePattern,
    VarPattern,
    WildcardPattern,
    is_atom,
)
from explorer.ir.kernel_builder import KernelBuilder
from explorer.ir.listing import Line as Line
from explorer.ir.listing import Listing as Listing
from explorer.ir.loops import (
    Assert,
    Assign,
    Branch,
    Break,
    Continue,
    Evaluate,
    For,
    Kernel,
    Let,
    Load,
    Return,
    Select,
    Stmt,
    Store,
    While,
)
from explorer.ir.loops import Body as Body
from explorer.ir.loops import Prototype as Prototype
from explorer.ir.module import DataDef, Definition, Module, with_attr
from explorer.ir.module import is_exported as is_exported
from explorer.ir.naming import NameSupply as NameSupply
from explorer.ir.nodes import (
    Attrs,
    Call,
    Constant,
    Constructor,
    Expr,
    GlobalVar,
    Node,
    Op,
    Var,
    evolve,
    op_name,
)
from explorer.ir.nodes import Literal as Literal
from explorer.ir.nodes import memoized as memoized
from explorer.ir.nodes import type_of as type_of
from explorer.ir.provenance import inherit_spans as inherit_spans
from explorer.ir.substitution import Substitution as Substitution
from explorer.ir.substitution import clone, substitute
from explorer.ir.traversal import (
    all_bindings,
    bound_vars,
    children,
    free_vars,
    map_blocks,
    map_children,
    post_order,
    statements,
    transform,
    use_counts,
)
from explorer.ir.traversal import map_sequence as map_sequence
from explorer.ir.traversal import reachable as reachable
from explorer.ir.traversal import referenced_globals as referenced_globals
from explorer.ir.traversal import signature_dims as signature_dims
from explorer.ir.types import (
    ANY,
    BOOL,
    HANDLE,
    I64,
    UNIT,
    BufferType,
    DataType,
    FuncType,
    RefType,
    TensorType,
    TupleType,
    Type,
    TypeVar,
    VectorType,
    dtype_of,
    is_scalar,
)
from explorer.ir.types import STORAGE as STORAGE
from explorer.ir.types import OpaqueType as OpaqueType

# What users may rely on. The names imported with `as` above are for the compiler itself.
__all__ = [
    "ANY",
    "BOOL",
    "HANDLE",
    "I64",
    "UNIT",
    "Assert",
    "Assign",
    "Attrs",
    "Binding",
    "Block",
    "BlockBuilder",
    "Branch",
    "Break",
    "BufferType",
    "Call",
    "Clause",
    "Constant",
    "Constructor",
    "ConstructorPattern",
    "Continue",
    "DataDef",
    "DataType",
    "Dataflow",
    "DataflowVar",
    "Definition",
    "Dim",
    "Evaluate",
    "Expr",
    "Field",
    "For",
    "FuncType",
    "Function",
    "GlobalVar",
    "If",
    "Kernel",
    "KernelBuilder",
    "Let",
    "LiteralPattern",
    "Load",
    "Match",
    "Module",
    "Node",
    "Op",
    "Pattern",
    "RefType",
    "Return",
    "Select",
    "Stmt",
    "Store",
    "TensorType",
    "Tuple",
    "TuplePattern",
    "TupleType",
    "Type",
    "TypeVar",
    "Var",
    "VarPattern",
    "VectorType",
    "While",
    "WildcardPattern",
    "all_bindings",
    "assert_structural_equal",
    "bound_vars",
    "buffer_type",
    "call",
    "children",
    "clone",
    "const",
    "dtype_of",
    "evolve",
    "field",
    "free_vars",
    "function",
    "is_atom",
    "is_scalar",
    "load",
    "make_tuple",
    "map_blocks",
    "map_children",
    "op_name",
    "post_order",
    "size_var",
    "statements",
    "structural_equal",
    "substitute",
    "tensor_type",
    "transform",
    "use_counts",
    "with_attr",
]
