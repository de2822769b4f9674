"""Sets of registers as bit vectors.

A function may have thousands of registers live in each of thousands of blocks. With a bit for
each, such a set takes a few hundred bytes, and a union handles thirty registers at a time.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set


class RegisterSet(Set[int]):
    """An immutable set in which bit `r` of `bits` stands for register `r`."""

    __slots__ = ("bits",)

    def __init__(self, bits: int = 0) -> None:
        self.bits = bits

    @classmethod
    def _from_iterable(cls, registers: Iterable[object]) -> frozenset[object]:  # type: ignore[override]
        """What `|`, `&` and `-` give, since the other set may hold anything."""
        return frozenset(registers)

    def union(self, other: RegisterSet) -> RegisterSet:
        return RegisterSet(self.bits | other.bits)

    def difference(self, other: RegisterSet) -> RegisterSet:
        return RegisterSet(self.bits & ~other.bits)

    def __contains__(self, register: object) -> bool:
        return isinstance(register, int) and register >= 0 and bool(self.bits >> register & 1)

    def __iter__(self) -> Iterator[int]:
        bits = self.bits
        while bits:
            lowest = bits & -bits
            yield lowest.bit_length() - 1
            bits ^= lowest

    def __len__(self) -> int:
        return self.bits.bit_count()

    def __eq__(self, other: object) -> bool:
        return self.bits == other.bits if isinstance(other, RegisterSet) else super().__eq__(other)

    def __hash__(self) -> int:
        return hash(frozenset(self))

    def __repr__(self) -> str:
        return "{" + ", ".join(f"r{register}" for register in self) + "}"
