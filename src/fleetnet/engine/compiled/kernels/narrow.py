"""The kernel of a `Product` with too few columns to fill a vector: lanes run along the sums."""

from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import (
    Int,
    Value,
    Variable,
    loop,
    select,
    smaller,
    stack_space,
    staged,
    unpack,
)

_COLUMNS = 4
_LINE_BYTES = 4096
"""The stretch of each column of `b` that is in use at a time."""


class NarrowArguments(NamedTuple):
    """All three matrices have contiguous rows."""

    rows: Int
    inner: Int
    columns: Int
    out: Int
    out_stride: Int
    start: Int
    a: Int
    a_stride: Int
    b: Int
    b_stride: Int


def is_faster(inner: int, columns: int, lanes: int) -> bool:
    """Compares cycles for a row. Their number has no say, or threads would change the bits."""
    passes = -(-columns // min(_COLUMNS, lanes))
    return columns < lanes and passes * (2 * -(-inner // lanes) + 8) < 0.6 * inner


def narrow_kernel(real: type) -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        _narrow(real, unpack(arguments, NarrowArguments))

    return kernel


@staged
def _narrow(dtype: np.dtype[Any], p: NarrowArguments) -> None:
    simd = Simd(dtype)
    width, longest = min(_COLUMNS, simd.lanes), _LINE_BYTES // simd.itemsize
    height, space = simd.lanes // width, stack_space(width * _LINE_BYTES)
    lines = [space + j * _LINE_BYTES for j in range(width)]
    for front in loop(0, p.inner, longest):
        depth = smaller(p.inner - front, longest)
        for left in loop(0, p.columns, width):
            offset, mask = left * simd.itemsize, simd.first(smaller(p.columns - left, width))
            _copy_columns(simd, p.b + front * p.b_stride + offset, p.b_stride, depth, lines)
            for top in loop(0, p.rows, height):
                rows = [smaller(top + i, p.rows - 1) for i in range(height)]
                a_rows = [p.a + row * p.a_stride + front * simd.itemsize for row in rows]
                sums = _dot_products(simd, a_rows, lines, depth)
                targets = [p.out + row * p.out_stride + offset for row in rows]
                # Every start is read before any store, since the last row may stand in twice.
                is_fresh = (p.start != 0) & (front == 0)
                starts = [simd.load(select(is_fresh, p.start + offset, at)) for at in targets]
                for i, (target, start) in enumerate(zip(targets, starts, strict=True)):
                    own = [(i * width + lane) % simd.lanes for lane in range(simd.lanes)]
                    simd.store(target, start + simd.shuffle(sums, sums, own), mask)


def _copy_columns(simd: Simd, b: Value, stride: Value, depth: Value, lines: list[Value]) -> None:
    """Makes a line of each of the first columns of `b`, filled up with zeros to a whole vector."""
    for k in loop(0, depth, simd.lanes):
        rows = [b + smaller(k + i, depth - 1) * stride for i in range(simd.lanes)]
        for line, column in zip(lines, simd.load_transposed(rows), strict=False):
            simd.store(line + k * simd.itemsize, select(simd.first(depth - k), column, 0))


def _dot_products(simd: Simd, rows: list[Value], lines: list[Value], depth: Value) -> Value:
    """Of each row with each line, a lane apiece."""
    sums = [[Variable(simd.constant(0)) for _ in lines] for _ in rows]
    for k in loop(0, depth, simd.lanes):
        inside, offset = simd.first(depth - k), k * simd.itemsize
        factors = [simd.load(line + offset) for line in lines]
        for row, totals in zip(rows, sums, strict=True):
            values = simd.load(row + offset, inside)
            for total, factor in zip(totals, factors, strict=True):
                total.value += values * factor
    return simd.sum_each([total.value for totals in sums for total in totals])
