"""Assignments that can be taken back."""

from typing import Any


class Trail:
    """A log of assignments to attributes, so that they can be taken back."""

    def __init__(self) -> None:
        self._log: list[tuple[Any, str, Any]] = []

    def set(self, owner: Any, name: str, value: Any) -> None:
        self._log.append((owner, name, getattr(owner, name)))
        setattr(owner, name, value)

    def mark(self) -> int:
        return len(self._log)

    def changed_since(self, mark: int) -> list[Any]:
        return list(dict.fromkeys(owner for owner, _, _ in self._log[mark:]))

    def undo(self, mark: int) -> None:
        while len(self._log) > mark:
            setattr(*self._log.pop())
