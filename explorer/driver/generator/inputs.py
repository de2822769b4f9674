"""Awkward arguments for any function: infinities, NaN, -0.0, negative odd numbers and extremes."""

import math
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from explorer import dtypes, ir
from explorer.errors import ArgumentError
from explorer.runtime import Variant

# `choose(label, n)` gives a number below `n`. Zero always leads to the simplest value.
Choose = Callable[[str, int], int]

_ORDINARY = (1, 0, -1, 2, 3, -3, -2, 5, -7)
_FRACTIONS = (0.5, -0.25, 1.5, -2.75)
_SPECIAL = (math.inf, math.nan, -0.0, -math.inf, 0.0)
_ROUNDING = (0.1, 1e30, 1e-30, 16777216.0)
_SIZES = (1, 2, 3, 5, 19)
_DATA_DEPTH = 4
_DISTINCT = 48  # elements that are chosen for one tensor; a larger one repeats them


def seeded_choices(seed: int | str) -> Choose:
    """Each label has its own stream, so that dropping one parameter leaves the others alone."""
    streams: dict[str, Random] = {}

    def choose(label: str, count: int) -> int:
        if label not in streams:
            streams[label] = Random(f"{seed} {label}")
        return streams[label].randrange(count)

    return choose


def awkward_inputs(
    module: ir.Module, function: str, choose: Choose, rounding: bool = True
) -> list[Any]:
    """Arguments for a function or kernel. With `rounding`, floats that lose digits when added."""
    definition = module[function]
    params = definition.interface.params if isinstance(definition, ir.Kernel) else definition.params
    maker = _Maker(module, choose, rounding)
    sizes = {var for param in params for var in ir.types.type_dims(param.type)}
    return [
        np.int64(maker.size(p)) if p in sizes else maker.value(ir.type_of(p), p.name, 0)
        for p in params
    ]


class _Maker:
    def __init__(self, module: ir.Module, choose: Choose, rounding: bool) -> None:
        self.module = module
        self.choose = choose
        self.rounding = rounding
        self.sizes: dict[ir.Var, int] = {}

    def size(self, var: ir.Var) -> int:
        if var not in self.sizes:
            self.sizes[var] = _SIZES[self.choose(f"size {var.name}", len(_SIZES))]
        return self.sizes[var]

    def value(self, type: ir.Type, label: str, depth: int) -> Any:
        match type:
            case ir.TensorType(dtype, shape) | ir.BufferType(dtype, shape):
                extents = [max(int(str(ir.dims.substitute(d, self.size))), 0) for d in shape]
                array = self.tensor(dtype, extents, label)
                return array if shape or isinstance(type, ir.BufferType) else array[()]
            case ir.TupleType(fields, spelling, keys):
                items = [self.value(field, label, depth) for field in fields]
                if spelling == "record":
                    return dict(zip(keys, items, strict=True))
                return items if spelling == "list" else tuple(items)
            case ir.DataType():
                return self.data(type, label, depth)
        if isinstance(type, ir.TypeVar) or type == ir.ANY:
            return self.value(ir.TensorType("f32"), label, depth)
        raise ArgumentError(f"no input of type {type} can be made up for `{label}`")

    def tensor(self, dtype: str, shape: list[int], label: str) -> np.ndarray:
        count = math.prod(shape)
        if count * dtypes.itemsize(dtype) > 2**28:
            raise ArgumentError(f"`{label}` is too large to make up an input for")
        pool = self.pool(dtype, awkward=self.choose(label, 3) > 0)
        chosen = [pool[self.choose(label, len(pool))] for _ in range(min(count, _DISTINCT))]
        return np.resize(np.array(chosen, dtypes.NUMPY[dtype]), shape)

    def pool(self, dtype: str, awkward: bool) -> tuple[Any, ...]:
        if dtype == "bool":
            return False, True
        if dtype in dtypes.FLOATS:
            special = (*_SPECIAL, *_SPECIAL, *_ROUNDING * self.rounding)
            return *_ORDINARY[:5], *special * awkward, *_ORDINARY[5:], *_FRACTIONS
        info = np.iinfo(dtypes.NUMPY[dtype])
        extremes = (info.max, info.min, info.max - 1, info.min + 1, info.bits)
        return *(n for n in _ORDINARY if n >= info.min), *extremes * awkward

    def data(self, type: ir.DataType, label: str, depth: int) -> Any:
        definition = next(data for data in self.module.data if data.name == type.name)
        constructors = sorted(definition.constructors, key=lambda pair: _data_fields(pair[1]))
        if [name for name, _ in constructors] == ["Nil", "Cons"] and len(type.args) == 1:
            return [
                self.value(type.args[0], label, depth + 1) for _ in range(self.choose(label, 5))
            ]
        if depth > 4 * _DATA_DEPTH:
            raise ArgumentError(f"no finite value of type {type} was found for `{label}`")
        name, fields = constructors[self.choose(label, len(constructors)) * (depth < _DATA_DEPTH)]
        given = ir.Substitution(types=dict(zip(definition.type_params, type.args, strict=True)))
        return Variant(name, [self.value(given.type(t) or t, label, depth + 1) for t in fields])


def _data_fields(fields: tuple[ir.Type, ...]) -> int:
    return sum(isinstance(part, ir.DataType) for t in fields for part in ir.types.walk_type(t))
