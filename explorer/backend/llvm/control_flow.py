"""The control-flow graphs of the functions in an LLVM listing, as plain data."""

import re
from typing import NamedTuple

from explorer import ir


class BasicBlock(NamedTuple):
    name: str
    lines: tuple[ir.Line, ...]
    successors: tuple[str, ...]  # of a conditional branch: if true, and then if false


def control_flow(listing: ir.Listing, function: str | None = None) -> dict[str, list[BasicBlock]]:
    """The blocks of each LLVM function, by its symbol. `function` keeps those of one kernel."""
    found: dict[str, dict[str, list[ir.Line]]] = {}
    blocks: dict[str, list[ir.Line]] = {}
    lines: list[ir.Line] = []
    for line in listing.lines:
        if function is not None and line.function != function:
            continue
        if header := re.match(r"define .*?@([\w.]+)\(", line.text):
            blocks = found[header[1]] = {}
        elif label := re.match(r"([\w.]+):", line.text):
            lines = blocks[label[1]] = []
        elif line.text.startswith("  "):
            lines.append(line)
    return {
        symbol: [BasicBlock(name, tuple(body), _successors(body)) for name, body in blocks.items()]
        for symbol, blocks in found.items()
    }


def _successors(lines: list[ir.Line]) -> tuple[str, ...]:
    return tuple(name for line in lines for name in re.findall(r"\blabel %([\w.]+)", line.text))
