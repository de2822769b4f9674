"""The time from the network's source text to its first result.

Each figure comes from a process of its own, so that no cache can hold any part of the network.
That process first compiles a small, unrelated program, which loads the compiler.
"""

import time
from collections.abc import Callable

from benchmarks import peers
from benchmarks.harness import OURS, check, show_time
from benchmarks.settings import Settings, in_fresh_process, judge
from benchmarks.workloads import WARM_UP, WORKLOADS

NETWORK = next(row for row in WORKLOADS if row.name.startswith("network"))
TRACE, PRINTED = "explorer's trace", "explorer's trace, every stage printed"
ANY_BATCH = "explorer, with a symbolic batch"


def compiler(name: str) -> Callable:
    if name in peers.NEEDS:
        return peers.builder(name)
    import explorer as ex

    def build(row, arguments, threads):
        if name == OURS:
            return ex.compile(row.source, threads=threads)
        if name == ANY_BATCH:
            return ex.compile(row.with_symbolic(["m"]), threads=threads)
        trace = ex.trace(row.source)
        assert name == TRACE or all(step.text for step in trace)
        return trace.executable

    return build


def first_results(name: str, threads: int, cpu_time: bool) -> list[float]:
    """The seconds that the small program took, with the imports, and then those of the network."""
    clock = time.process_time if cpu_time else time.perf_counter
    seconds = []
    for row in (WARM_UP, NETWORK):
        arguments = peers.arguments(row)
        start = clock()
        result = compiler(name)(row, arguments, threads)(*arguments)
        seconds.append(clock() - start)
    check(result, NETWORK.numpy(*arguments), 1e-3, name)
    return seconds


def run(settings: Settings) -> bool:
    judged = [OURS, TRACE, *(name for name in settings.peers if name == "xla")]
    others = [PRINTED, *(name for name in settings.peers if name in ("tvm", "iree"))]
    samples: dict[str, list[list[float]]] = {}
    for name in judged if settings.quick else [*judged, ANY_BATCH] * 5 + others:
        sample = in_fresh_process(first_results, name, settings.threads, settings.cpu_time)
        samples.setdefault(name, []).append(sample)
    best = {}
    for name, taken in samples.items():
        loading, best[name] = map(min, zip(*taken, strict=True))
        print(f"{name:<44} {show_time(best[name]):>12}   after {loading:.2f} s to load and warm up")
    met = judge("a trace against a plain compile", best[TRACE] / best[OURS], 1.5)
    return ("xla" not in best or judge("against XLA", best[OURS] / best["xla"], 1.25)) and met
