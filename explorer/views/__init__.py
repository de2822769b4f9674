"""What the compiler looks like: diffs, graphs and tables, as data and as HTML.

Nothing here imports Jupyter. The notebook, the exported page and the terminal all draw on it.
"""
