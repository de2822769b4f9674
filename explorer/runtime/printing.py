"""Where a program's `print` goes: to standard output, unless this thread is collecting it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

KEPT_LINES = 10_000  # so that an endless loop of prints does not fill the memory

_lines: ContextVar[list[str] | None] = ContextVar("printed", default=None)


@contextmanager
def collect_prints() -> Iterator[list[str]]:
    lines: list[str] = []
    token = _lines.set(lines)
    try:
        yield lines
    finally:
        _lines.reset(token)


def print_line(line: str) -> None:
    if (lines := _lines.get()) is None:
        print(line)
    elif len(lines) < KEPT_LINES:
        lines.append(line)
