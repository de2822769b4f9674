"""Running every stage of a trace, to name the first pass that is wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from textwrap import indent
from typing import Any

from explorer import ir
from explorer.driver.agreement import Difference, Tolerance
from explorer.driver.engines import Run
from explorer.driver.tracing import Step, Trace
from explorer.errors import ArgumentError, ExplorerError
from explorer.limits import Stopped
from explorer.runtime.values import show

SOURCE_DEADLINE = 60.0  # seconds for the source program
LEAST_DEADLINE = 5.0  # for each later stage, which also gets 100 times what the source took


@dataclass(frozen=True)
class StageCheck:
    """One stage beside the source program. `problem` says in a few words what went wrong."""

    step: Step
    problem: str | None = None
    engine: str | None = None
    expected: Any = None
    actual: Any = None
    expected_printed: str = ""
    printed: str = ""
    error: Exception | None = None

    @property
    def ok(self) -> bool:
        return self.problem is None


@dataclass(frozen=True, repr=False)
class Report:
    """What a check found. It ends at the first failure, since later stages inherit that."""

    stages: tuple[StageCheck, ...] = ()

    @property
    def failure(self) -> StageCheck | None:
        return next((stage for stage in self.stages if not stage.ok), None)

    @property
    def ok(self) -> bool:
        return self.failure is None

    @property
    def first_failure(self) -> Step | None:
        """The first step that changed the result or what is printed, or that failed."""
        return self.failure.step if self.failure else None

    @property
    def counterexample(self) -> ir.Module | None:
        """The program that the wrong pass was given."""
        return self.failure.step.before if self.failure else None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if (failure := self.failure) is None:
            native = sum(stage.engine == "native" for stage in self.stages)
            engines = f"{len(self.stages) - native} interpreted, {native} native"
            return f"All {len(self.stages)} stages agree on these inputs ({engines})."
        if failure.step.before is None:
            return f"The source fails on these inputs, so no pass was checked:\n{failure.error}"
        lines = [f"`{failure.step.name}` is the first wrong step: {failure.problem}."]
        if failure.error is not None:
            lines.append(f"{type(failure.error).__name__}: {failure.error}")
        elif failure.problem is Difference.OUTPUT:
            lines += ["expected:", indent(failure.expected_printed or "(nothing)", "    ").rstrip()]
            lines += ["actual:", indent(failure.printed or "(nothing)", "    ").rstrip()]
        else:
            lines += ["expected:", indent(show(failure.expected, 2_000), "    ")]
            lines += ["actual:", indent(show(failure.actual, 2_000), "    ")]
        return "\n".join(lines)


def _check(
    step: Step,
    args: Sequence[Any],
    reference: Run,
    tolerance: Tolerance,
    deadline: float,
    function: str | None,
) -> StageCheck:
    check = StageCheck(step, expected=reference.value, expected_printed=reference.printed)
    if step.error is not None:
        return replace(check, problem="it fails as it compiles", error=step.error)
    try:
        run = step.observe(*args, function=function, deadline=deadline)
    except Stopped:
        raise
    except ExplorerError as error:
        changed = isinstance(error, ArgumentError)
        return replace(
            check,
            problem="it changes the signature" if changed else "its program cannot be compiled",
            error=error,
        )
    problem = tolerance.difference(reference, run)
    check = replace(check, problem=problem, engine=run.engine, printed=run.printed, error=run.error)
    if problem is Difference.ARGUMENTS:
        return replace(check, expected=reference.arguments, actual=run.arguments)
    return replace(check, actual=run.value)


def check_steps(
    trace: Trace,
    args: Sequence[Any],
    rtol: float | None = None,
    atol: float | None = None,
    deadline: float | None = None,
    function: str | None = None,
) -> Iterator[StageCheck]:
    """Check the steps in order, and stop after the first that is wrong."""
    source, *steps = trace
    tolerance = Tolerance.of(source.module, rtol, atol)
    reference = source.observe(*args, function=function, deadline=deadline or SOURCE_DEADLINE)
    value, printed = reference.value, reference.printed
    problem = Difference.FAILURE if reference.error else None
    last = StageCheck(
        source, problem, reference.engine, value, value, printed, printed, reference.error
    )
    yield last
    seconds = deadline or LEAST_DEADLINE + 100 * reference.seconds

    @cache
    def check(step: Step) -> StageCheck:
        return _check(step, args, reference, tolerance, seconds, function)

    for step in steps:
        if not last.ok:
            return
        if step.level == "back end":
            # One run of the executable goes through all these steps. Only if it is wrong are they
            # run apart.
            whole = check(steps[-1])
            last = replace(whole, step=step) if whole.ok else check(step)
        elif step.changed or step.error is not None:
            last = check(step)
        else:
            last = replace(last, step=step)
        yield last
