"""Where tensors' memory comes from, and how much of it has been asked for.

The operating system hands out a large block as untouched pages, and the first write to each is
a page fault. That can cost more than the kernel that fills it. So large blocks are lent: when
the last array that views one is gone, the block waits here for the next request of its size.
"""

from __future__ import annotations

import math
import threading
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer import limits
from explorer.errors import ArgumentError, RunError
from explorer.runtime.buffers import Buffer, BufferView, plain_array

ALIGNMENT = 64  # a cache line, and the widest vector
SMALL_BYTES = 32 * 2**10  # below this, NumPy's allocator is quicker than any bookkeeping
SPARE_BYTES = 256 * 2**20  # the most that waits for reuse
SPARE_BLOCKS = 64
_BYTE = np.dtype(np.uint8)


@dataclass(frozen=True)
class Statistics:
    """`live_bytes` and `peak_bytes` leave out the VM's small tensors, unless there is a limit."""

    allocations: int
    bytes_allocated: int
    live_bytes: int
    peak_bytes: int
    reuses: int
    spare_bytes: int


class _Loan:
    """Arrays that view a block keep its loan alive, so the loan ends when the last one goes."""

    __slots__ = ("__array_interface__", "block", "lender")

    def __init__(self, block: _Block, lender: Allocator, interface: dict[str, Any]) -> None:
        self.block, self.lender, self.__array_interface__ = block, lender, interface

    def __del__(self) -> None:
        self.lender._take_back(self.block)


class _Block:
    __slots__ = ("address", "memory", "size")

    def __init__(self, size: int, zeroed: bool) -> None:
        memory = (np.zeros if zeroed else np.empty)(size + ALIGNMENT, _BYTE)
        start = memory.__array_interface__["data"][0]
        self.memory = memory
        self.size, self.address = size, start + -start % ALIGNMENT


class Allocator:
    """Makes buffers. With a `limit`, it refuses to have more than that many bytes live."""

    def __init__(self, limit: int | None = None) -> None:
        self.limit = limit
        # A request below this size goes straight to NumPy, and is only counted.
        self.small_bytes = SMALL_BYTES if limit is None else 0
        self.allocations = self.bytes_allocated = 0
        self._live = self._peak = self._reuses = self._spare_bytes = 0
        self._returned: deque[_Block] = deque()
        self._spare: list[_Block] = []  # oldest first
        self._lock = threading.Lock()

    def allocate(self, nbytes: int) -> Buffer:
        """A buffer of `nbytes` zeros, aligned to 64 bytes."""
        if not isinstance(nbytes, int | np.integer) or nbytes < 0:
            raise ArgumentError(f"a buffer's size is a whole number of bytes, not {nbytes!r}")
        if nbytes > limits.ALLOCATION_BYTES:
            raise RunError(
                f"{nbytes:,} bytes were asked for, "
                f"and the limit for one buffer is {limits.ALLOCATION_BYTES:,}"
            )
        return Buffer(self._lend((int(nbytes),), _BYTE, int(nbytes), zeroed=True))

    def allocate_copy(self, array: Any) -> BufferView:
        """A new buffer that holds a copy of `array`, viewed with its shape and dtype."""
        array = plain_array(array)
        copy = self._lend(array.shape, array.dtype, array.nbytes, zeroed=False)
        copy[...] = array
        return BufferView(copy)

    def tensor(self, shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool) -> np.ndarray:
        """A new tensor for a running program."""
        if shape and min(shape) < 0:
            raise RunError(f"a tensor cannot have the shape {list(shape)}: a size is negative")
        nbytes = math.prod(shape) * dtype.itemsize
        if not 0 < nbytes < self.small_bytes:
            return self._lend(shape, dtype, nbytes, zeroed)
        self.allocations += 1
        self.bytes_allocated += nbytes
        return (np.zeros if zeroed else np.empty)(shape, dtype)

    @property
    def statistics(self) -> Statistics:
        with self._lock:
            self._collect()
            return Statistics(
                self.allocations,
                self.bytes_allocated,
                self._live,
                self._peak,
                self._reuses,
                self._spare_bytes,
            )

    def trim(self) -> None:
        """Give the blocks that wait for reuse back to the system."""
        with self._lock:
            self._collect()
            self._spare.clear()
            self._spare_bytes = 0

    def _take_back(self, block: _Block) -> None:
        self._returned.append(block)
        # The garbage collector may bring us here while this very thread holds the lock.
        if self._lock.acquire(blocking=False):
            try:
                self._collect()
            finally:
                self._lock.release()

    def _collect(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            self._live -= block.size
            if SMALL_BYTES <= block.size <= SPARE_BYTES:
                self._spare.append(block)
                self._spare_bytes += block.size
        while self._spare_bytes > SPARE_BYTES or len(self._spare) > SPARE_BLOCKS:
            self._spare_bytes -= self._spare.pop(0).size

    def _take_spare(self, nbytes: int) -> _Block | None:
        # The newest first: it is the likeliest to be in the cache.
        for index in reversed(range(len(self._spare))):
            if self._spare[index].size == nbytes:
                self._spare_bytes -= nbytes
                self._reuses += 1
                return self._spare.pop(index)
        return None

    def _lend(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], nbytes: int, zeroed: bool
    ) -> np.ndarray:
        # NumPy refuses huge extents even where another extent is 0.
        if (nbytes or math.prod(filter(None, shape)) >> 28) > limits.ALLOCATION_BYTES:
            raise RunError(
                f"a tensor of shape {list(shape)} takes {nbytes:,} bytes, "
                f"and the limit for one tensor is {limits.ALLOCATION_BYTES:,}"
            )
        with self._lock:
            self._collect()
            if self.limit is not None and self._live + nbytes > self.limit:
                raise RunError(
                    f"out of memory: {self._live:,} bytes are in use, {nbytes:,} more were "
                    f"asked for, and the limit is {self.limit:,}",
                    hint="raise `Policy(memory=...)`",
                )
            spare = self._take_spare(nbytes)
            try:
                block = spare or _Block(nbytes, zeroed)
            except MemoryError:
                raise RunError(f"the system has no room for {nbytes:,} more bytes") from None
            self._live += nbytes
            self._peak = max(self._peak, self._live)
            self.allocations += 1
            self.bytes_allocated += nbytes
        data = (block.address, False)
        interface = {"version": 3, "shape": shape, "typestr": dtype.str, "data": data}
        array = np.asarray(_Loan(block, self, interface))
        if spare and zeroed:
            array.fill(0)
        return array
