"""Printed code that remembers where each line came from. Every stage of the compiler has one."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from explorer.source import Spans


class Line(NamedTuple):
    text: str
    spans: Spans = ()
    function: str = ""  # the top-level function that the line is part of


@dataclass(frozen=True, eq=False)
class Listing:
    lines: tuple[Line, ...]
    language: str = "explorer"  # or "bytecode", "llvm", "assembly", "mlir"

    @cached_property
    def text(self) -> str:
        return "".join(line.text + "\n" for line in self.lines)

    def __str__(self) -> str:
        return self.text
