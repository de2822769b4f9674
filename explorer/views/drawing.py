"""What all drawn graphs share: their look, the escaping of labels, and DOT to SVG."""

import re
import threading
from functools import lru_cache
from html import escape
from typing import Any

import graphviz

# A mark is told by its sign and its outline, as well as by its colour.
SIGNS = {"added": "+ ", "changed": "~ ", "removed": "− ", "same": ""}
MARK_STYLES: dict[str, dict[str, str]] = {
    "same": {},
    "added": {"fillcolor": "#dff5e3", "color": "#1a7f37", "penwidth": "2"},
    "changed": {"fillcolor": "#fff3cd", "color": "#9a6700", "peripheries": "2"},
    "removed": {"fillcolor": "#ffebe9", "color": "#cf222e", "style": "rounded,filled,dashed"},
}

_graphviz_lock = threading.Lock()  # the C library keeps global state


class Drawing(graphviz.Digraph):
    """A `graphviz.Digraph` that draws itself with no `dot` program installed."""

    def _repr_mimebundle_(self, *args: Any, **options: Any) -> dict[str, str]:
        return {"image/svg+xml": to_svg(self), "text/plain": self.source}

    def _repr_image_svg_xml(self) -> str:
        return to_svg(self)


def new_drawing(**attributes: str) -> Drawing:
    # Browsers' monospace fonts are as wide as Courier, so labels fit the boxes made for them.
    font = {"fontname": "Courier", "fontsize": "12"}
    return Drawing(
        graph_attr={
            **font,
            "bgcolor": "white",
            "ranksep": "0.22",
            "nodesep": "0.25",
            "pad": "0.1",
            "labeljust": "l",
            **attributes,
        },
        node_attr={
            **font,
            "shape": "box",
            "style": "rounded,filled",
            "fillcolor": "white",
            "color": "#6e7781",
            "height": "0.3",
            "width": "0.4",
            "margin": "0.14,0.05",
        },
        edge_attr={**font, "fontsize": "10", "color": "#6e7781", "arrowsize": "0.6"},
    )


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def label(*lines: str, left: bool = False) -> str:
    """A DOT label that shows exactly these lines, whatever characters they hold."""
    printable = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
    escaped = [escape(line, quote=False).replace("\\", "\\\\") for line in printable]
    return graphviz.nohtml(
        "".join(line + "\\l" for line in escaped) if left else "\\n".join(escaped)
    )


def to_svg(graph: graphviz.Digraph | graphviz.Graph) -> str:
    """An `<svg>` element, fit to stand in a page or to be saved as a file."""
    return _draw(graph.source, graph.engine)


@lru_cache(maxsize=128)
def _draw(dot: str, engine: str) -> str:
    import pygraphviz

    with _graphviz_lock:
        svg = pygraphviz.AGraph(string=dot).draw(format="svg", prog=engine).decode()
    # Titles would show internal names as tooltips, and ids would clash between drawings.
    svg = re.sub(r"<title>.*?</title>\n?|<!--.*?-->\n?", "", svg[svg.index("<svg") :], flags=re.S)
    return re.sub(r'<g id="[^"]*"', "<g", svg)
