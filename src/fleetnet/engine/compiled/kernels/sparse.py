"""The kernels for compressed rows: gathering a batch, and multiplying by it."""

from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.kernels.tiles import SPARSE_VECTORS, Panel, Tiler
from fleetnet.engine.compiled.processor import VECTOR_BYTES
from fleetnet.engine.compiled.staging import Int, cases, elements, loop, read, staged, unpack


class SparseProductArguments(NamedTuple):
    rows: Int
    columns: Int
    out: Int
    out_stride: Int
    start: Int
    a_starts: Int
    a_columns: Int
    a_values: Int
    b: Int
    b_stride: Int


def sparse_product_kernel(real: type) -> Kernel:
    itemsize = np.dtype(real).itemsize
    lanes = VECTOR_BYTES // itemsize

    def kernel(arguments: int, step: int) -> None:
        p = unpack(arguments, SparseProductArguments)
        vectors = (p.columns + lanes - 1) // lanes
        panels = (vectors + SPARSE_VECTORS - 1) // SPARSE_VECTORS
        width = (vectors + panels - 1) // panels * lanes  # even, since a narrow panel is slow
        for left in range(0, p.columns, width):
            columns, offset = min(width, p.columns - left), left * itemsize
            start = p.start + offset if p.start else 0
            panel = Panel(p.b + offset, p.b_stride, p.out + offset, start, columns)
            _tiles(real, p, panel, (columns + lanes - 1) // lanes)

    return kernel


@staged
def _tiles(dtype: np.dtype[Any], p: SparseProductArguments, panel: Panel, width: Int) -> None:
    for vectors in cases(width, range(1, SPARSE_VECTORS + 1)):
        tiler = Tiler(dtype, panel, vectors)
        for row in loop(0, p.rows):
            terms = (
                (read(p.a_columns + 8 * entry), [p.a_values + entry * dtype.itemsize])
                for entry in loop(read(p.a_starts + 8 * row), read(p.a_starts + 8 * (row + 1)))
            )
            tiler.tile([row * p.out_stride], terms)


class GatherSparseArguments(NamedTuple):
    rows: Int
    width: Int
    indices: Int
    indices_step: Int
    last_row: Int
    source_starts: Int
    source_columns: Int
    source_values: Int
    starts: Int
    columns: Int
    values: Int
    transposed_starts: Int
    transposed_columns: Int
    transposed_values: Int
    paired: Int


def gather_sparse_kernel(real: type, stored: type, index: type) -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        p = unpack(arguments, GatherSparseArguments)
        indices = elements(p.indices + step * p.indices_step, np.int64)
        source_starts = elements(p.source_starts, index)
        source_columns = elements(p.source_columns, index)
        source_values = elements(p.source_values, stored)
        starts, columns = elements(p.starts, np.int64), elements(p.columns, np.int64)
        values = elements(p.values, real)
        count = 0
        for i in range(p.rows):
            row = min(max(indices[i], 0), p.last_row)
            for entry in range(source_starts[row], source_starts[row + 1]):
                columns[count], values[count] = source_columns[entry], source_values[entry]
                count += 1
            starts[i + 1] = count
        if not p.paired:
            return
        # A counting sort by column. Each column fills from its end, so `ends` become its starts.
        ends = elements(p.transposed_starts, np.int64)
        sorted_rows = elements(p.transposed_columns, np.int64)
        sorted_values = elements(p.transposed_values, real)
        for column in range(p.width + 1):
            ends[column] = 0
        for entry in range(count):
            ends[columns[entry]] += 1
        for column in range(p.width):
            ends[column + 1] += ends[column]
        for i in range(p.rows - 1, -1, -1):
            for entry in range(starts[i + 1] - 1, starts[i] - 1, -1):
                place = ends[columns[entry]] - 1
                ends[columns[entry]] = place
                sorted_rows[place], sorted_values[place] = i, values[entry]

    return kernel
