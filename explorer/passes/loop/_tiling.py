"""The three recipes of `tile_loops`, each a few schedule primitives chosen by how a nest reads."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from math import prod
from typing import Any

from explorer import dtypes, ir
from explorer.analysis.dependence import Access, Scope, accesses
from explorer.errors import ScheduleError
from explorer.passes.loop._costs import Machine, is_contiguous, is_strided, moves_with, rounds
from explorer.passes.remarks import remark
from explorer.runtime import host
from explorer.schedule.cache import cache_write
from explorer.schedule.distribute import distribute
from explorer.schedule.nests import apply_at, declared_in, in_body, loops_in, perfect_nest
from explorer.schedule.pack import pack
from explorer.schedule.pad import pad
from explorer.schedule.reorder import reorder
from explorer.schedule.split import halves, split

_ADDS_IN_FLIGHT = 10  # two units, each of which takes four or five cycles over a multiply-add
_COMBINING_CYCLES = 12  # to add up the lanes of a vector
_MAX_ROWS = 8  # each needs a general register for its address
_ROWS_PER_PANEL = 512  # at least, so that packing is a small part of the work
_PANELS_PER_ROW_PACKING = 8
_FEW_ROWS = 3
_LARGE_OPERAND = 2**16  # elements
_STRIP_BYTES = 2048  # long enough for the processor to see the stream, and fetch ahead
_LONE_STRIP_BYTES = 8192  # longer is quicker still, where no threads need strips to share
_ROWS_PER_STRIP = 8
_PATCH = (256, 8)  # each column is a cache line, and these may all fall into one set of eight


@dataclass(frozen=True)
class _Tile:
    """`rows` by `columns` accumulators. The columns will be the lanes of vectors."""

    row: ir.Var
    column: ir.Var
    rows: int
    columns: int


class Tiler:
    """Tiles the nest that starts at `loop`. A primitive that is refused raises `ScheduleError`."""

    def __init__(self, loop: ir.For, scope: Scope, machine: Machine, cache_bytes: int) -> None:
        self.root, self.scope, self.machine, self.cache_bytes = loop, scope, machine, cache_bytes
        self.body: ir.Body = (loop,)
        self.nest = perfect_nest(loop)
        self.found = accesses(self.body, scope)
        self.rounds = {each.var: rounds(each, scope) for each in loops_in(loop)}

    def run(self, registers: bool = True) -> ir.Body | None:
        """The new nest, or None if no recipe suits it."""
        depth = max((len(access.loops) for access in self.found), default=0)
        hot = [access for access in self.found if len(access.loops) == depth]
        reads = [access for access in hot if not access.writes and not access.reduction]
        reads = [access for access in reads if access.indices]
        update = next((access for access in hot if access.writes and access.reduction), None)
        outputs = [] if update is None else self.output_loops(update)
        if update is not None and outputs and len(outputs) < depth:
            if registers and (tile := self.best_tile(outputs, reads, update)):
                self.block_registers(tile, outputs, reads, update)
                self.skip_tiles_for_few_rows(tile)
            else:
                self.walk_along_rows(outputs, reads, update)
        elif len(self.nest) == depth:
            self.block_patches(hot)
        return None if self.body == (self.root,) else self.body

    def output_loops(self, update: Access) -> list[ir.Var]:
        """The outer loops, each of whose rounds has a total of its own."""
        if update.indices:
            return [loop.var for loop in self.nest if moves_with(update, loop.var)]
        is_private = update.place in declared_in(self.nest[-1].body[: self.epilogue_start()])
        return [loop.var for loop in self.nest] if is_private else []

    def epilogue_start(self, body: ir.Body | None = None) -> int:
        body = self.nest[-1].body if body is None else body
        return max((at + 1 for at, s in enumerate(body) if isinstance(s, ir.For)), default=0)

    # Primitives

    def apply(self, var: ir.Var, primitive: Callable[..., ir.Body], *args: Any) -> None:
        self.body = apply_at(self.body, self.scope, var, primitive, *args)

    def split(self, var: ir.Var, factor: int) -> tuple[list[ir.Var], ir.Var]:
        """The outer loop, unless one block covers everything, and the inner loop."""
        if self.static_rounds(var) in range(factor + 1):
            return [], var
        outer, inner = halves(var)
        self.apply(var, split, factor, outer, inner)
        return [outer], inner

    def static_rounds(self, var: ir.Var) -> ir.Dim | None:
        return self.scope.extent(next(loop for loop in loops_in(self.body) if loop.var is var))

    def reorder(self, order: list[ir.Var]) -> None:
        self.apply(
            next(loop.var for loop in loops_in(self.body) if loop.var in order), reorder, order
        )

    # A tile of accumulators, for a nest in which each operand serves many results

    def best_tile(self, outputs: list[ir.Var], reads: list[Access], update: Access) -> _Tile | None:
        """The two loops and the shape that take the fewest cycles for each multiply-add."""
        lanes = self.machine.lanes(ir.dtype_of(update.place.type))
        terms = prod(self.rounds.values()) // max(prod(self.rounds[var] for var in outputs), 1)
        stores = [access for access in self.found if access.writes and access.indices]
        costs: dict[_Tile, float] = {}
        for column, row in permutations(reversed(outputs[-4:]), 2):
            across = [read for read in reads if moves_with(read, column)]
            down = [read for read in reads if moves_with(read, row)]
            height, width = self.rounds[row], self.rounds[column]
            if not across or not down or set(across) & set(down) or min(height, width) < 2:
                continue
            packing = sum(2 / lanes if is_contiguous(read, column) else 1 for read in across)
            storing = sum(is_strided(store, column) for store in stores)
            for vectors in (2, 4, 1):
                # Beside the accumulators, registers hold a row of the panel and one broadcast.
                most = min((self.machine.registers - vectors - 1) // vectors, _MAX_ROWS, height)
                for rows in range(most, 0, -1):
                    cycles = max(rows * vectors, _ADDS_IN_FLIGHT) / 2 + (rows + vectors) / 8
                    tiles = -(-height // rows) * -(-width // (vectors * lanes))
                    cost = tiles * cycles / (height * width) + packing / height
                    costs[_Tile(row, column, rows, vectors * lanes)] = cost + storing / max(
                        terms, 1
                    )
        best = min(costs, key=costs.__getitem__, default=None)
        # With no tile, each result is a dot product. That is better where too little is shared.
        innermost = loops_in(self.root)[-1].var
        if best and not any(is_strided(read, innermost) for read in reads):
            length = max(self.rounds[innermost], 1)
            if len(reads) / min(lanes, length) + _COMBINING_CYCLES / length < costs[best]:
                return None
        return best

    def block_registers(
        self, tile: _Tile, outputs: list[ir.Var], reads: list[Access], update: Access
    ) -> None:
        if update.indices:  # `C[i, j] += ...`: give the total a variable first
            self.reorder(outputs + [loop.var for loop in self.nest if loop.var not in outputs])
            self.apply(outputs[-1], in_body, cache_write, update.place)
        # A block of rows stays in the cache while each panel passes over it.
        terms = prod(self.rounds[var] for var in self.rounds if var not in outputs)
        row_bytes = max(terms, 1) * dtypes.itemsize(str(ir.dtype_of(update.place.type)))
        block = max(self.cache_bytes // 2 // row_bytes, _ROWS_PER_PANEL)
        height = self.static_rounds(tile.row)
        blocks: list[ir.Var] = []
        row_tiles, row = self.split(tile.row, tile.rows)
        if not isinstance(height, int) or height > 1.5 * block:
            names = (ir.size_var(f"{tile.row.name}_block"), ir.evolve(row_tiles[0]))
            self.apply(row_tiles[0], split, -(-block // tile.rows), *names)
            blocks, row_tiles = [names[0]], [names[1]]
        panels, column = self.split(tile.column, tile.columns)
        others = [var for var in outputs if var not in (tile.row, tile.column)]
        around_panel = [*others, *blocks, *panels]
        self.reorder([*around_panel, *row_tiles, row, column])
        remark(
            "register_tile",
            f"{tile.rows} rounds of `{tile.row.name}` by {tile.columns} of `{tile.column.name}` are"
            " summed together, so each value that is loaded serves a whole row or column of them",
            self.root,
        )
        across = [read for read in reads if moves_with(read, tile.column)]
        ragged = not panels and self.rounds[tile.column] < tile.columns
        wanted = [read for read in across if row_tiles or ragged or is_strided(read, tile.column)]
        for buffer in dict.fromkeys(read.place for read in wanted):
            self.pack(buffer, around_panel, column, tile.columns)
        # Rows that lie side by side in memory would use a small part of each cache line.
        term = [loop.var for loop in update.loops if isinstance(loop, ir.For)]
        term = [var for var in term if var not in outputs][-1:]
        if self.rounds[tile.column] >= _PANELS_PER_ROW_PACKING * tile.columns:
            wanted = [r for r in reads if is_contiguous(r, tile.row) and is_strided(r, *term)]
            for buffer in dict.fromkeys(read.place for read in wanted):
                self.pack(buffer, [*others, *blocks], row, tile.rows)
        self.set_epilogue_apart(row, column, tile)

    def skip_tiles_for_few_rows(self, tile: _Tile) -> None:
        """Packing an operand takes as long as three rows that stream over it, as it lies."""
        height = self.scope.extent(self.root)
        if self.root.var is not tile.row or height is None or isinstance(height, int):
            return
        if prod(self.rounds.values()) < self.rounds[tile.row] * _LARGE_OPERAND:
            return  # the operand is small, and so is what could be saved
        copy = Tiler(ir.clone(self.root), self.scope, self.machine, self.cache_bytes)
        with suppress(ScheduleError):
            if streaming := copy.run(registers=False):
                few = ir.inherit_spans(ir.from_dim(height) <= _FEW_ROWS, self.root.spans)
                self.body = (ir.Branch(few, streaming, self.body, spans=self.root.spans),)
                message = f"if `{few}` when it runs, a panel would not pay, so a copy has none"
                remark("few_rows", message, self.root)

    def pack(self, buffer: ir.Var, around: list[ir.Var], column: ir.Var, width: int) -> None:
        try:
            if around:
                self.apply(around[-1], in_body, pack, buffer, column, width)
            else:
                self.body = pack(self.body, self.scope.entering(self.body), buffer, column, width)
        except ScheduleError as refusal:
            remark("pack_panel", refusal.message, self.root, applied=False)
        else:
            message = f"`{buffer.name}` is copied into a panel, in the order in which it is read"
            remark("pack_panel", message, self.root)

    def set_epilogue_apart(self, row: ir.Var, column: ir.Var, tile: _Tile) -> None:
        """Sum a whole tile into scratch, and then finish only the results that exist.

        So the edges need no second copy of the inner loop, and unrolling copies no epilogue.
        """
        before = declared_in(self.body)

        def cut(loop: ir.For, scope: Scope) -> ir.Body:
            if loop.var is row:
                return distribute(loop, scope, [len(loop.body) - 1])
            return distribute(loop, scope, [self.epilogue_start(loop.body)], slots=tile.columns)

        with suppress(ScheduleError):
            self.apply(column, cut)
            self.apply(row, cut)
            totals = declared_in(self.body) - before
            with suppress(ScheduleError):
                self.apply(row, pad, tile.rows, totals, True)
            self.apply(column, pad, tile.columns, totals, False)

    # Reductions that stride down columns

    def walk_along_rows(self, outputs: list[ir.Var], reads: list[Access], update: Access) -> None:
        """Keep a strip of totals in memory, and add a few rows to it at a time."""
        inner = [loop.var for loop in update.loops if isinstance(loop, ir.For)]
        column, term = outputs[-1], inner[-1]
        moving = [read for read in reads if moves_with(read, column)]
        dtype = str(ir.dtype_of(moving[0].place.type)) if moving else "f32"
        if (
            term in outputs
            or not moving
            or self.rounds[column] <= 4 * self.machine.lanes(dtype)  # a few registers hold them all
            or self.rounds[term] < 2 * _ROWS_PER_STRIP
            or not all(is_contiguous(read, column) and is_strided(read, term) for read in moving)
        ):
            return
        strip_bytes = _STRIP_BYTES if host.usable_cores() > 1 else _LONE_STRIP_BYTES
        _, strip = self.split(column, strip_bytes // dtypes.itemsize(dtype))
        steps, rows = self.split(term, _ROWS_PER_STRIP)
        self.reorder([*inner[inner.index(column) + 1 : -1], *steps, strip, rows])
        strip_loop = next(loop for loop in loops_in(self.body) if loop.var is strip)
        for total in {s.buffer: None for s in ir.statements(strip_loop) if isinstance(s, ir.Store)}:
            self.apply(strip, in_body, cache_write, total)
        message = f"`{column.name}` is inside blocks of `{term.name}`, so {moving[0]} streams"
        remark("interchange", message, self.root)

    # Transposes

    def block_patches(self, hot: list[Access]) -> None:
        """Where the innermost loop strides, use the rest of each cache line before it is gone."""
        variables = [loop.var for loop in self.nest]
        last = variables[-1]
        strided = [access for access in hot if is_strided(access, last)]
        along = [var for var in variables if any(is_contiguous(access, var) for access in strided)]
        if not along:
            return
        other = along[-1]
        rest = [var for var in variables if var not in (other, last)]
        if not any(is_contiguous(access, last) for access in hot):
            self.reorder([*rest, last, other])
            message = f"`{other.name}` is now innermost, so {strided[0]} walks along memory"
            remark("interchange", message, self.root)
        elif self.rounds[last] > _PATCH[1] * (8 if self.rounds[last] % _PATCH[1] else 1):
            # A short last patch needs masks, which pay only beside several whole ones.
            rows, row = self.split(other, _PATCH[0])
            columns, column = self.split(last, _PATCH[1])
            self.reorder([*rest, *rows, *columns, row, column])
            message = f"{strided[0]} strides, so `{other.name}` and `{last.name}` go patch by patch"
            remark("cache_tile", message, self.root)
