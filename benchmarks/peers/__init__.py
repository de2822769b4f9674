"""The other compilers. Each is a module here, whose `build(workload, arguments, threads)` gives a
function from NumPy arrays to a NumPy array, or None if the peer has no such program.
"""

import __future__

from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.workloads import Workload

# The packages that each needs. IREE reads the StableHLO that JAX writes.
NEEDS = {"xla": ("jax",), "numba": ("numba",), "tvm": ("tvm",), "iree": ("iree", "jax")}
ALIGNMENT = 64


def installed(names: Iterable[str]) -> list[str]:
    """Those of the peers that are here. The others are skipped by name."""
    found = []
    for name in names:
        if missing := [package for package in NEEDS[name] if not find_spec(package)]:
            print(f"skipping {name}: `{missing[0]}` is not installed", flush=True)
        else:
            found.append(name)
    return found


def builder(name: str) -> Callable[..., Callable[..., np.ndarray] | None]:
    return import_module(f"benchmarks.peers.with_{name}").build


def as_python(workload: Workload, vocabulary: Mapping[str, Any]) -> Callable[..., Any]:
    """The workload's own text as a Python function, so that a peer is given the same program."""
    flags = __future__.annotations.compiler_flag
    namespace = dict(vocabulary)
    exec(compile(workload.source, workload.name, "exec", flags), namespace)
    return namespace["main"]


def arguments(workload: Workload) -> list[np.ndarray]:
    """Seeded inputs, aligned so that no peer has to copy them."""
    generator = np.random.default_rng(0)
    arrays = []
    for shape in workload.shapes:
        values = generator.standard_normal(shape, workload.dtype)
        room = np.empty(values.nbytes + ALIGNMENT, np.uint8)
        start = -room.ctypes.data % ALIGNMENT
        arrays.append(room[start : start + values.nbytes].view(values.dtype).reshape(shape))
        arrays[-1][...] = values
    return arrays
