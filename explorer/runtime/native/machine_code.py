"""From an LLVM module to object code, on several threads at once.

llvmlite holds one lock around all of LLVM. LLVM itself needs none between threads that share no
context and no target machine, so this one long call goes around it. That takes llvmlite's private
interface. If a later version changes that, the public one serves, one thread at a time.
"""

import ctypes
from typing import Any

from llvmlite import binding

from explorer.runtime.native import jit

_spare_machines: list[Any] = []


def emit_object(module: Any) -> bytes:
    """Machine code for this CPU. Each thread needs a module and a context of its own."""
    try:
        machine = _spare_machines.pop()
    except IndexError:
        machine = jit.new_machine()
    jit.retarget(module, machine)
    object_code = _emit_unlocked(machine, module) or machine.emit_object(module)
    _spare_machines.append(machine)
    return object_code


def _emit_unlocked(machine: Any, module: Any) -> bytes | None:
    """What `machine.emit_object` does, or None if llvmlite is not built as this expects."""
    try:
        ffi = binding.ffi
        emit = ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
        start, size = ffi.lib.LLVMPY_GetBufferStart, ffi.lib.LLVMPY_GetBufferSize
        dispose, message = ffi.lib.LLVMPY_DisposeMemoryBuffer, ffi.OutputString
        text = ctypes.POINTER(ctypes.c_char_p)
        expected = [ffi.LLVMTargetMachineRef, ffi.LLVMModuleRef, ctypes.c_int, text]
        if list(emit.argtypes or ()) != expected or emit.restype is not ffi.LLVMMemoryBufferRef:
            return None
    except AttributeError:
        return None
    with message() as error:
        if not (buffer := emit(machine, module, 1, error)):
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(start(buffer), size(buffer))
    finally:
        dispose(buffer)
