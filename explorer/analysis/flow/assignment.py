"""Choosing which registers to merge: coalescing, then linear scan."""

from __future__ import annotations

import heapq
from dataclasses import dataclass
from typing import Any

from explorer.analysis.flow.cfg import control_flow_graph
from explorer.analysis.flow.ranges import LiveRange, live_ranges, overlap
from explorer.runtime.vm.bytecode import BytecodeFunction


@dataclass(frozen=True)
class RegisterAssignment:
    """`registers` has the new register of each old one, and `ranges` the old ones' live ranges."""

    function: BytecodeFunction
    ranges: dict[int, LiveRange]
    registers: dict[int, int]

    @property
    def count(self) -> int:
        return max(self.registers.values(), default=-1) + 1


def assign_registers(code: Any) -> RegisterAssignment:
    """Give registers that are never live at once the same number. Parameters keep theirs."""
    graph = control_flow_graph(code)
    ranges = live_ranges(graph)
    leader, merged = _coalesce(graph.function, ranges)
    numbers = _linear_scan(merged)
    return RegisterAssignment(graph.function, ranges, {old: numbers[leader[old]] for old in ranges})


def _coalesce(
    function: BytecodeFunction, ranges: dict[int, LiveRange]
) -> tuple[dict[int, int], dict[int, LiveRange]]:
    """Merge the two ends of each move that do not interfere, which makes the move needless.

    Gives the lowest register of each register's group, and each group's live range.
    """
    leader = {register: register for register in ranges}
    merged = dict(ranges)

    def find(register: int) -> int:
        while leader[register] != register:
            leader[register] = leader[leader[register]]
            register = leader[register]
        return register

    for move in function.instructions:
        if move.opcode == "move" and move.reads and move.result is not None:
            a, b = sorted((find(move.result), find(move.operands[0])))
            if a != b and not overlap(merged[a], merged[b]):
                merged[a], leader[b] = _union(merged[a], merged.pop(b)), a
    return {register: find(register) for register in ranges}, merged


def _union(a: LiveRange, b: LiveRange) -> LiveRange:
    joined: LiveRange = []
    for stretch in sorted(a + b, key=lambda stretch: stretch.start):
        if joined and joined[-1].stop == stretch.start:
            stretch = range(joined.pop().start, stretch.stop)
        joined.append(stretch)
    return joined


def _linear_scan(ranges: dict[int, LiveRange]) -> dict[int, int]:
    """Take the ranges in the order that they begin, and give each the lowest number that is free.

    A number is held from the start of a range to its end, gaps included. A frame can have any
    size, so nothing is ever spilled. The parameters begin first, and so come out in order.
    """
    numbers: dict[int, int] = {}
    active: list[tuple[int, int]] = []  # when each number in use falls free
    free: list[int] = []
    for register in sorted(ranges, key=lambda register: (ranges[register][0].start, register)):
        while active and active[0][0] <= ranges[register][0].start:
            heapq.heappush(free, heapq.heappop(active)[1])
        numbers[register] = heapq.heappop(free) if free else len(active)
        heapq.heappush(active, (ranges[register][-1].stop, numbers[register]))
    return numbers
