"""What a check found, as the rail and the static report show it."""

from collections.abc import Sequence
from typing import Any, Protocol

from markupsafe import Markup

from explorer.views.code import Json
from explorer.views.rendering import error_html, render
from explorer.views.steps import StepLike
from explorer.views.values import value_html


class CheckLike(Protocol):
    @property
    def step(self) -> StepLike: ...
    @property
    def problem(self) -> str | None: ...
    @property
    def engine(self) -> str | None: ...
    @property
    def expected(self) -> Any: ...
    @property
    def actual(self) -> Any: ...
    @property
    def expected_printed(self) -> str: ...
    @property
    def printed(self) -> str: ...
    @property
    def error(self) -> Exception | None: ...


def verdicts(checks: Sequence[CheckLike]) -> Json:
    """Each stage's mark for the rail, and one sentence on them all."""
    marks: Json = {}
    for check in checks:
        if check.problem is None:
            said = f"Agrees with the source program on these inputs ({check.engine})"
            marks[check.step.name] = {"ok": True, "verdict": said}
        else:
            said = _headline(check)
            marks[check.step.name] = {"ok": False, "verdict": said, "html": failure_html(check)}
            return {"checks": marks, "verdict": said, "culprit": check.step.name}
    said = f"All {len(checks)} stages agree on these inputs."
    return {"checks": marks, "verdict": said, "culprit": None}


def _headline(check: CheckLike) -> str:
    if check.step.level == "source":
        return "The source program fails on these inputs, so no pass was checked."
    return f"{check.step.name} is the first wrong step: {check.problem}."


def failure_html(check: CheckLike, headline: bool = True) -> Markup:
    """The stage's error, or else the expected value beside the actual one."""
    sides = [
        ("Expected", value_html(check.expected, check.actual), check.expected_printed),
        ("Actual", value_html(check.actual, check.expected), check.printed),
    ]
    return render(
        "failure",
        headline=headline and _headline(check),
        error=check.error and error_html(check.error),
        sides=sides,
        prints_differ=check.printed != check.expected_printed,
    )
