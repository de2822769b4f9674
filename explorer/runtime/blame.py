"""Choosing the line that an error shows. When `hd([])` fails, the mistake is at the call."""

from collections.abc import Iterable

from explorer.source import Span, Spans


def in_prelude(span: Span) -> bool:
    return span.source.name == "prelude"


def users_place(places: Iterable[Spans]) -> Span | None:
    """Given the spans of a failed step and then of its callers, the first that the user wrote."""
    first = None
    for spans in places:
        for span in spans:
            if not in_prelude(span):
                return span
            first = first or span
    return first
