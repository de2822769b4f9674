"""Ordinary programs: each has Python's meaning, and prints as text that parses back."""

import numpy as np
import pytest

import explorer as ex
from explorer.interpreter import interpret

X = np.arange(6, dtype=np.float32).reshape(2, 3)
V = np.array([1.0, -2.0, 3.0], np.float32)

PROGRAMS = {
    "dataflow": ("""
def main(x: f32[m, k], w: f32[k, n], b: f32[n]) -> f32[m, n]:
    with dataflow():
        y = x @ w + b
        y = y * 2
        z = relu(y)
        output(z)
    return z
""", (X, X.T, V[:2]), np.maximum((X @ X.T + V[:2]) * 2, 0)),
    "data": ("""
class Tree(Data[T]):
    Leaf: ()
    Node: (Tree[T], T, Tree[T])

def size(t: Tree[T]) -> i64:
    match t:
        case Leaf():
            return 0
        case Node(left, _, right):
            return size(left) + 1 + size(right)

def main(x: f32):
    return size(Node(Node(Leaf(), x, Leaf()), 2, Leaf()))
""", (1.0,), 2),
    "closure and ref": ("""
def main(start: i64) -> i64:
    r = ref(start)
    def bump():
        r.value += 1
    bump()
    bump()
    return r.value
""", (3,), 5),
    "gradient": ("""
def loss(w: f32[n], x: f32[n]) -> f32:
    return sum(w * x)

def main(w: f32[3], x: f32[3]):
    value, (dw, dx) = gradient(loss)(w, x)
    return {"loss": value, "step": w - 0.5 * dw}
""", (V, V), {"loss": 14, "step": V / 2}),
    "literal takes the loop's dtype": ("""
def main(x: f64[n]):
    total = 0
    for i in range(n):
        total += x[i] * 0.1
    return total
""", (V.astype(np.float64),), 0.2),
    "break and continue": ("""
def main(n: i64):
    a, b = 0, 0
    for i in range(n, 0, -1):
        if i % 2 == 0:
            continue
        if i < 3:
            break
        a += i
        b += 1
    return a, b
""", (7,), (15, 3)),
    "return from nested loops": ("""
def main(n: i64):
    count = 0
    for i in range(2, n):
        j = 2
        while j < n:
            if j > i:
                break
            if i * j == n:
                return i, count
            j += 1
            count += 1
    return -1, count
""", (15,), (5, 7)),
    "paths that join after a return": ("""
def main(a: i64, b: i64):
    c = 1
    if a > 0:
        if b > 0:
            return 0
        c = 2
    elif a < -5:
        c = 3
    return c * 10
""", (1, -1), 20),
    "elif gives two names": ("""
def main(a: i64):
    if a > 0:
        s, t = 1, 2.0
    elif a == 0:
        s, t = 3, 4.0
    else:
        s = 5
        t = 6.0
    if s > 100:
        assert False, "never"
    return s, t
""", (0,), (3, 4.0)),
    "endless loop": ("""
def main(n: i64):
    while True:
        half = n // 2
        if half < 3:
            break
        n = half
    return half
""", (40,), 2),
    "prelude": ("""
def main(xs: List[f32], k: f32):
    ys = map(lambda v: v * k, filter(lambda v: v > 0, xs))
    return foldl(lambda a, v: a + v, 0, ys), length(reverse(append(xs, ys))), hd(map(relu, tl(xs)))
""", ([1.0, -2.0, 3.0], 2.0), (8, 5, 0)),
    "numpy spellings": ("""
import numpy as np
def main(x: f32[m, n]):
    rows, columns = x.shape
    y = np.exp(x * 0).sum(axis=1) + x.T[1] + x[:, -1] + x.reshape(-1)[:2].mean()
    part = x[..., None][1, 1:, 0]
    return y.astype(i32), x.reshape(columns, rows).shape[0], len(x), part, max(m, n)
""", (X,), (np.array([6, 12]), 3, 2, X[1, 1:], 3)),
    "variable hides an operator": ("""
def main(x: f32[3]):
    sum = sum(x)
    max = op.sum(x * x)
    return sum + max
""", (V,), 16),
    "logic": ("""
def main(a: i64, b: i64):
    return 0 < a + 1 <= b < 10, a > b or not a == 1 and b > 0, (a if a > b else b) ** 2, -(-1)
""", (2, 3), (True, True, 9, 1)),
    "dimension from a parameter": ("""
def _ramp(n: i64) -> i64[n]:
    return arange(n)

def main(x: f32[m]):
    k = m + 1
    return _ramp(k * 2), zeros((k, 1))
""", (V,), (np.arange(8), np.zeros((4, 1)))),
    "match_cast": ("""
def main(x: Any):
    y = match_cast(x, f32[k])
    return sum(y) + f32(k), y
""", (V,), (5, V)),
    "patterns": ("""
def main(a: i64, o: Option[bool]):
    match (a, o):
        case (0, _):
            r = 1
        case (_, Some(True)):
            r = 2
        case (n, Some(False)):
            r = n
        case (_, Nothing()):
            r = 4
    return r
""", (7, ex.Variant("Some", (False,))), 7),
    "local function takes its types from its call": ("""
def main(x: f32[m, n]):
    def scale(v, by):
        return v * by
    def width(v: f32[a, b]):
        return b
    parts = [scale(x, 2), x]
    return concatenate(parts, axis=1)[0], width(x)
""", (X,), (np.array([0, 2, 4, 0, 1, 2]), 3)),
    "scalar kernel": ("""
@kernel
def gcd(a: i64, b: i64) -> i64:
    while b != 0:
        a, b = b, a % b
    return a

def main(a: i64):
    return gcd(a, 18)
""", (24,), 6),
    "kernel": ("""
@kernel
def rows(A: f64[m, n], out: f64[m]):
    tmp = alloc(f64[n])
    for i in range(m):
        acc = 0
        for j in range(0, n, 2):
            if A[i, j] > 2:
                v = A[i, j]
            else:
                v = 0.5
            tmp[j] = max(v, 0) if 0 <= j < n else 1
            acc += tmp[j]
        out[i] = acc

def main(x: f64[m, n]):
    return call_kernel(rows, x, f64[m])
""", (X.astype(np.float64),), np.array([1, 8])),
    "break from an inner loop": ("""
@kernel
def leading(A: f32[m, n]) -> i64:
    count = 0
    for i in range(m):
        for j in range(n):
            if A[i, j] > 1:
                break
            count += 1
    return count
""", (X,), 2),
    "a value widened to Any": ("""
def main(x: f32[n]):
    y: Any = x * 2
    return y
""", (V,), V * 2),
    "a list of indices": ("""
def main(x: f32[m, 3]):
    return x[:, [0, 2]], take(x, [1], axis=0)
""", (X,), (X[:, [0, 2]], X[[1]])),
    "powers as sizes": ("""
def main(x: f32[2**1, 3]):
    size = 1 << 2
    return sum(ones((10**2, size)))
""", (X,), 400),
    "a loop over a fixed list": ("""
def main(x: f32[m, 3], layers: [f32[3, 2], f32[2, 3]]):
    for w in layers:
        if m > 1:
            x = x * 2
        x = x @ w
    scales = [(1, x), (2, x)]
    for k, y in scales:
        x = x + k * y
    return x
""", (X, [X.T, X]), 16 * X @ X.T @ X),
    "vectors": ("""
@kernel
def twice(A: f32[n], B: f32[n]):
    for i in range((n + 3) // 4):
        if ramp(i * 4, 4) < n:
            v = A[ramp(i * 4, 4)]
            v *= 2
            B.flat[ramp(i * 4, 4)] = v

def main(x: f32[n]):
    return call_kernel(twice, (x,), [f32[n]])
""", (V,), V * 2),
    "each round of an unrolled loop has its own closure": ("""
def main(ws: [f32, f32], xs: List[f32]):
    for w in ws:
        shift = w + 1
        xs = map(lambda x: x * w + shift, xs)
    return xs
""", ([2, 3], [1]), [19]),
    "an endless loop assigns a name that the outer function has too": ("""
def main(y: i64):
    def inner():
        while True:
            y = 3
            break
        return y
    return inner() + y
""", (1,), 4),
    "a dtype after an array's numbers": ("""
def main():
    return np.array([1, 2], np.float32) / 4
""", (), [0.25, 0.5]),
    "a kernel returns None": ("""
@kernel
def fill(A: f32[n]):
    for i in grid(n):
        if i == 2:
            return None
        A[i] = 1

def main():
    return call_kernel(fill, (), f32[3])
""", (), [1, 1, 0]),
}  # fmt: skip


def assert_same(actual, expected):
    if isinstance(expected, dict):
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, tuple | list):
        for a, e in zip(actual, expected, strict=True):
            assert_same(a, e)
    else:
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    text, args, expected = PROGRAMS[name]
    parsed = ex.parse(text)
    for module in (parsed, ex.passes.to_anf(parsed)):
        ex.assert_structural_equal(ex.parse(str(module), module.constants), module)
        assert ex.passes.infer_types(module) is module
        assert_same(interpret(module)(*args), expected)
