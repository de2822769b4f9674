"""XLA, through `jax.jit`."""

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.peers import as_python

jax.config.update("jax_enable_x64", True)  # or f64 would be computed as f32
jax.config.update("jax_enable_compilation_cache", False)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # each result is wanted at once


def layer_norm(x, gamma, beta):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + 1e-5) * gamma + beta


def conv2d(x, w, padding):
    return jax.lax.conv_general_dilated(x, w, (1, 1), [(padding, padding)] * 2)


VOCABULARY = vars(jnp) | vars(jax.nn) | {"layer_norm": layer_norm, "conv2d": conv2d}


def jitted(workload):
    return jax.jit(as_python(workload, VOCABULARY))


def build(workload, arguments, threads):
    function = jitted(workload)
    return lambda *arrays: np.asarray(function(*arrays))
