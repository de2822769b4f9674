"""What it costs to have the compiler around: its import, leaks, and idle threads."""

import gc
import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil

import explorer as ex
from benchmarks.harness import check, random
from benchmarks.settings import ROOT, Settings, judge
from explorer.runtime import host


def import_seconds(package: str) -> float:
    code = f"from time import perf_counter as now; t = now(); import {package}; print(now() - t)"
    # An installed package has its bytecode, so the first of these runs must be free to write it.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment))


def import_time(settings: Settings) -> bool:
    rounds = range(2 if settings.quick else 7)
    samples = [[import_seconds("numpy"), import_seconds("explorer")] for _ in rounds]
    numpy, ours = np.min(samples, axis=0)
    print(f"import numpy {numpy * 1e3:.0f} ms, import explorer {ours * 1e3:.0f} ms")
    return judge("the import against NumPy's", ours / numpy, 2.5)


def leaks(settings: Settings) -> bool:
    """Every round is a new program. The first fifth fill the allocators' pools."""
    rounds = 20 if settings.quick else 500
    x, sizes = random(64), []
    for count in range(1, rounds + 1):
        result = ex.compile(f"def main(x: f32[n]):\n    return x * x + {count}")(x)
        check(result, x * x + count, 1e-6, f"round {count}")
        if count % (rounds // 5) == 0:
            gc.collect()
            sizes.append(psutil.Process().memory_info().rss / 2**10)
    print(f"MiB after each {rounds // 5} rounds:", *(f"{size / 2**10:.1f}" for size in sizes))
    kept = (sizes[-1] - sizes[0]) / (rounds * 4 / 5)
    return judge("KiB kept for each program compiled and dropped", kept, 4) or settings.quick


def idle_workers(settings: Settings) -> bool:
    x = random(2**20)
    check(ex.compile("def main(x: f32[n]):\n    return tanh(x)")(x), np.tanh(x), 1e-5, "tanh")
    workers = sum(thread.name.startswith("explorer-worker") for thread in threading.enumerate())
    print(f"{workers} worker threads beside the caller, on {host.usable_cores()} usable cores")
    time.sleep(0.2)
    start = time.process_time()
    time.sleep(0.5)
    share = (time.process_time() - start) / 0.5
    return judge("% of a core used while idle", share * 100, 1) and workers < host.usable_cores()


def run(settings: Settings) -> bool:
    return all([import_time(settings), leaks(settings), idle_workers(settings)])
