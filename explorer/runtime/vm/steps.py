"""What the instructions do, apart from jumps and calls.

Taking an instruction apart costs Python more than carrying it out. So each is decoded once, into
a step: a function, and the slots of the frame to apply it to. Where it can be, the function is
one of Python's own, such as `operator.add`, and then a step runs no Python code but the VM's loop.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer import dtypes
from explorer.errors import RunError
from explorer.runtime.allocator import Allocator
from explorer.runtime.blame import failed_assertion
from explorer.runtime.conversion import match_cast
from explorer.runtime.registry import call_registered
from explorer.runtime.types import read_type
from explorer.runtime.values import Ref, Value, Variant, make_tuple, print_values
from explorer.runtime.vm import scalars
from explorer.runtime.vm.bytecode import BytecodeFunction, Instruction

if TYPE_CHECKING:
    from explorer.runtime.vm.machine import Machine

Frame = list[Value]
# `function(frame[a], frame[b])`, `function(frame[a])`, or with neither slot, `function(frame)`.
Action = tuple[Callable[..., Value], int | None, int | None]


def gather(operands: Sequence[int]) -> Callable[[Frame], tuple[Value, ...]]:
    """A function that reads these operands from a frame."""
    if len(operands) == 1:
        (only,) = operands
        return lambda frame: (frame[only],)
    return operator.itemgetter(*operands) if operands else lambda frame: ()


def _allocation(
    allocator: Allocator, shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool
) -> Callable[[Frame], Value]:
    """Allocate tensors of one shape. For small ones, that is all in NumPy's hands."""
    nbytes = math.prod(shape) * dtype.itemsize
    make: Any = np.zeros if zeroed else np.empty

    def small(frame: Frame) -> Value:
        allocator.allocations += 1
        allocator.bytes_allocated += nbytes
        return make(shape, dtype)

    if 0 < nbytes < allocator.small_bytes and min(shape, default=1) > 0:
        return small
    return lambda frame: allocator.tensor(shape, dtype, zeroed)


def _symbolic_allocation(
    allocator: Allocator, operands: Sequence[int], dtype: np.dtype[Any], zeroed: bool
) -> Callable[[Frame], Value]:
    """A shape that is known only at run time is usually the same as it was the last time."""
    read = gather(operands)
    last: tuple[Any, Any] = None, None  # one pair, so that threads never see half of a change

    def allocate(frame: Frame) -> Value:
        nonlocal last
        shape, allocation = last
        if read(frame) != shape:
            shape = tuple(map(int, read(frame)))
            _, allocation = last = shape, _allocation(allocator, shape, dtype, zeroed)
        return allocation(frame)

    return allocate


def _view(storage: np.ndarray, shape: Sequence[Any], dtype: np.dtype[Any], zeroed: bool) -> Value:
    try:
        if -1 in shape:  # which NumPy would take as "whatever fits"
            raise ValueError
        view: np.ndarray = np.ndarray(shape, dtype, storage)
    except (TypeError, ValueError):
        raise RunError(
            f"a tensor of {dtypes.from_numpy(dtype)}{[*map(int, shape)]} does not fit "
            f"in a storage of {storage.size} bytes"
        ) from None
    if zeroed:
        view.fill(0)
    return view


def _write_ref(cell: Ref, value: Value) -> None:
    cell.value = value


def _assert(condition: Value, message: str) -> None:
    if not condition:
        raise failed_assertion(message)


def _sizes(names: Sequence[str], values: Sequence[Value]) -> dict[str, int]:
    """The dimensions that are named in a type follow the other operands."""
    return dict(zip(names, map(int, values[len(values) - len(names) :]), strict=True))


def decode(machine: Machine, function: BytecodeFunction, instruction: Instruction) -> Action:
    opcode, operands = instruction.opcode, instruction.operands
    allocator, data, read = machine.allocator, machine.data, gather(operands)

    def apply(meaning: Callable[..., Value]) -> Action:
        """`meaning(*operands)`"""
        if len(operands) in (1, 2):
            return meaning, operands[0], operands[1] if len(operands) == 2 else None
        return lambda frame: meaning(*read(frame)), None, None

    def build(make: Callable[[Any], Value]) -> Action:
        """`make(operands)`"""
        return lambda frame: make(read(frame)), None, None

    def copy(tensor: Value) -> Value:
        copied = allocator.tensor(tensor.shape, tensor.dtype, False)
        copied[...] = tensor
        return copied

    match opcode, *instruction.settings:
        case ("move",):
            return operator.itemgetter(operands[0]), None, None
        case "make_tuple", "tuple", _:
            return read, None, None
        case "make_tuple", spelling, keys:
            return build(lambda fields: make_tuple(fields, spelling, keys))
        case "get_field", index:
            return apply(operator.itemgetter(index))
        case "make_data", name:
            return lambda frame: Variant(name, read(frame)), None, None
        case "has_tag", name:
            return apply(lambda value: value.name == name)
        case "get_data_field", index:
            return apply(lambda value: value.fields[index])
        case "make_closure", name:
            return build(machine.closure_maker(name))
        case ("make_ref",):
            return apply(Ref)
        case ("read_ref",):
            return apply(operator.attrgetter("value"))
        case ("write_ref",):
            return apply(_write_ref)
        case "get_dim", axis:
            zero = np.int64(0)  # adding to one is the quickest way to make an i64
            return apply(lambda tensor: zero + tensor.shape[axis])
        case ("alloc_tensor", _, _) | ("alloc_storage",):
            name, clear = instruction.settings or ("u8", False)
            dtype = dtypes.NUMPY[name]
            if max(operands, default=-1) < 0:
                shape = tuple(int(function.constants[operand]) for operand in operands)
                return _allocation(allocator, shape, dtype, clear), None, None
            return _symbolic_allocation(allocator, operands, dtype, clear), None, None
        case "view_storage", name, zeroed:
            dtype = dtypes.NUMPY[name]
            return build(lambda values: _view(values[0], values[1:], dtype, bool(zeroed)))
        case ("copy_tensor",):
            return apply(copy)
        case ("to_buffer",):
            return apply(np.asarray)
        case ("to_scalar",):
            return apply(operator.itemgetter(()))
        case "call_kernel", name, None:
            return apply(machine.kernel(name))
        case "call_kernel", name, returns:
            kernel, scalar = machine.kernel(name), dtypes.NUMPY[returns].type
            return build(lambda args: scalar(kernel(*args)))
        case "call_packed", symbol, record, names:
            type, count = read_type(record), len(operands) - len(names)
            return build(lambda v: call_registered(symbol, v[:count], type, data, _sizes(names, v)))
        case "match_cast", record, names:
            type = read_type(record)
            return build(lambda values: match_cast(values[0], type, data, _sizes(names, values)))
        case "assert", message:
            return apply(lambda condition: _assert(condition, message))
        case "print", format:
            return build(lambda values: print_values(values, format))
    return apply(scalars.meaning(opcode, *instruction.settings))
