"""Following source spans through LLVM.

LLVM keeps a line number on each instruction, through every pass and into assembly. A fused
instruction has several spans, so the "line" given to LLVM is a position in a table of spans.
This debug information is added only for listings, and taken out again before they are shown.
"""

import re

from explorer import ir
from explorer.backend.llvm.unit import Unit
from explorer.source import Spans

_PREAMBLE = """
!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!3}
!1 = distinct !DICompileUnit(language: DW_LANG_Python, file: !2, emissionKind: LineTablesOnly)
!2 = !DIFile(filename: "spans", directory: "")
!3 = !{i32 2, !"Debug Info Version", i32 3}
!4 = !DISubroutineType(types: !{})
"""
_LOCATION = re.compile(
    r"^!(\d+) = (?:distinct )?!DI(?:Location|Subprogram)\(.*?\bline: (\d+)", re.M
)
_ATTACHMENT = re.compile(r",? !dbg !(\d+)")
_IR_NOISE = re.compile(
    r"; ModuleID|source_filename|; Function Attrs|!(?!\d+ = !\{!\"branch_weights)"
)
_ASSEMBLY_NOISE = re.compile(
    r"\.(file|cfi_\w+|ident|size|type|p2align|attribute|addrsig|build_version|subsections_via)"
    r"|\.?L(tmp|func_begin|func_end|sec_end)\d+:"
)


class Linked:
    """A unit's text with debug information, and the table that turns that back into spans."""

    def __init__(self, unit: Unit) -> None:
        self.name = unit.name
        numbers: dict[Spans, int] = {(): 0}
        metadata: dict[str, int] = {}

        def node(text: str) -> int:
            return metadata.setdefault(text, len(metadata) + 5)

        lines: list[str] = []
        scope = 0
        for text, spans, _ in unit.lines:
            line = numbers.setdefault(spans, len(numbers))
            if text.startswith("define"):
                scope = node(
                    f'distinct !DISubprogram(name: "f{len(lines)}", file: !2, line: {line}, '
                    f"scopeLine: {line}, type: !4, spFlags: DISPFlagDefinition, unit: !1)"
                )
                text = f"{text[:-1]}!dbg !{scope} {{"
            elif text.startswith("  "):
                text += f", !dbg !{node(f'!DILocation(line: {line}, scope: !{scope})')}"
            lines.append(text)
        nodes = [f"!{number} = {text}" for text, number in metadata.items()]
        self.text = "\n".join([*lines, _PREAMBLE, *nodes])
        self.spans = list(numbers)

    def ir_lines(self, text: str) -> list[ir.Line]:
        """The lines of LLVM's printout of this unit, without the debug information."""
        places = {node: self.spans[int(line)] for node, line in _LOCATION.findall(text)}
        lines: list[ir.Line] = []
        for line in text.splitlines():
            if _IR_NOISE.match(line) or not (line or (lines and lines[-1].text)):
                continue
            spans: Spans = ()
            if found := _ATTACHMENT.search(line):
                line, spans = _ATTACHMENT.sub("", line), places.get(found[1], ())
            lines.append(ir.Line(re.sub(r":\s+; preds", ":  ; preds", line), spans, self.name))
        # What LLVM made from nothing, such as a phi, serves the instruction that follows it.
        for at in range(len(lines) - 2, -1, -1):
            if not lines[at].spans and lines[at].text.startswith("  "):
                lines[at] = lines[at]._replace(spans=lines[at + 1].spans)
        return lines

    def assembly_lines(self, text: str) -> list[ir.Line]:
        lines: list[ir.Line] = []
        spans: Spans = ()
        in_debug_section = False
        for line in text.splitlines():
            words = line.split()
            if not words:
                continue
            if words[0] in (".section", ".text", ".data"):
                in_debug_section = bool(re.search(r"debug|DWARF|\.note|custom_section", line))
            if words[0] == ".loc":
                spans = self.spans[int(words[2])] or spans  # line 0 is code that LLVM added
            elif not in_debug_section and not _ASSEMBLY_NOISE.match(words[0]):
                is_instruction = line[0].isspace() and not words[0].startswith(".")
                lines.append(ir.Line(line.expandtabs(), spans if is_instruction else (), self.name))
        return [*lines, ir.Line("", (), self.name)]
