"""Awkward arguments for any function: infinities, NaN, -0.0, negative odd numbers and extremes."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from explorer import dtypes, ir
from explorer.driver.inputs import InputMaker, parameters

T = TypeVar("T")

# `choose(label, n)` gives a number below `n`. Zero always leads to the simplest value.
Choose = Callable[[str, int], int]

_ORDINARY = (1, 0, -1, 2, 3, -3, -2, 5, -7)
_FRACTIONS = (0.5, -0.25, 1.5, -2.75)
_SPECIAL = (math.inf, math.nan, -0.0, -math.inf, 0.0)
_ROUNDING = (0.1, 1e30, 1e-30, 16777216.0)
_SIZES = (1, 2, 3, 5, 19)
_DATA_DEPTH = 4
_LARGEST = 2**20  # elements; a larger tensor gets ordinary numbers
_DISTINCT = 48  # elements that are chosen for one tensor; a larger one repeats them


def seeded_choices(seed: int | str) -> Choose:
    """Each label has its own stream, so that dropping one parameter leaves the others alone."""
    streams: dict[str, Random] = {}

    def choose(label: str, count: int) -> int:
        if label not in streams:
            streams[label] = Random(f"{seed} {label}")
        return streams[label].randrange(count)

    return choose


def simplest_choices(attempt: Callable[[Choose], T | None]) -> T | None:
    """What `attempt` gives for the simplest choices that make it give anything, if any do."""
    import hypothesis
    from hypothesis import configuration, strategies

    outcomes: list[T | None] = []

    @strategies.composite
    def tries(draw: strategies.DrawFn) -> int | None:
        found = attempt(lambda _, count: draw(strategies.integers(0, count - 1)))
        outcomes.append(found)
        return None if found is None else len(outcomes) - 1

    phases = (hypothesis.Phase.generate, hypothesis.Phase.shrink)
    settings = hypothesis.settings(database=None, max_examples=300, derandomize=True, phases=phases)
    # Hypothesis keeps caches in the working directory, which here is a student's.
    with TemporaryDirectory() as scratch:
        configuration.set_hypothesis_home_dir(scratch)
        try:
            simplest = hypothesis.find(tries(), lambda at: at is not None, settings=settings)
            return outcomes[simplest or 0]
        except (hypothesis.errors.NoSuchExample, hypothesis.errors.Flaky):
            return None
        finally:
            configuration.set_hypothesis_home_dir(None)


def awkward_inputs(
    module: ir.Module, function: str, choose: Choose, rounding: bool = True
) -> tuple[Any, ...]:
    """Arguments for a function or kernel. With `rounding`, floats that lose digits when added."""
    params, symbols = parameters(module[function])
    sizes = {var: _SIZES[choose(f"size {var.name}", len(_SIZES))] for var in symbols}
    return tuple(
        np.int64(sizes[param])
        if param in sizes
        else _Awkward(module, sizes, partial(choose, param.name), rounding).value(ir.type_of(param))
        for param in params
    )


class _Awkward(InputMaker):
    def __init__(
        self,
        module: ir.Module,
        sizes: dict[ir.Var, int],
        below: Callable[[int], int],
        rounding: bool,
    ) -> None:
        super().__init__(module, 0, sizes)
        self.below = below
        self.rounding = rounding

    def tensor(self, dtype: str, shape: tuple[int, ...]) -> Any:
        if not 0 <= math.prod(shape) <= _LARGEST or min(shape, default=0) < 0:
            return super().tensor(dtype, shape)
        pool = self.pool(dtype, awkward=self.below(3) > 0)
        chosen = [pool[self.below(len(pool))] for _ in range(min(math.prod(shape), _DISTINCT))]
        return np.resize(np.array(chosen, dtypes.NUMPY[dtype]), shape)[()]

    def pool(self, dtype: str, awkward: bool) -> tuple[Any, ...]:
        if dtype == "bool":
            return False, True
        if dtype in dtypes.FLOATS:
            special = (*_SPECIAL, *_SPECIAL, *_ROUNDING * self.rounding)
            return *_ORDINARY[:5], *special * awkward, *_ORDINARY[5:], *_FRACTIONS
        info = np.iinfo(dtypes.NUMPY[dtype])
        extremes = (info.max, info.min, info.max - 1, info.min + 1, info.bits)
        return *(n for n in _ORDINARY if n >= info.min), *extremes * awkward

    def list_length(self, depth: int) -> int:
        return self.below(5) if depth < _DATA_DEPTH else 0

    def constructor(self, options: Mapping[str, Sequence[ir.Type]], depth: int) -> str:
        if depth >= _DATA_DEPTH:
            return super().constructor(options, depth)
        return list(options)[self.below(len(options))]
