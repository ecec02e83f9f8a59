"""The kernel of direct convolution: a product whose rows and terms are listed in tables."""

from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine.arrays import CACHE_LINE
from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.kernels.tiles import (
    PANEL_VECTORS,
    Panel,
    Tiler,
    even_tiles,
    panels,
    tile_heights,
)
from fleetnet.engine.compiled.processor import VECTOR_BYTES, prefetch_line
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import (
    Int,
    Variable,
    loop,
    read,
    select,
    smaller,
    stack_space,
    staged,
    unpack,
)

MOST_TERMS = 256


class IndexedArguments(NamedTuple):
    """Each entry of a table is two offsets in bytes: one into `a`, and one into `out` or `b`.

    Row (i, o) is at `out + o`. It sums, over each term (k, t), `a[i + k]` times the row at `b + t`.
    """

    rows: Int
    row_table: Int
    terms: Int
    term_table: Int
    columns: Int
    start: Int
    out: Int
    a: Int
    b: Int
    b_ahead: Int  # roughly how far on the next call reads `b`, or 0 if that stays in the cache


def indexed_kernel(real: type) -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        _multiply(real, unpack(arguments, IndexedArguments))

    return kernel


@staged
def _multiply(dtype: np.dtype[Any], p: IndexedArguments) -> None:
    simd, packed = Simd(dtype), stack_space(MOST_TERMS * PANEL_VECTORS * VECTOR_BYTES)
    for offset, vectors in panels((p.columns + simd.lanes - 1) // simd.lanes):
        pitch = vectors * VECTOR_BYTES
        for k in loop(0, p.terms):
            b_row = p.b + offset + read(p.term_table + 16 * k + 8)
            for at in range(0, pitch, VECTOR_BYTES):
                simd.store(packed + k * pitch + at, simd.load(b_row + at))
        start = select(p.start == 0, 0, p.start + offset)
        columns = smaller(p.columns - offset // simd.itemsize, vectors * simd.lanes)
        tiler = Tiler(dtype, Panel(packed, pitch, p.out + offset, start, columns), vectors)
        is_last = offset + pitch >= p.columns * simd.itemsize
        next_panel = p.b + select(is_last, p.b_ahead, offset + pitch)
        tallest, asked = tile_heights(vectors)[0], Variable(0)
        share = select(p.b_ahead == 0, 0, smaller(p.terms * tallest // p.rows + 1, p.terms))
        for rows in even_tiles(p.rows, vectors):
            # Each tile asks for its share of the next panel, and for the next tile's sums.
            for _ in loop(0, share):
                entry = p.term_table + 16 * smaller(asked.value, p.terms - 1)
                asked.value += 1
                for at in range(0, pitch, CACHE_LINE):
                    prefetch_line(next_panel + read(entry + 8) + at)
            for row in rows:
                later = smaller(row + len(rows), p.rows - 1)
                prefetch_line(p.out + offset + read(p.row_table + 16 * later + 8))
            a_rows = [p.a + read(p.row_table + 16 * row) for row in rows]
            terms = (
                (k, [a_row + read(p.term_table + 16 * k) for a_row in a_rows])
                for k in loop(0, p.terms)
            )
            tiler.tile([read(p.row_table + 16 * row + 8) for row in rows], terms)
