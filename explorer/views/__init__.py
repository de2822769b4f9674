"""What the compiler looks like: diffs, graphs and tables, as data and as HTML.

Nothing here imports Jupyter. The notebook, the exported page and the terminal all draw on it.
The names below are public, for lessons: each shows richly as a cell's last value.
"""

from explorer.views.memory import memory_chart
from explorer.views.syntax import syntax_tree, tokens
from explorer.views.values import show_value

__all__ = ["memory_chart", "show_value", "syntax_tree", "tokens"]
