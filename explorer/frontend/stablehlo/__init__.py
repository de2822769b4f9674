"""StableHLO text, as JAX prints it, to a module of the language.

`syntax` parses the text, `importer` walks its functions and regions, and the other files each
hold the rules for one family of operators.
"""

from explorer import ir, limits
from explorer.analysis.typing import infer_types
from explorer.errors import DiagnosticError
from explorer.frontend.stablehlo import elementwise, indexing, reductions, shapes  # noqa: F401
from explorer.frontend.stablehlo.importer import import_functions
from explorer.frontend.stablehlo.site import RULES
from explorer.frontend.stablehlo.syntax import parse_operations
from explorer.ir.naming import settle_names
from explorer.ir.provenance import fill_spans
from explorer.source import Source

__all__ = ["from_stablehlo"]


@limits.deep_recursion()
def from_stablehlo(text: str, name: str = "") -> ir.Module:
    """A type-checked module from StableHLO text. `name` is the file's, for diagnostics."""
    if not isinstance(text, str):
        raise DiagnosticError(
            f"`from_stablehlo` takes MLIR text, not {type(text).__name__}",
            hint="get the text with `jax.jit(f).lower(x).as_text()`",
        )
    if len(text) > limits.SOURCE_CHARACTERS:
        raise DiagnosticError(
            f"the text has {len(text):,} characters; the limit is {limits.SOURCE_CHARACTERS:,}",
            hint="pass large arrays as arguments, so that they are not printed as constants",
        )
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    source = Source(text, name if name.endswith(".mlir") else f"{name or 'input'}.mlir")
    functions = import_functions(source, parse_operations(source, RULES))
    if not functions:
        hint = "write one as `func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { ... }`"
        raise DiagnosticError("the MLIR text has no function", hint=hint)
    module = infer_types(ir.Module(tuple(map(fill_spans, functions)), source=source))
    return module.with_definitions(
        settle_names(d) if isinstance(d, ir.Function) else d for d in module.definitions
    )
