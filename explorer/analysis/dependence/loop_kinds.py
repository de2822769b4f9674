"""Checking that `parallel`, `vectorized` and `unrolled` loops give the result of plain ones.

Independence is proved axis by axis, so the proof cannot always be made again once indices are
flat. A pass that lowers a checked kernel records this as `@attrs(loops_checked=True)`, and the
proof about buffers is then taken on trust. All the rest is still checked, and the back end
checks bounds for itself, so a false claim can give a wrong number but never a crash.
"""

from explorer import ir
from explorer.analysis.dependence.accesses import OUTSIDE
from explorer.analysis.dependence.conflicts import carried_conflict, lockstep_conflict
from explorer.analysis.dependence.scope import Scope, assigned_in, constant_bound
from explorer.errors import DiagnosticError

LOOPS_CHECKED = "loops_checked"


@ir.memoized
def _has_marked_loops(kernel: ir.Kernel) -> bool:
    return any(isinstance(s, ir.For) and s.kind != "range" for s in ir.statements(kernel))


def mark_loops_checked(kernel: ir.Kernel) -> ir.Kernel:
    """Record that the kernel's marked loops, if it has any, were proved legal before lowering."""
    return ir.with_attr(kernel, LOOPS_CHECKED, _has_marked_loops(kernel) or None)


def check_loop_kinds(kernel: ir.Kernel, module: ir.Module) -> None:
    """Raise DiagnosticError at the first loop of a typed kernel that cannot run as it is marked."""
    if not _has_marked_loops(kernel):
        return
    trusted = bool(kernel.attrs.get(LOOPS_CHECKED))

    def visit(body: ir.Body, scope: Scope) -> None:
        for statement in body:
            if isinstance(statement, ir.For) and statement.kind != "range":
                if trusted:
                    _check_structure(statement)
                else:
                    check_kind(statement, scope)
            for part in ("body", "then", "otherwise"):
                if inner := getattr(statement, part, ()):
                    visit(inner, scope if trusted else scope.within(statement, part))

    visit(kernel.body, Scope.of(kernel, module))


def check_kind(loop: ir.For, scope: Scope) -> None:
    """Raise DiagnosticError unless this one loop can run as it is marked."""
    if loop.kind == "unrolled" and constant_bound(scope.extent(loop)) is None:
        hint = "split off a loop with a fixed number of rounds, and unroll that"
        raise _illegal(loop, "its number of rounds is not known until it runs", hint)
    conflict = None
    if loop.kind == "parallel":
        conflict = carried_conflict(loop, scope)
    elif loop.kind == "vectorized":
        conflict = lockstep_conflict(loop, scope, lanes=True)
    if conflict:
        hint = "use `range`, or mark a loop whose rounds each write elements of their own"
        if conflict.earlier.place is OUTSIDE:
            hint = "a C function may do anything, so its calls stay in order; use `range`"
        elif loop.kind == "parallel" and conflict.earlier.reduction and conflict.later.reduction:
            hint = "this loop is a reduction: mark a loop over the results, or use `vectorized`"
        raise _illegal(loop, str(conflict), hint)
    _check_structure(loop)


def _check_structure(loop: ir.For) -> None:
    if loop.kind == "unrolled":
        return
    if (jump := jump_out_of(loop, allow_continue=True)) is not None:
        reason = f"`{jump}` in one round decides whether the later rounds run"
        raise _illegal(loop, reason, "use `range`, or `continue`")
    if loop.kind == "parallel" and (assigned := assigned_in(loop.body)):
        outer = assigned - {s.var for s in ir.statements(loop) if isinstance(s, ir.Let)}
        if outer:
            name = min(var.name for var in outer)
            raise _illegal(loop, f"its rounds share the variable `{name}`", "use `range`")


def _illegal(loop: ir.For, reason: str, hint: str) -> DiagnosticError:
    return DiagnosticError(
        f"loop `{loop.var.name}` cannot be {loop.kind}: {reason}", loop.spans, hint
    )


def jump_out_of(loop: ir.For | ir.While, allow_continue: bool = False) -> ir.Stmt | None:
    """A `return` in the loop, or a `break` or `continue` that is the loop's own."""
    own = ir.Break if allow_continue else (ir.Break, ir.Continue)
    stack = [(statement, True) for statement in reversed(loop.body)]
    while stack:
        statement, direct = stack.pop()
        if isinstance(statement, ir.Return) or (direct and isinstance(statement, own)):
            return statement
        if isinstance(statement, ir.Branch):
            stack += [(inner, direct) for inner in (*statement.then, *statement.otherwise)]
        elif isinstance(statement, ir.For | ir.While):
            stack += [(inner, False) for inner in statement.body]
    return None
