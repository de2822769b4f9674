"""Kernels that can be called from Python."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from explorer.errors import FormatError, RunError, did_you_mean
from explorer.runtime import host
from explorer.runtime.native.code import NativeCode, NativeKernel
from explorer.runtime.native.convention import TYPE_CODES, UNWRITABLE
from explorer.runtime.native.symbols import c_address

EXTERN_PREFIX = "c."  # `call_extern("cosf", ...)` calls `@c.cosf`, which no other name can be


class MachineCode(NamedTuple):
    """A kernel in memory. It is unloaded when the last reference to `library` goes."""

    library: Any
    address: int
    is_parallel: bool


def _fail(kernel: NativeKernel, status: int, first: int, second: int) -> None:
    if status != UNWRITABLE:
        raise kernel.checks[status - 1].error(first, second)
    what = f"`{kernel.name}` writes into `{kernel.params[first].name}`"
    if first == second:
        hint = "pass `copy_tensor(...)` of it, or call the kernel with `call_kernel`"
        raise RunError(f"{what}, but it was given a read-only tensor", hint=hint)
    hint = "pass `copy_tensor(...)` of one of them"
    raise RunError(f"{what}, which overlaps `{kernel.params[second].name}`", hint=hint)


def _load(kernel: NativeKernel) -> MachineCode:
    from explorer.runtime.native import jit, support

    imports = {}
    try:
        with jit.parsed(kernel.bitcode) as module:
            for name in [f.name for f in module.functions if f.is_declaration]:
                if name.startswith(EXTERN_PREFIX):
                    imports[name] = c_address(name.split(".")[1])
                elif name.startswith("explorer."):
                    provider = support.pool if name == "explorer.parallel" else support.helpers
                    imports[name] = provider()[name]
            machine = jit.host_machine()
            object_code = machine.emit_object(jit.retarget(module, machine))
        library = jit.link(object_code, imports, [kernel.symbol])
    except (RuntimeError, KeyError) as error:
        message = f"the native code of `{kernel.name}` cannot be loaded: {str(error).strip():.200}"
        raise FormatError(message, hint="compile the program again") from None
    return MachineCode(library, library[kernel.symbol], "explorer.parallel" in imports)


class Library:
    """Native code for this CPU. `threads` bounds a parallel loop; None means every usable core."""

    def __init__(self, code: NativeCode, threads: int | None = None) -> None:
        self.threads = threads or host.usable_cores()
        self._kernels = {kernel.name: kernel for kernel in code.kernels}

    def kernel(self, name: str) -> Callable[..., Any]:
        """A function of contiguous arrays and scalars. It owns its code, and raises `RunError`."""
        from explorer.runtime.native import jit, support

        if name not in self._kernels:
            hint = did_you_mean(name, self._kernels)
            raise RunError(f"there is no native code for the kernel `{name}`", hint=hint)
        kernel = self._kernels[name]
        with jit.lock:
            if not kernel.loaded:
                kernel.loaded.append(_load(kernel))
            (loaded,) = kernel.loaded
            if loaded.is_parallel:
                support.start_workers(self.threads - 1)
            codes = bytes(TYPE_CODES[param.code] | param.is_written << 7 for param in kernel.params)
            function: Callable[..., Any] = support.builtin(
                loaded.address, codes, self.threads, partial(_fail, kernel)
            )
        return function
