"""What the views need to know of a step. The driver's steps fit, and so does a `PlainStep`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from explorer import ir
from explorer.errors import ExplorerError
from explorer.ir.printer import listing
from explorer.limits import poll
from explorer.passes.remarks import Remark


class StepLike(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def level(self) -> str: ...
    @property
    def doc(self) -> str: ...
    @property
    def seconds(self) -> float | None: ...
    @property
    def listing(self) -> ir.Listing: ...
    @property
    def previous_listing(self) -> ir.Listing | None: ...
    @property
    def remarks(self) -> Sequence[Remark]: ...
    @property
    def error(self) -> BaseException | None: ...
    @property
    def before(self) -> ir.Module | None: ...
    @property
    def after(self) -> ir.Module | None: ...
    @property
    def artifact(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class PlainStep:
    """A step that no trace has: a schedule's primitive, one of LLVM's passes, a pass left out."""

    name: str
    level: str
    doc: str
    before: ir.Module | None = None
    after: ir.Module | None = None
    listings: tuple[ir.Listing | None, ir.Listing] | None = None  # by default, the modules' own
    seconds: float | None = None
    remarks: Sequence[Remark] = ()
    error: BaseException | None = None
    artifact: Any = None
    note: str = ""  # shown above the code
    tag: str = ""  # shown in the rail

    @property
    def listing(self) -> ir.Listing:
        if self.listings:
            return self.listings[1]
        return listing(self.after or self.before or ir.Module())

    @property
    def previous_listing(self) -> ir.Listing | None:
        if self.listings:
            return self.listings[0]
        return None if self.before is None else listing(self.before)


def attempted(step: StepLike) -> StepLike:
    """The step, or a failed one in its place. The back end runs, and fails, only when looked at."""
    try:
        _ = step.previous_listing, step.listing
    except ExplorerError as error:
        poll()
        return PlainStep(step.name, step.level, step.doc, step.before, error=error)
    return step


def schedule_steps(schedule: Any) -> list[PlainStep]:
    """A schedule's primitives, each under a name of its own."""
    runs: dict[str, int] = {}
    steps = []
    for step in schedule.steps:
        runs[step.name] = runs.get(step.name, 0) + 1
        name = step.name if runs[step.name] == 1 else f"{step.name}.{runs[step.name]}"
        steps.append(PlainStep(name, "schedule", step.doc, step.before, step.after))
    return steps


def summary_of(doc: str) -> tuple[str, str]:
    """A docstring's first paragraph on one line, and the rest."""
    summary, _, rest = doc.partition("\n\n")
    return " ".join(summary.split()), rest
