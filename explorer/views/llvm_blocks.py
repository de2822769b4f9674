"""The control-flow graph of a function in LLVM IR, read off its listing."""

import re
from dataclasses import dataclass, field

from explorer import ir
from explorer.source import Source, join_spans
from explorer.views.drawing import MARK_STYLES, SIGNS, Drawing, label, new_drawing, shorten
from explorer.views.links import link_keys

MOST_BLOCKS = 250
_DETAILED_BLOCKS = 40  # in a larger graph, a block shows only its size
_LINES_IN_A_BLOCK = 7
_WIDTH = 46

_NAME = r'"[^"]*"|[-\w.$]+'
_LABEL = re.compile(rf"({_NAME}):")
_TARGET = re.compile(rf"label %({_NAME})")


@dataclass
class _Block:
    lines: list[ir.Line] = field(default_factory=list)

    @property
    def code(self) -> list[str]:
        return [line.text.strip() for line in self.lines]

    @property
    def successors(self) -> list[str]:
        return [name for text in self.code for name in _TARGET.findall(text)]


def _blocks(listing: ir.Listing, function: str) -> dict[tuple[int, str], _Block]:
    """By the number of their `define`, since a kernel's parallel loop is a function of its own."""
    blocks: dict[tuple[int, str], _Block] = {}
    count, name = 0, None
    for line in (each for each in listing.lines if each.function == function):
        if line.text.startswith("define"):
            count, name = count + 1, "entry"
        elif line.text.startswith("}"):
            name = None
        elif name is not None and (found := _LABEL.match(line.text)):
            name = found[1]
        elif name is not None and line.text.strip() not in ("", "{"):
            blocks.setdefault((count, name), _Block()).lines.append(line)
    return blocks


def draw_blocks(
    listing: ir.Listing, earlier: ir.Listing | None, function: str, source: Source | None
) -> Drawing:
    """Blocks that differ from those of `earlier` are marked. An edge that goes back up is dashed."""
    blocks = _blocks(listing, function)
    old = _blocks(earlier, function) if earlier else blocks
    shown = list({**blocks, **old})[:MOST_BLOCKS]
    order = {key: position for position, key in enumerate(shown)}
    drawing = new_drawing(ranksep="0.3", nslimit="4", mclimit="0.5")
    for key in shown:
        block = blocks.get(key) or old[key]
        if key not in blocks or key not in old:
            mark = "added" if key in blocks else "removed"
        else:
            mark = "same" if block.code == old[key].code else "changed"
        code = [shorten(text, _WIDTH) for text in block.code]
        if mark == "removed" or len(shown) > _DETAILED_BLOCKS:
            code = [f"{len(code)} instruction{'s' * (len(code) > 1)}"]
        elif len(code) > _LINES_IN_A_BLOCK:
            code[_LINES_IN_A_BLOCK - 3 : -2] = [f"… {len(code) - _LINES_IN_A_BLOCK + 1} more"]
        links = link_keys(join_spans(*(line.spans for line in block.lines)), source)
        title = SIGNS[mark] + shorten(key[1].strip('"'), _WIDTH) + ":"
        text = label(title, *(f"  {each}" for each in code), left=True)
        drawing.node(f"n{order[key]}", text, **MARK_STYLES[mark], **{"class": f"{mark} {links}"})
        targets = [(key[0], name) for name in block.successors]
        answers = (" true", " false") if len(targets) == 2 and mark != "removed" else ()
        for position, target in enumerate(targets):
            if target in order:
                look = {"style": "dashed"} if order[target] <= order[key] else {}
                look |= {"class": "removed", "style": "dotted"} if mark == "removed" else {}
                text = answers[position] if answers else ""
                drawing.edge(f"n{order[key]}", f"n{order[target]}", text, **look)
    if (rest := len({**blocks, **old}) - len(shown)) > 0:
        drawing.node("rest", label(f"… {rest:,} more blocks"), shape="box3d")
    return drawing
