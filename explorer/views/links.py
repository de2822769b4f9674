"""Source links.

A span becomes a short key, and all that carries the same key lights up together.
"""

from explorer.source import Source, Spans

_MOST_SPANS = 64  # a fused kernel's header has the spans of all its parts


def link_keys(spans: Spans, source: Source | None) -> str:
    """The spans that lie in the user's `source`, each as `at-line-column-line-column`."""
    return " ".join(
        f"at-{span.line}-{span.column}-{span.end_line}-{span.end_column}"
        for span in spans[:_MOST_SPANS]
        if span.source is source
    )
