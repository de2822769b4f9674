"""Differential testing: random programs through random subsets of the passes.

    python -m tests.differential.campaign --seeds 0:20000 --jobs 2

A seed fixes the program, its inputs and the pipeline, so a campaign can be resumed from any seed,
and `--seeds 123:124` repeats one case. Each failure is shrunk and printed.
"""

import argparse
import os
import re
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

import explorer as ex
from explorer.driver.agreement import Tolerance
from explorer.driver.engines import Run, engine_for, observe
from explorer.driver.generator import (
    awkward_inputs,
    pattern_programs,
    random_program,
    seeded_choices,
    shrink,
)
from explorer.limits import Stopped
from explorer.runtime.values import equal, show
from tests.differential.networks import network_inputs, random_network
from tests.differential.twin import PACKED, run_twin

SIZES = (2, 4, 6, 10)
INPUTS = 3
QUICK_INPUTS = 8  # where only the ends are checked, as a run is then cheap beside compiling
NOISY_TWINS = 24
DEADLINE = 60
SAVED_EVERY = 8  # of the programs whose ends only are checked
NETWORK = "def main(x0:"  # no other program has a parameter of that name
ROUNDS = re.compile(r"\b(tanh|sigmoid|exp|softmax|layer_norm|mean|gradient)\(")
TOO_SLOW_FOR_TWIN = re.compile(r"@kernel|gradient\(")  # in a network

ex.register_function("campaign.negative", PACKED["campaign.negative"])


@dataclass
class Failure(Exception):
    stage: str
    problem: str
    details: str = ""

    @property
    def kind(self):
        """What two failures share if they are likely to be one fault."""
        return self.stage.partition(".")[0], re.sub(r"`.*?`|\S*\d\S*|\[.*?\]", "", self.problem)[
            :40
        ]

    def __str__(self):
        return f"{self.stage}: {self.problem}\n{self.details}"


@contextmanager
def stage(name):
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        first_line = str(getattr(error, "message", error)).partition("\n")[0]
        raise Failure(name, f"{type(error).__name__}: {first_line}", str(error)) from error


def pipeline_for(seed):
    """All the passes for a third of the seeds, and otherwise a random subset.

    Half the time the loop passes are told of another machine, or that no nest is too small.
    """
    random, default = Random(f"pipeline {seed}"), ex.default_pipeline()
    share = random.choice((0, 0, 0.15, 0.3, 0.5, 0.8))
    optional = [name for name in default.names if not default.is_required(name)]
    if random.random() < 0.5:
        width = {"vector_bytes": random.choice((16, 32, 64))}
        machine = width | {"registers": random.choice((8, 16, 32))}
        options = {
            "tile_loops": machine | {"min_work": 0, "cache_bytes": random.choice((2**10, 2**20))},
            "partition_loops": {"min_rounds": 0},
            "parallelize": {"min_work": random.choice((0, 5000))},
            "vectorize": width,
            "unroll": machine,
            "prefetch_ahead": {"cache_bytes": 2**10},
        }
        for name, values in options.items():
            default = default.replace(name, getattr(ex.passes, name).with_options(**values))
    return default.without(*(name for name in optional if random.random() < share))


def twin(source, args, noise=None):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Run("numpy", tuple(args), *run_twin(source, args, noise))
    except AssertionError:
        return Run("numpy", tuple(args), error=ex.RunError("assertion failed"))


def mismatches(expected, actual, tolerance, path=()):
    """The paths to the elements that differ."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        expected, actual = list(expected.values()), list(actual.values())
    if isinstance(expected, tuple | list) and isinstance(actual, tuple | list):
        if len(expected) != len(actual):
            yield path
        for at, pair in enumerate(zip(expected, actual, strict=False)):
            yield from mismatches(*pair, tolerance, (*path, at))
    elif not equal(expected, actual, tolerance.close):
        kinds = [isinstance(x, np.ndarray) and (x.shape, x.dtype) for x in (expected, actual)]
        if not kinds[0] or kinds[0] != kinds[1]:
            yield path
            return
        scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0.01)
        each = replace(tolerance, atol=tolerance.rtol * scale)
        pairs = enumerate(zip(expected.flat, actual.flat, strict=True))
        yield from ((*path, at) for at, pair in pairs if not each.close(*pair))


@dataclass
class Case:
    """One program on one input, with the interpreter's answer for the source."""

    source: str
    args: list
    expected: Run
    tolerance: Tolerance
    tally: Counter

    def difference(self, expected, actual):
        if expected.error is not None:
            return None if actual.error is not None else "it loses an assertion"
        return self.tolerance.difference(expected, actual)

    def differing_places(self, expected, actual):
        """Each element at which two runs differ, or each larger part, if its shapes differ."""
        if expected.error is not None or actual.error is not None:
            return set() if self.difference(expected, actual) is None else {"error"}
        places = set(mismatches(expected.value, actual.value, self.tolerance))
        places.update(mismatches(expected.arguments, actual.arguments, self.tolerance, ("args",)))
        return places | ({"printed"} if expected.printed != actual.printed else set())

    def is_down_to_rounding(self, actual):
        """Would rounding alone change each element that differs, as in `floor(0.1 * 10)`?"""
        unexplained = self.differing_places(self.expected, actual)
        if NETWORK in self.source or not unexplained:
            return False
        plain = twin(self.source, self.args)
        for noise in range(NOISY_TWINS):
            unexplained -= self.differing_places(plain, twin(self.source, self.args, noise))
            if not unexplained:
                return True
        return False

    def compare(self, name, actual):
        self.tally["comparisons"] += 1
        if (problem := self.difference(self.expected, actual)) is None:
            return
        if self.is_down_to_rounding(actual):
            self.tally["put down to rounding"] += 1
            return
        lines = [f"main{show(tuple(self.args), 1000)}"]
        for label, run in (("expected", self.expected), ("actual", actual)):
            outcome = run.error or show(run.value, 1000)
            lines.append(f"{label}: {outcome}" + f" and prints {run.printed!r}" * bool(run.printed))
        raise Failure(name, problem, "\n".join(lines))


