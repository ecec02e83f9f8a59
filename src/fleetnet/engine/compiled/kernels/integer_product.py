"""The kernel of a `Product` whose factors may be rounded to 16-bit integers.

One instruction multiplies twice as many of those as of float32 numbers. Their sums are exact, and
each row and column is rounded on its own, so neither tiles, threads nor skipped zeros change a bit.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.kernels.rounding import DEPTH, LINE_BYTES, STRIP, Lines, round_lines
from fleetnet.engine.compiled.kernels.tiles import PANEL_VECTORS, SPARSE_VECTORS, tile_heights
from fleetnet.engine.compiled.processor import VECTOR_BYTES
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import (
    Int,
    Value,
    Variable,
    call,
    cases,
    constant,
    in_register,
    loop,
    read,
    repeat_while,
    select,
    set_bits,
    smaller,
    stack_space,
    staged,
    unpack,
    when,
)

MOST_ROWS = 256
SCRATCH_BYTES = LINE_BYTES * (MOST_ROWS + SPARSE_VECTORS * VECTOR_BYTES // 4)
_SAMPLED_ROWS = 8
_SKIPPING_DENSITY = 0.55
"""Words of zero are skipped where a smaller share than this is not zero."""
_SPARSE_WIDTHS = range(SPARSE_VECTORS // 2, SPARSE_VECTORS + 1)


class IntegerArguments(NamedTuple):
    rows: Int
    inner: Int
    columns: Int
    block_rows: Int
    out: Int
    out_stride: Int
    start: Int
    a: Int
    a_row_stride: Int
    a_inner_stride: Int
    b: Int
    b_inner_stride: Int
    b_column_stride: Int
    scratch: Int


def integer_product_kernel() -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        _multiply(unpack(arguments, IntegerArguments))

    return kernel


@staged
def _multiply(p: IntegerArguments) -> None:
    simd = Simd(np.dtype(np.float32))
    vectors = (p.columns + simd.lanes - 1) // simd.lanes
    for top in loop(0, p.rows, p.block_rows):
        for front in loop(0, p.inner, DEPTH):
            block = _Block(simd, p, top, front)
            skips = (vectors >= _SPARSE_WIDTHS.start) & block.is_sparse()
            panels = (vectors + SPARSE_VECTORS - 1) // SPARSE_VECTORS
            left, number = Variable(0), Variable(0)
            with repeat_while(lambda: left.value < vectors):  # noqa: B023
                dense_width = smaller(vectors - left.value, PANEL_VECTORS)
                width = select(skips, (vectors + number.value) // panels, dense_width)
                block.round_panel(left.value * simd.lanes, width)
                with when(skips):
                    block.sparse_tiles(width)
                with when(~skips):
                    block.dense_tiles(width)
                left.value += width
                number.value += 1


class _Block:
    """Some rows of `a` over a stretch of the inner axis, rounded, and a panel of `b` at a time."""

    def __init__(self, simd: Simd, p: IntegerArguments, top: Value, front: Value) -> None:
        self.simd, self.p, self.top, self.front = simd, p, top, front
        self.rows, self.depth = smaller(p.rows - top, p.block_rows), smaller(p.inner - front, DEPTH)
        self.words = (self.depth + 1) >> 1
        self.a, self.a_steps = p.scratch, stack_space(4 * MOST_ROWS)
        self.b = p.scratch + MOST_ROWS * LINE_BYTES
        self.b_steps = stack_space(SPARSE_VECTORS * VECTOR_BYTES)
        corner = p.a + top * p.a_row_stride + front * p.a_inner_stride
        lines = Lines(corner, self.rows, p.a_row_stride, self.depth, p.a_inner_stride)
        round_lines(lines, self.a, self.a_steps)

    def is_sparse(self) -> Value:
        count = Variable(0)
        for sample in loop(0, _SAMPLED_ROWS):
            row = (2 * sample + 1) * self.rows // (2 * _SAMPLED_ROWS)
            count.value += call("llvm.ctpop", self._nonzeros(row))
        return count.value * 16 < self.words * round(16 * _SAMPLED_ROWS * _SKIPPING_DENSITY)

    def round_panel(self, left: Value, vectors: Value) -> None:
        p = self.p
        self.left, self.columns = left, smaller(p.columns - left, vectors * self.simd.lanes)
        corner = p.b + self.front * p.b_inner_stride + left * p.b_column_stride
        lines = Lines(corner, self.columns, p.b_column_stride, self.depth, p.b_inner_stride)
        round_lines(lines, self.b, self.b_steps, _pitch(vectors))

    def dense_tiles(self, width: Value) -> None:
        for vectors in cases(width, range(1, PANEL_VECTORS + 1)):
            top = Variable(0)
            for height in tile_heights(vectors):
                with repeat_while(lambda: top.value + height <= self.rows):  # noqa: B023
                    self._tile(top.value, height, vectors, loop(0, self.words))
                    top.value += height

    def sparse_tiles(self, width: Value) -> None:
        for vectors in cases(width, _SPARSE_WIDTHS):
            for row in loop(0, self.rows):
                self._tile(row, 1, vectors, set_bits(self._nonzeros(row)))

    def _nonzeros(self, row: Value) -> Value:
        """A bit for each of a row's words that is not zero."""
        words = read(self.a + row * LINE_BYTES, ir.VectorType(ir.IntType(32), DEPTH // 2))
        return (words != 0).convert("bitcast", row.type) & (constant(-1) >> (64 - self.words))

    def _tile(self, top: Value, height: int, vectors: int, terms: Iterable[Value]) -> None:
        simd, p, offsets = self.simd, self.p, range(0, vectors * VECTOR_BYTES, VECTOR_BYTES)
        sums = [[Variable(constant(0, simd.integers)) for _ in offsets] for _ in range(height)]
        a = in_register(self.a + top * LINE_BYTES)
        for k in terms:
            b = self.b + k * _pitch(vectors)
            b = in_register(b) if height == 1 else b
            b_row = [read(b + offset, simd.integers) for offset in offsets]
            for i, row in enumerate(sums):
                pair = simd.spread(read(a + i * LINE_BYTES + 4 * k, simd.integers.element))
                for total, pairs in zip(row, b_row, strict=True):
                    total.value += _sums_of_two_products(pair, pairs)
        masks = [*[None] * (vectors - 1), simd.first(self.columns - (vectors - 1) * simd.lanes)]
        is_fresh = (p.start != 0) & (self.front == 0)
        for i, row in enumerate(sums):
            target = p.out + (self.top + top + i) * p.out_stride + 4 * self.left
            start = select(is_fresh, p.start + 4 * self.left, target)
            a_step = simd.broadcast(self.a_steps + 4 * (top + i))
            for total, offset, mask in zip(row, offsets, masks, strict=True):
                scaled = total.value.convert("sitofp", simd.vector) * a_step
                result = simd.load(start + offset) + scaled * simd.load(self.b_steps + offset)
                simd.store(target + offset, result, mask)


def _pitch(vectors: Int) -> Int:
    """The bytes in a row of a panel, which is a whole number of strips."""
    return (vectors * VECTOR_BYTES + 4 * STRIP - 1) & -(4 * STRIP)


def _sums_of_two_products(a: Value, b: Value) -> Value:
    name = "llvm.x86.avx2.pmadd.wd" if VECTOR_BYTES == 32 else "llvm.x86.avx512.pmaddw.d.512"
    halves = ir.VectorType(ir.IntType(16), VECTOR_BYTES // 2)
    return call(name, a.convert("bitcast", halves), b.convert("bitcast", halves), returns=a.type)
