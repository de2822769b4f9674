"""The back end's extra views: LLVM's own passes, control-flow graphs, targets and registers."""

from itertools import pairwise

from explorer import ir
from explorer.backend.bytecode import Program
from explorer.errors import ArgumentError
from explorer.source import Source
from explorer.views import flow
from explorer.views.code import Json
from explorer.views.drawing import Drawing, to_svg
from explorer.views.llvm_blocks import draw_blocks
from explorer.views.rendering import error_html, render
from explorer.views.steps import PlainStep, StepLike

LEVEL = "back end"
TARGETS = (
    ("", "This machine"),
    ("x86-64", "x86-64"),
    ("aarch64", "AArch64"),
    ("riscv64", "RISC-V"),
    ("wasm32", "WebAssembly"),
)


def inner_steps(step: StepLike) -> list[PlainStep]:
    """LLVM's own passes, for the step that runs them."""
    from explorer.backend import llvm

    if step.name != "optimize_llvm":
        return []
    return [
        PlainStep(f"{step.name}/{new.name}", LEVEL, new.doc, listings=(old.listing, new.listing))
        for old, new in pairwise(llvm.llvm_steps(step.artifact))
    ]


def assembly(optimized: StepLike, target: str) -> ir.Listing:
    from explorer.backend import llvm

    return llvm.emit_assembly(optimized.artifact, target or None)


def control_flow(
    step: StepLike, function: str | None, source: Source | None
) -> tuple[str, Drawing]:
    """The basic blocks of one function of bytecode or LLVM IR, and which function that is."""
    names = list(dict.fromkeys(line.function for line in step.listing.lines if line.function))
    if not names:
        raise ArgumentError("this step has no function to draw")
    if function is None or function not in names:
        function = "main" if "main" in names else names[0]
    if step.listing.language == "bytecode":
        return function, flow.draw_control_flow(step.artifact, function)
    before = step.previous_listing
    earlier = before if before and before.language == "llvm" else None
    return function, draw_blocks(step.listing, earlier, function, source)


def registers(program: Program, function: str | None) -> Json:
    """Live ranges and the interference graph, for bytecode whose registers are not yet shared."""
    choices = [each.name for each in program.functions]
    if function not in choices:
        function = "main" if "main" in choices else next(iter(choices), None)
    parts: list[tuple[str, str, str | None]] = []
    for title, draw in (
        ("Live ranges", flow.draw_live_ranges),
        ("Interference", flow.draw_interference),
    ):
        try:
            parts.append((title, to_svg(draw(program, function)), None))
        except ArgumentError as error:  # it is too large
            parts.append((title, "", error_html(error)))
    return {"html": render("registers", parts=parts), "function": function, "choices": choices}
