"""The kernel of `Gather`: reads the caller's own array, whatever its type and strides."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fleetnet.engine.arrays import CACHE_LINE, Array
from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.kernels.read_ahead import list_rows
from fleetnet.engine.compiled.processor import prefetch_line
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import (
    Int,
    Value,
    constant,
    loop,
    read,
    select,
    smaller,
    staged,
    unpack,
    when,
    write,
)

_LINES_AHEAD = 128
_DOUBLE = np.dtype(np.float64)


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
    def kernel(arguments: int, step: int) -> None:
        _gather(real, stored, unpack(arguments, GatherArguments), step)

    return kernel


@staged
def _gather(dtype: np.dtype[Any], stored: np.dtype[Any], p: GatherArguments, step: Int) -> None:
    simd, indices = Simd(dtype), p.indices + step * p.indices_step
    next_indices = p.indices + smaller(step + 1, p.last_step) * p.indices_step
    # Shuffled rows defeat the processor's own prefetching, so later ones are asked for early.
    early_bytes = smaller(p.columns * stored.itemsize, _LINES_AHEAD * CACHE_LINE)
    lead = smaller(p.rows, constant(_LINES_AHEAD) // ((early_bytes + CACHE_LINE - 1) // CACHE_LINE))
    whole = select(p.column_stride == stored.itemsize, p.columns & -simd.lanes, 0)
    for i in loop(0, p.rows):
        later = read(select(i + lead < p.rows, indices, next_indices - 8 * p.rows) + 8 * (i + lead))
        for offset in loop(0, early_bytes + CACHE_LINE - 1, CACHE_LINE):
            prefetch_line(p.source + later * p.row_stride + offset)
        index = read(indices + 8 * i)
        row = p.source + smaller(select(index > 0, index, 0), p.last_row) * p.row_stride
        for is_scaled in True, False:
            with when((p.centre != 0) if is_scaled else (p.centre == 0)):
                for first, end, lanes in (0, whole, simd.lanes), (whole, p.columns, 1):
                    for j in loop(first, end, lanes):
                        x = read(row + j * p.column_stride, _vector_of(stored, lanes))
                        x, kind = (_scaled(x, stored, p, j), _DOUBLE) if is_scaled else (x, stored)
                        target = p.out + i * p.out_stride + j * simd.itemsize
                        write(target, _converted(x, kind, dtype))
    with when(p.read_ahead != 0):
        list_rows(p.read_ahead, p.source, p.row_stride, next_indices, p.rows, early_bytes)


def _scaled(x: Value, stored: np.dtype[Any], p: GatherArguments, column: Value) -> Value:
    x = _converted(x, stored, _DOUBLE)
    return (x - read(p.centre + 8 * column, x.type)) * read(p.scale + 8 * column, x.type)


def _converted(x: Value, given: np.dtype[Any], real: np.dtype[Any]) -> Value:
    if given == real:
        return x
    resize = "fpext" if given.itemsize < real.itemsize else "fptrunc"
    instruction = {"f": resize, "i": "sitofp"}.get(given.kind, "uitofp")
    return x.convert(instruction, _vector_of(real, x.type.count))


def _vector_of(dtype: np.dtype[Any], lanes: int) -> ir.VectorType:
    reals = {"f4": ir.FloatType(), "f8": ir.DoubleType()}
    element = reals[dtype.str[1:]] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    return ir.VectorType(element, lanes)
