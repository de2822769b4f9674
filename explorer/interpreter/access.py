"""A kernel's loads and stores. Every index is checked, in every lane that is on."""

from collections.abc import Sequence

import numpy as np

from explorer import ir
from explorer.errors import RunError
from explorer.interpreter.environment import Code, Env
from explorer.runtime.values import Value

MASK = "mask"  # in the environment: which lanes are on, or None for all


def lanes_on(env: Env, lanes: int) -> np.ndarray:
    mask: np.ndarray | None = env[MASK]
    if mask is not None and len(mask) != lanes:
        raise RunError(f"a vector of {lanes} lanes stands under a condition of {len(mask)}")
    return np.ones(lanes, bool) if mask is None else mask


def checked(index: Value, extent: Value, env: Env, node: ir.Node | None = None) -> Value:
    """`index`, if each of its lanes that is on lies within the extent."""
    lanes = (index,)
    if index.ndim:
        lanes = (index if env[MASK] is None else index[lanes_on(env, len(index))]).tolist()
    for lane in lanes:
        if not 0 <= lane < extent:
            message = f"index {lane} is out of bounds for extent {extent}"
            raise RunError(message, node.spans if node is not None else None)
    return index


def _checked_buffer(node: ir.Load | ir.Store, indices: Sequence[Value], env: Env) -> np.ndarray:
    buffer: np.ndarray = env[node.buffer].reshape(-1) if node.flat else env[node.buffer]
    for index, extent in zip(indices, buffer.shape):  # noqa: B905  (`strict` is slow)
        if index.ndim or not 0 <= index < extent:
            checked(index, extent, env, node)
    return buffer


def _lanes(node: ir.Load | ir.Store) -> int | None:
    types = [index.type for index in node.indices]
    return next((type.lanes for type in types if isinstance(type, ir.VectorType)), None)


def _only(mask: np.ndarray, values: Sequence[Value]) -> tuple[Value, ...]:
    return tuple(value[mask] if value.ndim else value for value in values)


def load(node: ir.Load, indices: Code) -> Code:
    lanes = _lanes(node)

    def run(env: Env) -> Value:
        place = indices(env)
        buffer = _checked_buffer(node, place, env)
        if lanes is None or env[MASK] is None:
            return buffer[place]
        mask, vector = lanes_on(env, lanes), np.zeros(lanes, buffer.dtype)
        vector[mask] = buffer[_only(mask, place)]
        return vector

    return run


def store(node: ir.Store, indices: Code, value: Code) -> Code:
    lanes = _lanes(node)

    def run(env: Env) -> None:
        stored, place = value(env), indices(env)
        buffer = _checked_buffer(node, place, env)
        if lanes is None or env[MASK] is None:
            buffer[place] = stored
        else:
            mask = lanes_on(env, lanes)
            buffer[_only(mask, place)] = _only(mask, [stored])[0]

    return run
