"""The recipes of `tile_loops`, each a few schedule primitives chosen by how a nest reads."""

from contextlib import suppress

from explorer import ir
from explorer.errors import ScheduleError
from explorer.passes.loop._tiling.copies import block_patches, join_short_rows
from explorer.passes.loop._tiling.dots import block_dot_products
from explorer.passes.loop._tiling.nest import Nest
from explorer.passes.loop._tiling.registers import best_tile, block_registers
from explorer.passes.loop._tiling.strips import walk_along_rows
from explorer.passes.remarks import remark

__all__ = ["Nest", "tiled"]

_FEW_ROWS = 3
_LARGE_OPERAND = 2**16  # elements


def tiled(nest: Nest) -> ir.Body | None:
    """The new nest, or None if no recipe suits it. A refused primitive raises `ScheduleError`."""
    if nest.outputs and nest.terms:
        if block_dot_products(nest):
            pass
        elif tile := best_tile(nest):
            block_registers(nest, tile)
            if tile.row is nest.root.var:
                _skip_tiles_for_few_rows(nest)
        else:
            walk_along_rows(nest)
    elif len(nest.loops) == nest.depth:
        block_patches(nest)
        if not nest.changed:
            join_short_rows(nest)
    return nest.body if nest.changed else None


def _skip_tiles_for_few_rows(nest: Nest) -> None:
    """Packing an operand takes as long as three rows that stream over it, as it lies."""
    height = nest.scope.extent(nest.root)
    if height is None or isinstance(height, int):
        return
    if nest.product(var for var in nest.rounds if var is not nest.root.var) < _LARGE_OPERAND:
        return  # the operand is small, and so is what could be saved
    copy = Nest(ir.clone(nest.root), nest.scope, nest.machine)
    with suppress(ScheduleError):
        walk_along_rows(copy)
        if copy.changed:
            few = ir.inherit_spans(ir.from_dim(height) <= _FEW_ROWS, nest.root.spans)
            nest.body = (ir.Branch(few, copy.body, nest.body, spans=nest.root.spans),)
            message = f"if `{few}` when it runs, a panel would not pay, so a copy has none"
            remark("few_rows", message, nest.root)
