"""Inputs made from a signature, the same every time."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from explorer import dtypes, ir, limits
from explorer.analysis.typing.exhaustive import constructor_fields
from explorer.errors import ArgumentError
from explorer.ir import dims
from explorer.ir.types import type_dims
from explorer.runtime import Variant

_SIZES = (4, 3, 5, 6, 7, 2, 8, 9)  # distinct, so that a swapped axis shows
_DATA_DEPTH = 3
_LARGEST_INPUT = limits.ALLOCATION_BYTES // 16


class InputMaker:
    def __init__(self, module: ir.Module, seed: int, sizes: dict[ir.Var, int]) -> None:
        self.module = module
        self.random = np.random.default_rng(seed)
        self.sizes = sizes

    def tensor(self, dtype: str, shape: tuple[int, ...]) -> Any:
        if min(shape, default=0) < 0 or math.prod(shape) * dtypes.itemsize(dtype) > _LARGEST_INPUT:
            raise ArgumentError(
                f"no input is made for a tensor of shape {shape}", hint="pass the inputs yourself"
            )
        values: Any
        if dtype in dtypes.FLOATS:
            values = self.random.standard_normal(shape, np.float32)
            # Like a network's weights, so that sums over the first axis stay near 1.
            values = (
                values / math.sqrt(shape[0])
                if len(shape) > 1 and shape[0] > 16
                else values.round(2)
            )
        else:
            values = (
                self.random.integers(0, 2, shape)
                if dtype == "bool"
                else self.random.integers(1, 3 if shape else 7, shape, np.int8)
            )
        array = np.array(values, dtypes.NUMPY[dtype])
        return array if shape else array[()]

    def value(self, type: ir.Type, depth: int = 0) -> Any:
        match type:
            case ir.TensorType(dtype, shape) | ir.BufferType(dtype, shape):
                made = self.tensor(
                    dtype, tuple(cast(int, dims.substitute(dim, self.sizes.get)) for dim in shape)
                )
                return np.asarray(made) if isinstance(type, ir.BufferType) else made
            case ir.TupleType(fields, spelling, keys):
                values = [self.value(field, depth) for field in fields]
                return (
                    dict(zip(keys, values, strict=True))
                    if spelling == "record"
                    else values
                    if spelling == "list"
                    else tuple(values)
                )
            case ir.DataType("List", (item,)) if "Cons" in self.module.constructors:
                return [self.value(item, depth + 1) for _ in range(max(_DATA_DEPTH - depth, 0))]
            case ir.DataType(name, args) if depth < 4 * _DATA_DEPTH:
                data = next(data for data in self.module.data if data.name == name)
                choices = {
                    c: constructor_fields(self.module, c, args) for c, _ in data.constructors
                }

                # Branch while the value is shallow, and then take the quickest way out.
                def weight(constructor: str) -> tuple[int, int]:
                    fields = choices[constructor]
                    return sum(isinstance(field, ir.DataType) for field in fields), len(fields)

                chosen = (max if depth < _DATA_DEPTH else min)(choices, key=weight)
                return Variant(chosen, [self.value(field, depth + 1) for field in choices[chosen]])
            case ir.TypeVar():
                return self.tensor("f32", ())
            case _ if type == ir.ANY:
                return self.tensor("f32", _SIZES[:1])
            case _ if type == ir.HANDLE:
                return 0
        raise ArgumentError(
            f"no input can be made of type {type}",
            hint="pass the inputs yourself, or add a `main` that calls this function",
        )


def seeded_inputs(
    module: ir.Module,
    function: str | None = None,
    sizes: Mapping[str, int] | None = None,
    seed: int = 0,
) -> tuple[Any, ...]:
    """Arguments for the entry, or for `function`. `sizes` fixes some symbolic dimensions."""
    if (name := function or module.entry) is None:
        raise ArgumentError(
            "the module exports no function to call", hint="define one named `main`"
        )
    definition = module[name]
    params = definition.interface.params if isinstance(definition, ir.Kernel) else definition.params
    params = tuple(p for p in params if (p.name, p.type) != ("device_api_context", ir.HANDLE))
    symbols = dict.fromkeys(dim for param in params for dim in type_dims(param.type))
    chosen = {
        var: (sizes or {}).get(
            var.name, _SIZES[position] if position < len(_SIZES) else position + 2
        )
        for position, var in enumerate(symbols)
    }
    maker = InputMaker(module, seed, chosen)
    return tuple(np.int64(chosen[p]) if p in chosen else maker.value(ir.type_of(p)) for p in params)
