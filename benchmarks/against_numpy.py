"""Run time of compiled programs, as multiples of NumPy's: python -m benchmarks.against_numpy"""

from collections.abc import Iterator
from functools import cache, partial

import explorer as ex
from benchmarks.harness import OURS, Case, main, random
from benchmarks.workloads import WORKLOADS, Workload


def case(workload: Workload, threads: int) -> Case:
    # Both are put off until the row runs, so that picking one row costs no more than that row.
    @cache
    def arguments() -> list[object]:
        return [random(*shape, dtype=workload.dtype) for shape in workload.shapes]

    executable = cache(partial(ex.compile, workload.source, threads=threads))
    runs = {
        "numpy": lambda: workload.numpy(*arguments()),
        OURS: lambda: executable()(*arguments()),
    }
    return Case(workload.name, runs, workload.target if threads == 1 else None, tolerance=1e-3)


def cases(threads: int) -> Iterator[Case]:
    return (case(workload, threads) for workload in WORKLOADS)


if __name__ == "__main__":
    main(cases, __doc__)
