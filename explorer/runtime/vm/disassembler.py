"""Bytecode as text."""

from collections.abc import Iterator

import numpy as np

from explorer.runtime.buffers import describe
from explorer.runtime.types import read_type
from explorer.runtime.vm.bytecode import BytecodeFunction, Instruction, is_arithmetic


def show_operand(function: BytecodeFunction, operand: int) -> str:
    if operand >= 0:
        return f"r{operand}"
    value = function.constants[operand]
    return f"c{~operand}:{describe(value)}" if isinstance(value, np.ndarray) else str(value)


def _name(text: str) -> str:
    return text if text.isidentifier() else repr(text)


def _operation(function: BytecodeFunction, instruction: Instruction) -> str:
    opcode, settings = instruction.opcode, instruction.settings
    operands = [show_operand(function, operand) for operand in instruction.operands]
    listed = ", ".join(operands)
    match opcode, settings:
        case "call" | "tail_call" | "call_kernel" | "make_closure" | "make_data", (name, *_):
            return f"{opcode} {_name(name)}({listed})"
        case "call_closure" | "tail_call_closure", _:
            return f"{opcode} {operands[0]}({', '.join(operands[1:])})"
        case "make_tuple", ("record", keys):
            pairs = (f"{key!r}: {operand}" for key, operand in zip(keys, operands, strict=True))
            return f"{opcode} {{{', '.join(pairs)}}}"
        case "make_tuple", (spelling, _):
            return f"{opcode} [{listed}]" if spelling == "list" else f"{opcode} ({listed})"
        case "alloc_tensor" | "view_storage", (dtype, zeroed):
            storage = f"{operands.pop(0)}, " if opcode == "view_storage" else ""
            return f"{opcode} {storage}{dtype}[{', '.join(operands) or '()'}]" + ", zeroed" * zeroed
        case "call_packed" | "match_cast", (*symbol, record, names):
            count = len(operands) - len(names)
            values = ", ".join(operands[:count])
            sizes = [f"{name}={size}" for name, size in zip(names, operands[count:], strict=True)]
            subject = f"{symbol[0]!r}({values})" if symbol else values
            return ", ".join([f"{opcode} {subject} -> {read_type(record)}", *sizes])
        case "print", (format,) if format is not None:
            operands = [operands.pop(0) if item is None else repr(item) for item in format]
        case "assert", (message,) if message:
            operands.append(repr(message))
        case "get_field" | "get_data_field" | "get_dim" | "has_tag", (setting,):
            operands.append(_name(setting) if opcode == "has_tag" else str(setting))
        case _ if is_arithmetic(opcode):
            opcode = ".".join((opcode, *settings))
    operands += [function.labels[target] for target in instruction.targets]
    return f"{opcode} {', '.join(operands)}".rstrip()


def show_instruction(function: BytecodeFunction, instruction: Instruction) -> str:
    text = _operation(function, instruction)
    return text if instruction.result is None else f"r{instruction.result} = {text}"


def disassemble(function: BytecodeFunction) -> Iterator[tuple[str, int | None]]:
    """Each line of the function, with the position of its instruction if it has one."""
    params = ", ".join(f"r{index} {_name(name)}" for index, name in enumerate(function.params))
    count = f"{function.register_count} register{'s' * (function.register_count != 1)}"
    yield f"function {_name(function.name)}({params}):  ; {count}", None
    for position, instruction in enumerate(function.instructions):
        if position in function.labels:
            yield f"{function.labels[position]}:", None
        text = f"    {show_instruction(function, instruction)}"
        yield (f"{text:<42}  ; {_name(instruction.note)}" if instruction.note else text), position
