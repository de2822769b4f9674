"""Remakes docs/passes.md and docs/operators.md from the passes' and operators' own texts."""

from pathlib import Path

import explorer as ex
from explorer import ops
from explorer.driver.back_end import STEPS
from explorer.ir.printer.expressions import INFIX, PREFIX

MADE = "<!-- Made by scripts/reference.py. Edit the source that it reads, then run it. -->"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |" for line in lines
    )


def listed(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names) if len(names) < 6 else "the passes after it"


def passes_page() -> str:
    pipeline = ex.default_pipeline()
    required = dict(pipeline.required)
    steps = [
        [
            str(step.level),
            f"`{name}`",
            step.summary,
            required.get(name, ""),
            listed(step.option_names),
        ]
        for name, step in pipeline.entries
    ]
    fixed = [[f"`{name}`", step.doc.partition("\n")[0]] for name, step in STEPS.items()]
    orders = [[f"`{order.first}`", listed(order.then), order.reason] for order in pipeline.orders]
    return f"""# Passes

{MADE}

Any of the optional passes can be switched off. A run that succeeded gives the same result without
them, within rounding. `help(ex.passes.cse)` and the explorer show a pass's full explanation, with
an example.

{table(["Level", "Pass", "What it does", "Required, because", "Options"], steps)}

## The back end

These steps follow every pipeline, and are no part of it.

{table(["Step", "What it does"], fixed)}

## Order

A pipeline that breaks one of these rules is refused with its reason.

{table(["This pass", "runs before", "because"], orders)}
"""


def operators_page() -> str:
    symbols = {name: symbol.strip() for name, (symbol, _) in (INFIX | PREFIX).items()}
    titles = {
        ops.Kind.ELEMENTWISE: "Elementwise",
        ops.Kind.INJECTIVE: "Shape and creation",
        ops.Kind.REDUCTION: "Reductions",
        ops.Kind.CONTRACTION: "Contractions",
        ops.Kind.OPAQUE: "Calls, effects, memory and intrinsics",
    }
    page = f"# Operators\n\n{MADE}\n"
    for kind, title in titles.items():
        rows = [
            [
                f"`{op.usage}`" + (f", `{symbols[op.name]}`" if op.name in symbols else ""),
                op.doc,
                ", ".join(["graphs"] * op.in_graphs + ["kernels"] * op.in_kernels),
            ]
            for op in sorted(ops.operators(), key=lambda op: op.name)
            if op.kind is kind
        ]
        page += f"\n## {title}\n\n{table(['Operator', 'Meaning', 'In'], rows)}\n"
    return page


if __name__ == "__main__":
    docs = Path(__file__).parent.parent / "docs"
    (docs / "passes.md").write_text(passes_page(), encoding="utf-8")
    (docs / "operators.md").write_text(operators_page(), encoding="utf-8")
