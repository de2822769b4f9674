"""Numba, with each program fused by hand. Its matmul is NumPy's, so those rows are left out."""

from functools import cache

import numba
import numpy as np
from numba import prange

f32 = np.float32


def chain(a, b, c):
    out = np.empty_like(a)
    for i in prange(len(a)):
        out[i] = np.tanh(a[i] * b[i] + c[i]) * f32(0.5) + a[i]
    return out


def softmax(x):
    out = np.empty_like(x)
    for i in prange(len(x)):
        peak, total = x[i].max(), f32(0)
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - peak)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


def layer_norm(x, gamma, beta):
    out, n = np.empty_like(x), x.shape[1]
    for i in prange(len(x)):
        total, squares = f32(0), f32(0)
        for j in range(n):
            total += x[i, j]
        mean = total / f32(n)
        for j in range(n):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        scale = f32(1) / np.sqrt(squares / f32(n) + f32(1e-5))
        for j in range(n):
            out[i, j] = (x[i, j] - mean) * scale * gamma[j] + beta[j]
    return out


def matrix_vector(a, x):
    out = np.empty(len(a), a.dtype)
    for i in prange(len(a)):
        total = f32(0)
        for j in range(len(x)):
            total += a[i, j] * x[j]
        out[i] = total
    return out


def column_sum(x):
    out = np.zeros(x.shape[1], x.dtype)
    for i in prange(len(x)):
        out += x[i]
    return out


def total(x):
    result = f32(0)
    for i in prange(len(x)):
        result += x[i]
    return result


def bias_and_relu(x, b):
    out = np.empty_like(x)
    for i in prange(len(x)):
        for j in range(len(b)):
            out[i, j] = max(x[i, j] + b[j], f32(0))
    return out


def multiply_and_add(x, y):
    out, flat_x, flat_y = np.empty(x.size, x.dtype), x.ravel(), y.ravel()
    for i in prange(x.size):
        out[i] = flat_x[i] * flat_y[i] + flat_x[i]
    return out.reshape(x.shape)


PROGRAMS = {
    "tanh chain": chain,
    "softmax": softmax,
    "layer norm": layer_norm,
    "matrix-vector": matrix_vector,
    "column sum": column_sum,
    "sum": total,
    "bias and relu": bias_and_relu,
    "multiply and add": multiply_and_add,
}


@cache
def compiled(function, parallel):
    return numba.njit(function, fastmath=True, parallel=parallel, error_model="numpy")


def build(workload, arguments, threads):
    for name, function in PROGRAMS.items():
        if workload.name.startswith(name):
            return compiled(function, threads > 1)
    return None
