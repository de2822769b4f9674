"""A naive matmul, scheduled by hand one primitive at a time: python -m benchmarks.matmul_by_hand"""

from collections.abc import Iterator

import numpy as np

import explorer as ex
from benchmarks.harness import OURS, Case, main, random

SIZE = 512
NAIVE = f"""
@kernel
def matmul(A: f32[{SIZE}, {SIZE}], B: f32[{SIZE}, {SIZE}], C: f32[{SIZE}, {SIZE}]):
    for i, j in grid({SIZE}, {SIZE}):
        C[i, j] = 0.0
        for p in range({SIZE}):
            C[i, j] += A[i, p] * B[p, j]
"""


def schedule(threads: int) -> ex.Schedule:
    s = ex.Schedule(NAIVE)
    s.cache_write("C", "j")  # the sum stays in a register
    i_outer, j_outer, i_inner, j_inner = s.tile("i", "j", 6, 16)
    s.vectorize(j_inner)  # sixteen sums at once
    s.unroll(i_inner)  # six rows share each load from B
    s.reorder(j_outer, i_outer)  # a strip of B serves all rows before the next is touched
    panel = s.cache_read("B", j_outer)  # and is copied to where it is contiguous
    s.vectorize(f"{panel}_1")  # a row at a time
    if threads > 1:
        s.parallel(j_outer)
    return s


def cases(threads: int) -> Iterator[Case]:
    a, b, c = random(SIZE, SIZE), random(SIZE, SIZE), np.empty((SIZE, SIZE), np.float32)
    # With the automatic passes off, the first row is as naive as its source.
    plain = ex.default_pipeline().without("tile_loops", "parallelize", "vectorize", "unroll")
    stages = [("naive", ex.compile(NAIVE, plain, threads=threads))]
    stages += [(s.name, ex.compile(s.after, threads=threads)) for s in schedule(threads).steps]
    for name, executable in stages:

        def run(executable: ex.Executable = executable) -> np.ndarray:
            executable(a, b, c)
            return c

        c.fill(np.nan)
        target = 1.5 if threads == 1 and name == stages[-1][0] else None
        yield Case(name, {"numpy": lambda: a @ b, OURS: run}, target)


if __name__ == "__main__":
    main(cases, __doc__)
