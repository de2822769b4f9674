"""What the parts of `python -m benchmarks` share: their settings, and fresh processes to run in."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Settings:
    threads: int = 1
    peers: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()  # only the rows that hold one of these words
    quick: bool = False
    every_peer: bool = False
    cpu_time: bool = False

    @property
    def clock(self) -> Callable[[], float]:
        return time.process_time if self.cpu_time else time.perf_counter


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` where nothing is cached yet. What goes in and comes out is JSON."""
    call = f"{function.__name__}(*json.loads(sys.argv[1]))"
    code = f"import json, sys; from {function.__module__} import *; print(json.dumps({call}))"
    command = [sys.executable, "-c", code, json.dumps(arguments)]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def judge(what: str, figure: float, target: float) -> bool:
    """Print a figure beside the most that it may be."""
    met = figure <= target
    print(f"{what}: {figure:.2f}, target {target:g}: {'met' if met else 'MISSED'}", flush=True)
    return met
