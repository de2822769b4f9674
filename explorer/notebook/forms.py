"""The HTML form of each thing that a cell can end with. `display.py` registers them."""

from typing import Any

from explorer import ir
from explorer.driver.checking import Report
from explorer.driver.tracing import Step, Trace
from explorer.ir import printer
from explorer.passes.base import Pass
from explorer.passes.pipeline import Pipeline
from explorer.schedule import Schedule
from explorer.views import static_forms
from explorer.views.rendering import docstring_html, error_html, render, standalone
from explorer.views.steps import schedule_steps
from explorer.views.verdicts import failure_html


def listing(value: ir.Listing) -> str:
    return static_forms.listing_html(value)


def node(value: ir.Node) -> str:
    return listing(printer.listing(value))


def error(value: Exception) -> str:
    return standalone(error_html(value))


def one_pass(value: Pass) -> str:
    return standalone(render("pass", name=value.name, doc=docstring_html(value.doc)))


def pipeline(value: Pipeline) -> str:
    return standalone(render("pipeline", pipeline=value))


def step(value: Step) -> str:
    return static_forms.step_html(value)


def trace(value: Trace) -> str:
    return standalone(static_forms.steps_html(value.steps))


def schedule(value: Schedule) -> str:
    if not value.steps:
        return node(value.kernel)
    return standalone(static_forms.steps_html(schedule_steps(value)))


def report(value: Report) -> str:
    failure: Any = value.failure
    program = value.counterexample if type(value) is not Report else None  # from `check_pass`
    return standalone(
        render(
            "report",
            ok=value.ok,
            headline=repr(value).partition("\n")[0],
            failure=failure and failure_html(failure, headline=False),
            program=program and static_forms.code_html(printer.listing(program)),
            stages=value.stages,
        )
    )
