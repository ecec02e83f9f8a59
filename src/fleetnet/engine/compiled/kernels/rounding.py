"""Rounds the lines of a matrix to 16-bit integers, and packs neighbours in pairs into words.

A line is a stretch of a left factor's row, or of a right factor's column. Each is scaled to a
Euclidean length just under 2^15. So every integer fits, and by the Cauchy-Schwarz inequality so
does every dot product of two lines in 32 bits.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir

from fleetnet.engine.compiled.kernels.transpose import TransposeArguments, transpose
from fleetnet.engine.compiled.processor import VECTOR_BYTES, prefetch_line
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import (
    Int,
    Value,
    Variable,
    call,
    constant,
    loop,
    select,
    smaller,
    stack_space,
    when,
    write,
)

DEPTH = 128
"""The most numbers in a line."""
LINE_BYTES = 2 * DEPTH
STRIP = 2 * VECTOR_BYTES // 4
"""So many lines are rounded at a time. Whole strips are read and written."""

_LENGTH = 32_760
_LEAST_SQUARE = 1e-34
"""It stands for the squares that underflow, and keeps a line of zeros from dividing by zero."""
_SHIFTER = 1.5 * 2.0**23
"""Adding it leaves the nearest integer in a float's low bits."""
_HALF_WORD = ir.IntType(16)


class Lines(NamedTuple):
    """One of the two strides is that of a float32."""

    address: Value
    number: Value
    stride: Value
    depth: Value
    depth_stride: Value


def round_lines(lines: Lines, words: Int, steps: Int, pitch: Int | None = None) -> None:
    """Writes each line's words, and to `steps` the number that its integer 1 stands for.

    The lines become rows of `LINE_BYTES` or, given the `pitch` of the rows, columns.
    """
    simd, turned = Simd(np.dtype(np.float32)), stack_space(STRIP * LINE_BYTES)
    count = (lines.depth + 1) >> 1
    for first in loop(0, lines.number, STRIP):
        strip = lines._replace(
            address=lines.address + first * lines.stride, number=lines.number - first
        )
        target, own_steps = words + first * (LINE_BYTES if pitch is None else 4), steps + 4 * first
        with when(lines.depth_stride == 4):
            _round_along(simd, strip, target if pitch is None else turned, own_steps)
            if pitch is not None:
                turn = constant(STRIP), count, turned, LINE_BYTES, target, pitch
                transpose(simd.dtype, TransposeArguments(*turn))
        with when(lines.depth_stride != 4):
            if pitch is None:
                _round_across(simd, strip, turned, 4 * STRIP, own_steps)
                turn = count, constant(STRIP), turned, 4 * STRIP, target, LINE_BYTES
                transpose(simd.dtype, TransposeArguments(*turn))
            else:
                _round_across(simd, strip, target, pitch, own_steps)


def _round_along(simd: Simd, lines: Lines, rows: Value, steps: Value) -> None:
    """Lanes run along each line."""
    factors, whole = stack_space(4 * STRIP), lines.depth & -simd.lanes
    for top in loop(0, STRIP, simd.lanes):
        numbers = (smaller(top + i, lines.number - 1) for i in range(simd.lanes))
        starts = [lines.address + number * lines.stride for number in numbers]
        rest = simd.first(lines.depth - whole)
        ends = [select(rest, simd.load(start + 4 * whole), 0) for start in starts]
        squares = [Variable(x * x) for x in ends]
        for k in loop(0, 4 * whole, VECTOR_BYTES):
            for total, start in zip(squares, starts, strict=True):
                total.value += (x := simd.load(start + k)) * x
        totals = simd.sum_each([total.value for total in squares])
        simd.store(factors + 4 * top, _factor(simd, totals, steps + 4 * top))
    for i in loop(0, smaller(lines.number, STRIP)):
        start, row = lines.address + i * lines.stride, rows + i * LINE_BYTES
        factor = simd.broadcast(factors + 4 * i)
        for front in loop(0, lines.depth, 4 * simd.lanes):
            for k in front, front + 2 * simd.lanes:
                both = (_rounded(simd, start + 4 * k + at, factor) for at in (0, VECTOR_BYTES))
                low, high = (x.convert("bitcast", ir.VectorType(_HALF_WORD, STRIP)) for x in both)
                write(row + 2 * k, simd.shuffle(low, high, [*range(0, 2 * STRIP, 2)]))
        with when((lines.depth & 1) == 1):
            write(row + 2 * lines.depth, constant(0, _HALF_WORD))


def _round_across(simd: Simd, lines: Lines, columns: Value, pitch: Int, steps: Value) -> None:
    """Each lane has a line of its own."""
    offsets, pairs, stride = (0, VECTOR_BYTES), lines.depth >> 1, lines.depth_stride
    is_odd, last = (lines.depth & 1) == 1, lines.address + (lines.depth - 1) * stride
    ends = [select(is_odd, simd.load(last + at), 0) for at in offsets]
    squares = [(Variable(x * x), Variable(simd.constant(0))) for x in ends]
    for k in loop(0, pairs):
        for half in (0, 1):
            row = lines.address + (2 * k + half) * stride
            for at, totals in zip(offsets, squares, strict=True):
                totals[half].value += (x := simd.load(row + at)) * x
    factors = [
        _factor(simd, even.value + odd.value, steps + at)
        for at, (even, odd) in zip(offsets, squares, strict=True)
    ]
    for k in loop(0, pairs):
        rows = [lines.address + (2 * k + half) * stride for half in (0, 1)]
        for row in rows:
            prefetch_line(row + 4 * STRIP)
        for at, factor in zip(offsets, factors, strict=True):
            low, high = (_rounded(simd, row + at, factor) for row in rows)
            write(columns + k * pitch + at, low & 0xFFFF | high << 16)
    with when(is_odd):
        for at, factor in zip(offsets, factors, strict=True):
            write(columns + pairs * pitch + at, _rounded(simd, last + at, factor) & 0xFFFF)


def _factor(simd: Simd, squares: Value, steps: Value) -> Value:
    """What brings lines to their length. A NaN or an infinity passes on through their steps."""
    length = call("llvm.sqrt", squares + _LEAST_SQUARE)
    simd.store(steps, length * (1 / _LENGTH))
    return _LENGTH / length


def _rounded(simd: Simd, address: Value, factor: Value) -> Value:
    """Words, whose low halves are the integers."""
    return (simd.load(address) * factor + _SHIFTER).convert("bitcast", simd.integers)
