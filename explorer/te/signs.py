"""Which dimensions are sure to be at least 0, given that the extents of real tensors are."""

from collections.abc import Collection, Iterable

from explorer.ir import Dim, dims

_MAX_CASES = 6  # each `min` or `max` doubles the cases to prove


def at_least_zero(dim: Dim, extents: Collection[Dim], depth: int = _MAX_CASES) -> bool:
    """True only where it can be proved."""
    if isinstance(dim, int):
        return dim >= 0
    if any(isinstance(rest := dim - extent, int) and rest >= 0 for extent in extents):
        return True
    if not depth:
        return False

    def proved(other: Dim) -> bool:
        return at_least_zero(other, extents, depth - 1)

    for monomial, factor in dims.ordered_terms(dim):
        if len(monomial) != 1 or not isinstance(atom := monomial[0], dims.Apply):
            continue
        rest, left, right = dim - dims.of(atom) * factor, atom.left, atom.right
        if atom.op in ("minimum", "maximum"):
            enough = any if (atom.op == "maximum") == (factor > 0) else all
            return enough(proved(rest + side * factor) for side in (left, right))
        if isinstance(right, int) and right > 0:
            if atom.op == "remainder":
                return proved(rest + min(factor * (right - 1), 0))
            # `right * (left // right)` lies from `left - right + 1` to `left`. And `dim` is a
            # whole number, so it is enough that `right * dim` is above `-right`.
            nearest = left - right + 1 if factor > 0 else left
            return proved(rest * right + nearest * factor + right - 1)
    return dims.as_atom(dim) is None and all(
        factor > 0 and all(proved(dims.of(atom)) for atom in monomial)
        for monomial, factor in dim.terms.items()
    )


def sizes_in(extents: Iterable[Dim]) -> list[Dim]:
    """The variables of extents such as `m + n` or `2 * n + 1`, which are surely sizes themselves.

    That is a guess, so a kernel that relies on it checks them.
    """
    sums = [dims.terms(dim) for dim in extents if min(dims.terms(dim).values(), default=0) > 0]
    atoms = (atom for terms in sums for monomial in terms for atom in monomial)
    return [dims.of(atom) for atom in dict.fromkeys(atoms) if not isinstance(atom, dims.Apply)]


def smaller(a: Dim, b: Dim, extents: Collection[Dim]) -> Dim:
    """`min(a, b)`, with no `min` where the order is known."""
    if at_least_zero(b - a, extents):
        return a
    return b if at_least_zero(a - b, extents) else dims.minimum(a, b)


def larger(a: Dim, b: Dim, extents: Collection[Dim]) -> Dim:
    if at_least_zero(a - b, extents):
        return a
    return b if at_least_zero(b - a, extents) else dims.maximum(a, b)
