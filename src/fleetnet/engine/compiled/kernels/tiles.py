"""The inner loops of a product: tiles of the result that stay in registers while they are summed.

Every tile adds its terms one by one, in the order of the inner axis. So the shape of the tiles,
the skipping of zeros and the number of threads never change a bit of the result.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine.compiled.processor import VECTOR_BYTES, VECTOR_REGISTERS
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import (
    Int,
    Value,
    Variable,
    cases,
    in_register,
    loop,
    repeat_while,
    select,
    smaller,
)

DENSE_VECTORS = 4 if VECTOR_REGISTERS == 32 else 3
SPARSE_VECTORS = 8 if VECTOR_BYTES == 64 else 14
"""The widest tiles: several rows when dense, and one row when zeros are skipped."""
PANEL_VECTORS = 4 if VECTOR_REGISTERS == 32 else 2
"""The width of a convolution's tiles, which divides the usual numbers of filters."""


class Panel(NamedTuple):
    """Some columns of `b` and of the result."""

    b: Int
    b_stride: Int
    out: Int
    start: Int  # the row that the sums start from; 0 for the result itself, or None for zeros
    columns: Int  # None if whole vectors may be written


def tile_heights(vectors: int) -> list[int]:
    """The most rows that the registers hold at this width, and smaller tiles for the remainder."""
    tallest = min(8, (VECTOR_REGISTERS - 1 - vectors) // vectors)
    return [tallest, *(rows for rows in (4, 2, 1) if rows < tallest)]


def panels(vectors: Value) -> Iterator[tuple[Value, int]]:
    """Loops over the panels of a row: each one's offset in bytes, and its width in vectors."""
    for left in loop(0, vectors, PANEL_VECTORS):
        for width in cases(smaller(vectors - left, PANEL_VECTORS), range(1, PANEL_VECTORS + 1)):
            yield left * VECTOR_BYTES, width


def even_tiles(rows: Value, vectors: int) -> Iterator[list[Value]]:
    """Loops over the rows of each tile. The last two share theirs, since a low tile is slow."""
    tallest, top = tile_heights(vectors)[0], Variable(0)

    def suits(height: int) -> Value:
        return (rows - top.value == height) | (rows - top.value >= 2 * height - 1)

    for height in range(tallest, 0, -1):
        with repeat_while(partial(suits, height)):
            yield [top.value + i for i in range(height)]
            top.value += height


def count_tiles(rows: int, vectors: int) -> int:
    whole, rest = divmod(vectors, PANEL_VECTORS)
    widths = [PANEL_VECTORS] * whole + [rest] * (rest > 0)
    return sum(-(-rows // tile_heights(width)[0]) for width in widths)


class Tiler:
    """Emits tiles for a panel that is `vectors` wide."""

    def __init__(self, dtype: np.dtype[Any], panel: Panel, vectors: int) -> None:
        self.simd, self.panel = Simd(dtype), panel
        self.offsets = [vector * VECTOR_BYTES for vector in range(vectors)]
        self.masks: list[Value | None] = [None] * vectors
        if panel.columns is not None:
            self.masks[-1] = self.simd.first(panel.columns - (vectors - 1) * self.simd.lanes)

    def tile(self, out_rows: list[Value], terms: Iterable[tuple[Value, list[Value]]]) -> None:
        """Sums `terms`: each is a row number in `b`, and where its factor lies for each row."""
        simd, panel = self.simd, self.panel
        targets = [panel.out + row for row in out_rows]
        sums = [[Variable(x) for x in self._start(target)] for target in targets]
        for k, factors in terms:
            b_address = panel.b + k * panel.b_stride
            b_row = list(self._row(in_register(b_address) if len(sums) == 1 else b_address))
            for row, address in zip(sums, factors, strict=True):
                factor = simd.broadcast(address)
                for total, b in zip(row, b_row, strict=True):
                    total.value += factor * b
        for row, target in zip(sums, targets, strict=True):
            for total, offset, mask in zip(row, self.offsets, self.masks, strict=True):
                simd.store(target + offset, total.value, mask)

    def _start(self, target: Value) -> Iterable[Value]:
        if (start := self.panel.start) is None:
            return [self.simd.constant(0)] * len(self.offsets)
        return self._row(select(start == 0, target, start))

    def _row(self, address: Value) -> Iterator[Value]:
        return (self.simd.load(address + offset) for offset in self.offsets)