def check(source, seed, pipeline, tally, deadline=DEADLINE, until=None, ends_only=False):
    """Raise a `Failure` at the first stage that goes wrong. Stop after the stage `until`."""
    with stage("parse"):
        module = ex.parse(source)
    cases, network = [], NETWORK in source
    tolerance = Tolerance(0, 0) if network and not ROUNDS.search(source) else Tolerance.of(module)
    for number in range(QUICK_INPUTS if ends_only else INPUTS):
        with stage("interpret"):
            if network:
                with_nan = number == 2 and "gradient(" not in source
                args = network_inputs(module, f"{seed} {number}", with_nan)
            else:
                choices = seeded_choices(f"{seed} {number}")
                args = awkward_inputs(module, "main", choices, rounding=False)
            expected = observe(engine_for(module, args, "main"), args, "main", deadline)
            if expected.error is not None and not expected.error.message.startswith("assertion"):
                raise expected.error
            cases.append(Case(source, args, expected, tolerance, tally))
        if not (network and TOO_SLOW_FOR_TWIN.search(source)):
            with stage("numpy"):
                cases[-1].compare("numpy", twin(source, args))
    if until in ("parse", "interpret", "numpy"):
        return
    for step in () if ends_only else ex.trace(module, pipeline):
        with stage(step.name):
            if step.error is not None:
                raise step.error
            if step.after is not None and (step.changed or step.before is None):
                ex.assert_structural_equal(ex.parse(step.text, step.after.constants), step.after)
                for case in cases:
                    case.compare(step.name, step.observe(*case.args, deadline=DEADLINE))
        if step.name == until:
            return
    with stage("native"):
        executable = ex.compile(module, pipeline, threads=1 + seed % 3)
        runs = [observe(executable, case.args, "main", DEADLINE) for case in cases]
        for case, run in zip(cases, runs, strict=True):
            case.compare("native", run)
    if ends_only and seed // 2 % SAVED_EVERY:
        return
    with stage("saved"), TemporaryDirectory() as folder:
        executable.save(path := os.path.join(folder, "module.xvm"))
        loaded = ex.load(path)
        for case, run in zip(cases, runs, strict=True):
            replace(case, expected=run).compare(
                "saved", observe(loaded, case.args, "main", DEADLINE)
            )


def failure_of(source, seed, pipeline, tally=None, **options):
    try:
        check(source, seed, pipeline, Counter() if tally is None else tally, **options)
    except Failure as failure:
        return failure
    return None


def program_for(seed):
    """A network for an odd seed, and else a random program or, rarely, a sheet of patterns."""
    if seed % 2:
        return random_network(seed)
    if seed % 20 == 18:
        sheets = list(pattern_programs())
        return sheets[seed // 20 % len(sheets)]
    return random_program(seed, SIZES[seed // 2 % len(SIZES)])


def try_seed(seed, ends_only=False):
    tally = Counter(programs=1, networks=seed % 2)
    failure = failure_of(program_for(seed), seed, pipeline_for(seed), tally, ends_only=ends_only)
    return seed, failure and failure.kind, tally


def report(seed, seconds, ends_only=False):
    """The failure of a seed, with as few passes and as small a program as will show it."""
    source, pipeline = program_for(seed), pipeline_for(seed)
    failure = failure_of(source, seed, pipeline, ends_only=ends_only)

    def same(source, pipeline):
        nonlocal failure
        found = failure_of(
            source, seed, pipeline, deadline=2, until=failure.stage, ends_only=ends_only
        )
        if found is None or found.kind != failure.kind or isinstance(found.__cause__, Stopped):
            return False
        failure = found
        return True

    def optional():
        return [name for name in pipeline.names if not pipeline.is_required(name)]

    if failure is None:
        return f"seed {seed}: it failed once, and not again"
    deadline = time.monotonic() + seconds
    for name in reversed(optional()):
        if time.monotonic() > deadline:
            break
        if name in pipeline.names and same(source, pipeline.without(name)):
            pipeline = pipeline.without(name)
    source = shrink(source, lambda text: same(text, pipeline), seconds)
    return f"seed {seed}, with the optional passes {optional()}\n{source}{failure}"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", default="0:1000", help="a range, such as 0:20000 or 1:999:2")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--shrink", type=float, default=60, help="seconds for each failure")
    parser.add_argument("--repeats", type=int, default=1, help="failures to shrink, of one kind")
    parser.add_argument("--ends-only", action="store_true", help="skip the stages in between")
    options = parser.parse_args(arguments)
    seeds = range(*map(int, options.seeds.split(":")))
    total, failed, start = Counter(), {}, time.monotonic()
    with ProcessPoolExecutor(options.jobs) as pool:
        each = pool.map if options.jobs > 1 else map
        for seed, kind, tally in each(partial(try_seed, ends_only=options.ends_only), seeds):
            total += tally
            if kind is not None:
                failed.setdefault(kind, []).append(seed)
                if len(failed[kind]) <= options.repeats:
                    print(f"\n{report(seed, options.shrink, options.ends_only)}\n", flush=True)
            if total["programs"] % 50 == 0:
                print(f"done below seed {seed + 1}, {time.monotonic() - start:.0f} s", flush=True)
    print(", ".join(f"{count:,} {what}" for what, count in total.items()))
    for kind, where in failed.items():
        print(f"{len(where)} failed at {': '.join(kind)} (seeds {where[:10]})")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
