"""Running one stage of a program, on whichever engine suits it."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from explorer import interpreter, ir
from explorer.driver.back_end import BackEnd
from explorer.driver.default_pipeline import default_pipeline
from explorer.errors import ArgumentError, RunError
from explorer.limits import ALLOCATION_BYTES, poll, stoppable
from explorer.runtime import Executable
from explorer.runtime.exports import Exports
from explorer.runtime.printing import collect_prints
from explorer.runtime.values import arrays_in

# The most scalar steps of kernels that are worth interpreting: a fraction of a second.
INTERPRETED_WORK = 30_000


@ir.memoized
def _plain_native(module: ir.Module) -> Executable:
    return BackEnd(default_pipeline().only()(module)).executable(threads=1)


def engine_for(module: ir.Module, args: Sequence[Any], function: str | None = None) -> Exports:
    """The interpreter or, where loops are too long for it, the required passes alone."""
    if interpreter.estimated_work(module, args, function) <= INTERPRETED_WORK:
        return interpreter.interpret(module)
    return _plain_native(module)


@dataclass(frozen=True)
class Run:
    """What one run did. `arguments` are its own copies, as it left them."""

    engine: str  # "interpreter" or "native"
    arguments: tuple[Any, ...]
    value: Any = None
    printed: str = ""
    error: RunError | None = None
    seconds: float = 0.0
    kernel_launches: int | None = None
    bytes_allocated: int | None = None


def observe(
    engine: Exports, args: Sequence[Any], function: str | None = None, deadline: float | None = None
) -> Run:
    """Run on a copy of `args`, for at most `deadline` seconds.

    A `RunError` is part of the answer.
    """
    if any(array.nbytes > ALLOCATION_BYTES for arg in args for array in arrays_in(arg)):
        raise ArgumentError(f"an input is larger than the limit of {ALLOCATION_BYTES:,} bytes")
    arguments = tuple(copy.deepcopy(arg) for arg in args)
    name = "native" if isinstance(engine, Executable) else "interpreter"
    run, start = Run(name, arguments), time.perf_counter()
    try:
        with collect_prints() as lines, stoppable(deadline):
            run = _call(engine, function, run)
    except RunError as error:
        poll()  # if it was the caller who said stop, that is not this run's failure
        run = replace(run, error=error)
    seconds = run.seconds or time.perf_counter() - start
    return replace(run, seconds=seconds, printed="".join(f"{line}\n" for line in lines))


def _call(engine: Exports, function: str | None, run: Run) -> Run:
    if not isinstance(engine, Executable):
        return replace(run, value=(engine[function] if function else engine)(*run.arguments))
    measured = engine.measure(*run.arguments, function=function)
    return replace(
        run,
        value=measured.value,
        seconds=measured.seconds,
        kernel_launches=measured.kernel_launches,
        bytes_allocated=measured.bytes_allocated,
    )
