"""The kernel of `Gather`: reads the caller's own array, whatever its type and strides."""

from typing import NamedTuple

import numpy as np

from fleetnet.engine.arrays import CACHE_LINE, Array
from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.kernels.read_ahead import list_row
from fleetnet.engine.compiled.processor import prefetch
from fleetnet.engine.compiled.staging import Int, elements, unpack

_LINES_AHEAD = 128


class GatherArguments(NamedTuple):
    rows: Int
    columns: Int
    out: Int
    out_stride: Int
    indices: Int
    indices_step: Int
    last_step: Int
    source: Int
    last_row: Int
    row_stride: Int
    column_stride: Int
    centre: Int
    scale: Int
    read_ahead: Int  # the list for the next step's rows, or 0


def repays_reading_ahead(source: Array, rows: int) -> bool:
    """The kernel's own prefetching is enough for short rows, and for a few long ones."""
    lines = source[0].nbytes // CACHE_LINE
    return source.strides[1] == source.itemsize and lines >= 4 and rows * lines > _LINES_AHEAD


def gather_kernel(real: type, stored: type) -> Kernel:
    itemsize = np.dtype(stored).itemsize

    def kernel(arguments: int, step: int) -> None:
        p = unpack(arguments, GatherArguments)
        indices = elements(p.indices + step * p.indices_step, np.int64)
        next_indices = elements(p.indices + min(step + 1, p.last_step) * p.indices_step, np.int64)
        centre, scale = elements(p.centre, np.float64), elements(p.scale, np.float64)
        # Shuffled rows defeat the processor's own prefetching, so later ones are asked for early.
        early_bytes = min(p.columns * itemsize, _LINES_AHEAD * CACHE_LINE)
        lead = min(p.rows, _LINES_AHEAD * CACHE_LINE // max(early_bytes, CACHE_LINE))
        for i in range(p.rows):
            later = indices[i + lead] if i + lead < p.rows else next_indices[i + lead - p.rows]
            for offset in range(0, early_bytes + CACHE_LINE - 1, CACHE_LINE):
                prefetch(p.source + later * p.row_stride + offset)
            row = p.source + min(max(indices[i], 0), p.last_row) * p.row_stride
            out = elements(p.out + i * p.out_stride, real)
            if p.centre:
                for j in range(p.columns):
                    out[j] = (elements(row + j * p.column_stride, stored)[0] - centre[j]) * scale[j]
            elif p.column_stride == itemsize:
                for j in range(p.columns):
                    out[j] = elements(row, stored)[j]
            else:
                for j in range(p.columns):
                    out[j] = elements(row + j * p.column_stride, stored)[0]
        if p.read_ahead:
            elements(p.read_ahead, np.int64)[0] = 0
            for i in range(p.rows):
                list_row(p.read_ahead, p.source + next_indices[i] * p.row_stride, early_bytes)

    return kernel
