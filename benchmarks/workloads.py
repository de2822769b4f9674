"""The programs that run time is measured on, each with its NumPy twin."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Workload:
    title: str
    params: str  # as in "x: m k, w: k n"
    body: str  # its lines are joined by "; "
    numpy: Callable[..., Any]
    sizes: dict[str, int]
    element: str

    @property
    def name(self) -> str:
        return f"{self.title} {'x'.join(map(str, self.sizes.values()))}"

    @property
    def dtype(self) -> Any:
        return {"f32": np.float32, "f64": np.float64}[self.element]

    @property
    def axes(self) -> dict[str, list[str]]:
        pairs = (param.split(":") for param in self.params.split(","))
        return {param.strip(): names.split() for param, names in pairs}

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(self.sizes[axis] for axis in names) for names in self.axes.values()]

    @property
    def source(self) -> str:
        return self.with_symbolic(())

    def with_symbolic(self, symbolic: Collection[str]) -> str:
        """The source, with these sizes left open."""
        spelled = {key: key if key in symbolic else str(size) for key, size in self.sizes.items()}
        signature = ", ".join(
            f"{param}: {self.element}[{', '.join(spelled[axis] for axis in names)}]"
            for param, names in self.axes.items()
        )
        lines = (f"    {line}\n" for line in self.body.split("; "))
        return f"def main({signature}):\n" + "".join(lines)


def workload(
    title: str, params: str, body: str, numpy: Callable[..., Any], dtype: str = "f32", **sizes: int
) -> Workload:
    return Workload(title, params, body, numpy, sizes, dtype)


def softmax(x: np.ndarray) -> np.ndarray:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x: np.ndarray, gamma: np.ndarray, beta: np.ndarray) -> np.ndarray:
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + 1e-5) * gamma + beta


def network(x: np.ndarray, *layers: np.ndarray) -> np.ndarray:
    w1, b1, w2, b2, w3, b3 = layers
    return softmax((np.maximum(np.maximum(x @ w1 + b1, 0) @ w2 + b2, 0) @ w3 + b3) * 0.001)


def conv2d(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    """As a matrix product, which is the fastest way that NumPy has."""
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], axis=(2, 3))
    columns = windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), w[0].size, -1)
    return (w.reshape(len(w), -1) @ columns).reshape(len(x), len(w), *x.shape[2:])


CHAIN = (
    "tanh chain",
    "a: n, b: n, c: n",
    "return tanh(a * b + c) * 0.5 + a",
    lambda a, b, c: np.tanh(a * b + c) * 0.5 + a,
)
SOFTMAX = ("softmax", "x: m n", "return softmax(x)", softmax)
SOFTMAX_WRITTEN_OUT = (
    "softmax written out",
    "x: m n",
    "e = exp(x - max(x, axis=-1, keepdims=True)); return e / sum(e, axis=-1, keepdims=True)",
    softmax,
)
LAYER_NORM = ("layer norm", "x: m n, g: n, b: n", "return layer_norm(x, g, b)", layer_norm)
LAYER_NORM_WRITTEN_OUT = (
    "layer norm written out",
    "x: m n, g: n, b: n",
    "d = x - mean(x, axis=-1, keepdims=True); "
    "return d / sqrt(mean(d * d, axis=-1, keepdims=True) + 1e-5) * g + b",
    layer_norm,
)
MATMUL = ("matmul", "a: m k, b: k n", "return a @ b", np.matmul)
NETWORK = (
    "network",
    "x: m a, w1: a b, b1: b, w2: b c, b2: c, w3: c d, b3: d",
    "return softmax((relu(relu(x @ w1 + b1) @ w2 + b2) @ w3 + b3) * 0.001)",
    network,
)
ATTENTION = (
    "attention",
    "q: n d, k: n d, v: n d",
    "return softmax(q @ k.T * 0.125) @ v",
    lambda q, k, v: softmax(q @ k.T * 0.125) @ v,
)
CONV2D = ("conv2d", "x: b c h h, w: f c r r", "return conv2d(x, w, padding=1)", conv2d)
MATVEC = ("matrix-vector", "a: m n, x: n", "return a @ x", np.matmul)
COLUMN_SUM = ("column sum", "x: m n", "return sum(x, axis=0)", lambda x: x.sum(axis=0))
BIAS = ("bias and relu", "x: m n, b: n", "return relu(x + b)", lambda x, b: np.maximum(x + b, 0))
SCALE = ("multiply and add", "x: m n, y: m n", "return x * y + x", lambda x, y: x * y + x)

WORKLOADS = [
    workload(*CHAIN, n=2**22),
    workload(*SOFTMAX, m=2048, n=1024),
    workload(*MATMUL, m=512, k=512, n=512),
    workload(*NETWORK, m=128, a=784, b=512, c=256, d=10),
    workload(*SOFTMAX_WRITTEN_OUT, m=2048, n=1024),
    workload(*LAYER_NORM, m=2048, n=1024),
    workload(*LAYER_NORM_WRITTEN_OUT, m=2048, n=1024),
    workload(*ATTENTION, n=512, d=64),
    workload(*CONV2D, b=4, c=32, h=56, f=64, r=3),
    workload(*CONV2D, b=8, c=128, h=14, f=128, r=3),
    workload(*MATVEC, m=2048, n=1024),
    workload("vector-matrix", "x: m, a: m n", "return x @ a", np.matmul, m=2048, n=1024),
    workload(*COLUMN_SUM, m=2048, n=1024),
    workload("sum", "x: n", "return sum(x)", np.sum, n=2**22),
    workload("argmax", "x: m n", "return argmax(x, axis=1)", lambda x: x.argmax(1), m=2048, n=1024),
    workload("transpose", "x: m n", "return x.T", lambda x: x.T.copy(), m=2048, n=1024),
    workload("f64 matmul", *MATMUL[1:], dtype="f64", m=512, k=512, n=512),
    workload(
        "a.T @ b", "a: k m, b: k n", "return a.T @ b", lambda a, b: a.T @ b, m=512, k=512, n=512
    ),
    workload(
        "a @ b.T", "a: m k, b: n k", "return a @ b.T", lambda a, b: a @ b.T, m=512, k=512, n=512
    ),
    workload("batched matmul", "a: s m k, b: s k n", *MATMUL[2:], s=32, m=64, k=64, n=64),
    # Other sizes: prime, large, thin and small.
    workload(*CHAIN, n=1_000_003),
    workload(*SOFTMAX, m=2039, n=1021),
    workload(*SOFTMAX, m=100_000, n=10),
    workload(*LAYER_NORM, m=2039, n=1021),
    workload(*MATMUL, m=509, k=521, n=499),
    workload(*MATMUL, m=2048, k=2048, n=2048),
    workload(*MATMUL, m=20_000, k=64, n=64),
    workload(*MATMUL, m=64, k=20_000, n=64),
    workload(*MATMUL, m=4, k=1024, n=1024),
    workload(*MATMUL, m=32, k=2003, n=1009),
    workload(*MATMUL, m=4096, k=256, n=3),
    workload(*MATMUL, m=67, k=67, n=67),
    workload(*BIAS, m=300_000, n=3),
    workload(*SCALE, m=300_000, n=3),
    workload(*NETWORK, m=1, a=784, b=512, c=256, d=10),
]

# A small program, unlike any of those, that loads a compiler before the clock starts.
WARM_UP = workload(
    "warm-up",
    "x: m n, w: n",
    "return sum(exp(x) * w, axis=1)",
    lambda x, w: (np.exp(x) * w).sum(axis=1),
    m=300,
    n=200,
)
