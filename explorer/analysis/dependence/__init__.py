"""Dependence analysis: which rounds of a loop touch the same element, and in what order.

`scope` turns indices into polynomials, `accesses` lists the reads and writes, `conflicts` asks
whether two of them can meet, and `loop_kinds` says which loops may run in another way.
"""

from explorer.analysis.dependence.accesses import Access, accesses, shared_accesses
from explorer.analysis.dependence.conflicts import (
    Conflict,
    carried_conflict,
    distribution_conflict,
    lockstep_conflict,
    permutation_conflict,
)
from explorer.analysis.dependence.loop_kinds import (
    check_kind,
    check_loop_kinds,
    jump_out_of,
    mark_loops_checked,
)
from explorer.analysis.dependence.scope import Scope, assigned_in, constant_bound

__all__ = [
    "Access",
    "Conflict",
    "Scope",
    "accesses",
    "assigned_in",
    "carried_conflict",
    "check_kind",
    "check_loop_kinds",
    "constant_bound",
    "distribution_conflict",
    "jump_out_of",
    "lockstep_conflict",
    "mark_loops_checked",
    "permutation_conflict",
    "shared_accesses",
]
