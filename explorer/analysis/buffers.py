"""Which of its buffers a kernel may write."""

from typing import NamedTuple

from explorer import ir


class _Accesses(NamedTuple):
    """What one kernel's own statements do with its parameters, which are given by position."""

    written: frozenset[int]
    handed_on: tuple[tuple[int, str, int], ...]  # each with its callee, and its position there


def written_params(kernel: ir.Kernel, module: ir.Module) -> frozenset[int]:
    """The positions in `kernel.interface.params` of the buffers that a call may change."""
    return _written_params(module, kernel)


@ir.memoized
def _written_params(module: ir.Module, kernel: ir.Kernel) -> frozenset[int]:
    # Kernels may call each other in a cycle, so grow the answers until they stop changing.
    names = sorted(ir.reachable(module, ir.referenced_globals(kernel)))
    kernels = {name: found for name in names if isinstance(found := module[name], ir.Kernel)}
    kernels[kernel.name] = kernel
    written = {name: set(_accesses(each).written) for name, each in kernels.items()}
    changed = True
    while changed:
        changed = False
        for name, each in kernels.items():
            for own, callee, position in _accesses(each).handed_on:
                if own not in written[name] and position in written.get(callee, ()):
                    written[name].add(own)
                    changed = True
    return frozenset(written[kernel.name])


@ir.memoized
def _accesses(kernel: ir.Kernel) -> _Accesses:
    params = kernel.interface.params
    origin: dict[ir.Node, int] = {
        param: position
        for position, param in enumerate(params)
        if isinstance(param.type, ir.BufferType)
    }
    # A packed kernel unpacks each buffer into a variable of the parameter's name.
    by_name = {params[position].name: position for position in origin.values()}
    if kernel.packed:
        origin |= {p: by_name[p.name] for p in kernel.params if p.name in by_name}
    written: set[int] = set()
    handed_on = []
    for node in ir.post_order(kernel.body):
        match node:
            case ir.Let(var, value) if isinstance(var.type, ir.BufferType):
                if value in origin:
                    origin[var] = origin[value]
                elif kernel.packed and ir.op_name(value) != "alloc" and var.name in by_name:
                    origin[var] = by_name[var.name]
            case ir.Store(buffer) if buffer in origin:
                written.add(origin[buffer])
            case ir.Call(ir.GlobalVar(name), args):
                handed_on += [(origin[a], name, at) for at, a in enumerate(args) if a in origin]
            case ir.Call(ir.Op("call_extern"), args):  # C may do anything with a pointer
                written.update(origin[arg] for arg in args if arg in origin)
    return _Accesses(frozenset(written), tuple(handed_on))
