"""Two traces as one list of steps, where each diff goes from the first's stage to the second's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from explorer import ir
from explorer.source import Source
from explorer.views import back_end
from explorer.views.alignment import align
from explorer.views.code import Json
from explorer.views.drawing import to_svg
from explorer.views.graph import graph
from explorer.views.pages import Pages
from explorer.views.steps import StepLike


@dataclass(frozen=True, eq=False)
class _Pair:
    """Both traces' latest stages at one step. A trace that lacks the step stays where it was."""

    name: str
    ran: StepLike
    first: StepLike
    second: StepLike
    tag: str

    seconds = None
    artifact = None
    remarks = ()

    @property
    def level(self) -> str:
        return self.ran.level

    @property
    def doc(self) -> str:
        return self.ran.doc

    @property
    def error(self) -> BaseException | None:
        return self.ran.error

    @property
    def before(self) -> ir.Module | None:
        return self.first.after

    @property
    def after(self) -> ir.Module | None:
        return self.second.after

    @property
    def previous_listing(self) -> ir.Listing:
        return self.first.listing

    @property
    def listing(self) -> ir.Listing:
        return self.second.listing


def _pairs(a: Sequence[StepLike], b: Sequence[StepLike], names: Sequence[str]) -> Iterator[_Pair]:
    first, second = a[0], b[0]
    seen = set()
    # A step that ends a trace comes before those that only the other trace goes on to.
    both = ((x, y) for y, x in _side_by_side(b, a)) if b[-1].error else _side_by_side(a, b)
    for left, right in both:
        first, second = left or first, right or second
        ran = first if right is None or first.error else second
        side = names[1] if left is None else names[0] if right is None else ""
        name = f"{ran.name} ({side})" if ran.name in seen else ran.name
        seen.add(name)
        yield _Pair(name, ran, first, second, side and f"only {side}")
        if ran.error:
            return


def _side_by_side(
    a: Sequence[StepLike], b: Sequence[StepLike]
) -> Iterator[tuple[StepLike | None, StepLike | None]]:
    """Steps of the same name go together. Of the rest, those of `a` come first."""
    for i, j in align([step.name for step in a], [step.name for step in b]):
        left, right = None if i is None else a[i], None if j is None else b[j]
        if left and right and left.name != right.name:
            yield from ((left, None), (None, right))
        else:
            yield left, right


class ComparedPages(Pages):
    def __init__(
        self,
        a: Sequence[StepLike],
        b: Sequence[StepLike],
        source: Source | None,
        names: tuple[str, str],
    ) -> None:
        self.pairs = {pair.name: pair for pair in _pairs(a, b, names)}
        self.names = names
        super().__init__(list(self.pairs.values()), source)

    def row(self, step: StepLike) -> Json:
        return super().row(step) | {"hasInner": False}

    def page(self, step: str, function: str | None = None, target: str | None = None) -> Json:
        page = super().page(step, function)
        note = "" if page["code"]["isDiff"] or page["error"] else "The two are the same here."
        return page | {"note": note, "sides": self.names, "targets": [], "doc": ""}

    def tabs(self, step: StepLike) -> list[str]:
        pair = self.pairs[step.name]
        return (
            ["diff", "graph"]
            if pair.before and pair.after and pair.level != back_end.LEVEL
            else ["diff"]
        )

    def graph(self, step: str, function: str | None = None, start: int | None = None) -> Json:
        modules = [each for each in (self.pairs[step].before, self.pairs[step].after) if each]
        if not any(function in module.functions for module in modules):
            function = modules[0].entry
        figures = [
            {"title": name, "svg": to_svg(graph(module, None, function, start))}
            for name, module in zip(self.names, modules, strict=True)
            if function in module.functions
        ]
        return {"function": function, "figures": figures}
