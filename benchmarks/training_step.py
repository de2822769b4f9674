"""One step of gradient descent on a three-layer network, beside the same step in NumPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import explorer as ex
from benchmarks.harness import Case, main, random

SOURCE = """
def _loss(w1: f32[784, 256], b1: f32[256], w2: f32[256, 128], b2: f32[128],
          w3: f32[128, 10], b3: f32[10], x: f32[m, 784], y: f32[m, 10]) -> f32:
    h1 = relu(x @ w1 + b1)
    h2 = relu(h1 @ w2 + b2)
    return -sum(y * log(softmax(h2 @ w3 + b3))) / f32(m)

def main(w1: f32[784, 256], b1: f32[256], w2: f32[256, 128], b2: f32[128],
         w3: f32[128, 10], b3: f32[10], x: f32[m, 784], y: f32[m, 10]):
    loss, (dw1, db1, dw2, db2, dw3, db3, _, _) = gradient(_loss)(w1, b1, w2, b2, w3, b3, x, y)
    return loss, (w1 - 0.1 * dw1, b1 - 0.1 * db1, w2 - 0.1 * dw2, b2 - 0.1 * db2,
                  w3 - 0.1 * dw3, b3 - 0.1 * db3)
"""


def numpy_step(*arrays: np.ndarray) -> Any:
    *weights, x, y = arrays
    w1, b1, w2, b2, w3, b3 = weights
    h1 = np.maximum(x @ w1 + b1, 0)
    h2 = np.maximum(h1 @ w2 + b2, 0)
    scores = h2 @ w3 + b3
    powers = np.exp(scores - scores.max(1, keepdims=True))
    chances = powers / powers.sum(1, keepdims=True)
    d3 = (chances - y) / len(x)
    d2 = (d3 @ w3.T) * (h2 > 0)
    d1 = (d2 @ w2.T) * (h1 > 0)
    gradients = x.T @ d1, d1.sum(0), h1.T @ d2, d2.sum(0), h2.T @ d3, d3.sum(0)
    loss = -(y * np.log(chances)).sum() / len(x)
    return loss, [w - 0.1 * dw for w, dw in zip(weights, gradients, strict=True)]


def case(step: Any, batch: int) -> Case:
    args = []
    for inputs, outputs in ((784, 256), (256, 128), (128, 10)):
        args += [random(inputs, outputs) / inputs**0.5, random(outputs) * 0.1]
    args += [random(batch, 784), np.eye(10, dtype=np.float32)[random(batch, 10).argmax(1)]]
    runs = {"numpy": lambda: numpy_step(*args), "explorer": lambda: step(*args)}
    return Case(f"training step, 784-256-128-10, batch {batch}", runs, target=1.5)


def cases(threads: int) -> Iterator[Case]:
    step = ex.compile(SOURCE, threads=threads)
    for batch in (32, 128, 512):
        yield case(step, batch)


if __name__ == "__main__":
    main(cases, __doc__)
