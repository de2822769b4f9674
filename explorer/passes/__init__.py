"""The built-in passes, by name. Each can be called alone: `ex.passes.dce(mod)`."""

from importlib import import_module
from pathlib import Path

from explorer.passes.base import Pass
from explorer.passes.remarks import Remark, remark

# A pass lives in the file of its name, which is loaded when the pass is first used.
_HOMES = {
    path.stem: f"{__name__}.{path.parent.name}.{path.stem}"
    for path in sorted(Path(__file__).parent.glob("*/[!_]*.py"))
}


def __getattr__(name: str) -> Pass:
    found = getattr(import_module(_HOMES[name]), name, None) if name in _HOMES else None
    if not isinstance(found, Pass):
        raise AttributeError(f"there is no built-in pass `{name}`")
    return found


def __dir__() -> list[str]:
    return [*__all__, *(name for name in _HOMES if hasattr(import_module(__name__), name))]


__all__ = ["Pass", "Remark", "remark"]
