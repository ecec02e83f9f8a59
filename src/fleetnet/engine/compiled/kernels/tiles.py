"""The inner loops of a product: tiles of the result that stay in registers while they are summed.

Every tile adds its terms one by one, in the order of the inner axis. So the shape of the tiles,
the skipping of zeros and the number of threads never change a bit of the result.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine.compiled.processor import VECTOR_BYTES, VECTOR_REGISTERS
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import Int, Value, Variable, in_register, select

DENSE_VECTORS = 4 if VECTOR_REGISTERS == 32 else 3
SPARSE_VECTORS = 8 if VECTOR_BYTES == 64 else 14
"""The widest tiles: several rows when dense, and one row when zeros are skipped."""


class Panel(NamedTuple):
    """Some columns of `b` and of the result."""

    b: Int
    b_stride: Int
    out: Int
    start: Int  # the row that the sums start from, or 0 to start from the result itself
    columns: Int


def tile_heights(vectors: int) -> list[int]:
    """The most rows that the registers hold at this width, and smaller tiles for the remainder."""
    tallest = min(8, (VECTOR_REGISTERS - 1 - vectors) // vectors)
    return [tallest, *(rows for rows in (4, 2, 1) if rows < tallest)]


class Tiler:
    """Emits tiles for a panel that is `vectors` wide."""

    def __init__(self, dtype: np.dtype[Any], panel: Panel, vectors: int) -> None:
        self.simd, self.panel = Simd(dtype), panel
        self.offsets = [vector * VECTOR_BYTES for vector in range(vectors)]
        edge = self.simd.first(panel.columns - (vectors - 1) * self.simd.lanes)
        self.masks = [*[None] * (vectors - 1), edge]

    def tile(self, out_rows: list[Value], terms: Iterable[tuple[Value, list[Value]]]) -> None:
        """Sums `terms`: each is a row number in `b`, and where its factor lies for each row."""
        simd, panel = self.simd, self.panel
        targets = [panel.out + row for row in out_rows]
        sums = [
            [Variable(x) for x in self._row(select(panel.start == 0, target, panel.start))]
            for target in targets
        ]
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

    def _row(self, address: Value) -> Iterator[Value]:
        return (self.simd.load(address + offset) for offset in self.offsets)
