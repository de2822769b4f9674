"""The compiler in Jupyter: rich display, the `%%explore` magic and the explorer widget.

Widgets are slow to import, so they are loaded when the first one is made.
"""

from importlib import import_module
from typing import Any

_HOMES = {"explore": "explorer", "compare": "comparison"}

__all__ = [*_HOMES, "load_ipython_extension"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def load_ipython_extension(shell: Any) -> None:
    from explorer.notebook.display import register
    from explorer.notebook.magic import ExploreMagic

    register(shell)
    shell.register_magics(ExploreMagic)
