"""The kernel of `Product`: blocks for the caches, and skips zeros where there are enough."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.kernels.read_ahead import fetch_next
from fleetnet.engine.compiled.kernels.tiles import (
    DENSE_VECTORS,
    SPARSE_VECTORS,
    Panel,
    Tiler,
    tile_heights,
)
from fleetnet.engine.compiled.kernels.transpose import TransposeArguments, transpose
from fleetnet.engine.compiled.processor import CYCLES_PER_VECTOR, VECTOR_BYTES
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import (
    INT,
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
    write,
)

MOST_ROWS = 256
# These depths keep a panel of `b` within 32 kB. The sparse one is also the bits in a word.
_DENSE_DEPTH, _SPARSE_DEPTH = 128, 64
_PANEL_BYTES = VECTOR_BYTES * max(_DENSE_DEPTH * DENSE_VECTORS, _SPARSE_DEPTH * SPARSE_VECTORS)
_SAMPLED_LINES, _SAMPLED_LENGTH = 4, 1024


class ProductArguments(NamedTuple):
    """Strides and offsets are in bytes. `a[i, k]` lies at `a + a_rows[i] + a_inner[k]`."""

    rows: Int
    inner: Int
    columns: Int
    block_rows: Int
    out: Int
    out_rows: Int
    start: Int
    a: Int
    a_rows: Int
    a_inner: Int
    a_row_stride: Int  # these two are needed only to skip zeros
    a_inner_stride: Int
    skip_below: Int  # zeros are skipped when fewer than this many in 256 are non-zero
    b: Int
    b_inner_stride: Int
    b_column_stride: Int
    read_ahead: Int


class _Block(NamedTuple):
    """Some rows of `a`, over a stretch of the inner axis."""

    top: Int
    rows: Int
    front: Int
    depth: Int


def skipping_threshold(rows: int, inner: int, vectors: int, accumulates: bool) -> int:
    """The density of `a`, in 256ths, at which skipping its zeros costs as much as it saves."""
    if accumulates and inner <= 2 and rows >= 64:  # many rows of the result can be passed over
        return 128 // inner
    if rows == 1 and vectors > DENSE_VECTORS and inner >= 32:  # its wider tile pays at any density
        return 257
    width = vectors / -(-vectors // SPARSE_VECTORS)
    # Cycles for one element of `a`. In a small tile, each sum waits for the one before.
    least = width * CYCLES_PER_VECTOR
    dense = 1.1 * least if rows >= 4 else max(2.4 * least, 4 / rows)
    each_nonzero, each_element = max(4, 1.4 * least), 30 / min(max(inner, 16), _SPARSE_DEPTH)
    return max(0, int(256 * (dense - each_element) / each_nonzero))


def product_kernel(real: type) -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        _multiply(real, unpack(arguments, ProductArguments))

    return kernel


@staged
def _multiply(dtype: np.dtype[Any], p: ProductArguments) -> None:
    lanes, nonzeros, density = Simd(dtype).lanes, stack_space(8 * MOST_ROWS), Variable(256)
    with when(p.skip_below > 0):
        density.value = _density(dtype, p)
    skips, vectors = density.value < p.skip_below, (p.columns + lanes - 1) // lanes
    depth = select(skips, _SPARSE_DEPTH, _DENSE_DEPTH)
    widest = select(skips, SPARSE_VECTORS, DENSE_VECTORS)
    panels = (vectors + widest - 1) // widest
    for top in loop(0, p.rows, p.block_rows):
        for front in loop(0, p.inner, depth):
            rows = smaller(p.rows - top, p.block_rows)
            block, left = _Block(top, rows, front, smaller(p.inner - front, depth)), Variable(0)
            with when(skips):
                _find_nonzeros(dtype, p, block, nonzeros)
            for number in loop(0, panels):
                width = (vectors + number) // panels
                panel = _panel(dtype, p, block, left.value, width)
                with when(skips):
                    _sparse_tiles(dtype, p, block, panel, width, nonzeros)
                with when(~skips):
                    _dense_tiles(dtype, p, block, panel, width)
                left.value += width * lanes


def _panel(
    dtype: np.dtype[Any], p: ProductArguments, block: _Block, left: Value, width: Value
) -> Panel:
    """So many vectors from the column `left` on. A transposed `b` is copied into rows."""
    columns, offset = smaller(p.columns - left, width * Simd(dtype).lanes), left * dtype.itemsize
    b = p.b + block.front * p.b_inner_stride + left * p.b_column_stride
    packed, pitch = stack_space(_PANEL_BYTES), width * VECTOR_BYTES
    with when(is_turned := p.b_column_stride != dtype.itemsize):
        turn = columns, block.depth, b, p.b_column_stride, packed, pitch
        transpose(dtype, TransposeArguments(*turn))
    b, b_stride = select(is_turned, packed, b), select(is_turned, pitch, p.b_inner_stride)
    start = select((p.start != 0) & (block.front == 0), p.start + offset, 0)
    return Panel(b, b_stride, p.out + offset, start, columns)


def _dense_tiles(
    dtype: np.dtype[Any], p: ProductArguments, block: _Block, panel: Panel, width: Int
) -> None:
    bottom, a_inner = block.top + block.rows, p.a_inner + 8 * block.front
    for vectors in cases(width, range(1, DENSE_VECTORS + 1)):
        tiler, top = Tiler(dtype, panel, vectors), Variable(block.top)
        for height in tile_heights(vectors):
            with repeat_while(lambda: top.value + height <= bottom):  # noqa: B023
                rows = [top.value + i for i in range(height)]
                a_rows = [p.a + read(p.a_rows + 8 * row) for row in rows]
                terms = (
                    (k, [a_row + read(a_inner + 8 * k) for a_row in a_rows])
                    for k in loop(0, block.depth)
                )
                tiler.tile([read(p.out_rows + 8 * row) for row in rows], terms)
                top.value += height


def _sparse_tiles(
    dtype: np.dtype[Any],
    p: ProductArguments,
    block: _Block,
    panel: Panel,
    width: Int,
    nonzeros: Int,
) -> None:
    for vectors in cases(width, range(1, SPARSE_VECTORS + 1)):
        tiler = Tiler(dtype, panel, vectors)
        for group in loop(0, block.rows, 64):
            # A row of zeros adds nothing, so it is visited only to be given its start.
            busy = select(panel.start == 0, _nonzero_words(nonzeros + 8 * group), -1)
            for i in set_bits(busy & _low_bits(block.rows - group)):
                fetch_next(p.read_ahead)
                row = block.top + group + i
                a_row = in_register(p.a + row * p.a_row_stride + block.front * p.a_inner_stride)
                word = read(nonzeros + 8 * (group + i))
                terms = ((k, [a_row + k * p.a_inner_stride]) for k in set_bits(word))
                tiler.tile([read(p.out_rows + 8 * row)], terms)


def _find_nonzeros(dtype: np.dtype[Any], p: ProductArguments, block: _Block, words: Int) -> None:
    """Writes a word for each row of the block, with a bit set for each non-zero."""
    simd = Simd(dtype)
    corner = p.a + block.top * p.a_row_stride + block.front * p.a_inner_stride
    with when(p.a_inner_stride == simd.itemsize):
        for i in loop(0, block.rows):
            word = constant(0)
            for k in range(0, _SPARSE_DEPTH, simd.lanes):
                values = simd.load(corner + i * p.a_row_stride + k * simd.itemsize)
                word |= simd.bits(values != 0) << k
            write(words + 8 * i, word & _low_bits(block.depth))
    with when(p.a_inner_stride != simd.itemsize):
        for i in loop(0, block.rows, simd.lanes):
            # Half of each word at a time, so that a vector of them is no wider than one of values.
            low, high = (Variable(constant(0, simd.integers)) for _ in range(2))
            half, last = (block.depth + 1) >> 1, block.depth - 1
            for back in loop(1, half + 1):
                for found, depth in (low, half - back), (high, smaller(2 * half - back, last)):
                    values = simd.load(corner + i * simd.itemsize + depth * p.a_inner_stride)
                    found.value += found.value - (values != 0).convert("sext", simd.integers)
            both = [found.value.convert("zext", simd.of(INT)) for found in (low, high)]
            word = both[0] | both[1] << simd.spread(half)
            write(words + 8 * i, word & simd.spread(_low_bits(block.depth)))


def _density(dtype: np.dtype[Any], p: ProductArguments) -> Int:
    """How many in 256 of the elements of `a` are non-zero, judged from a few of its lines."""
    simd = Simd(dtype)
    by_rows = p.a_inner_stride == simd.itemsize
    lines, stride = select(by_rows, p.rows, p.inner), p.a_row_stride + p.a_inner_stride
    length = smaller(select(by_rows, p.inner, p.rows), _SAMPLED_LENGTH)
    samples, count = smaller(lines, _SAMPLED_LINES), Variable(0)
    for sample in loop(0, samples):
        line = p.a + (2 * sample + 1) * lines // (2 * samples) * (stride - simd.itemsize)
        for i in loop(0, length, simd.lanes):
            found = simd.bits(simd.load(line + i * simd.itemsize) != 0) & _low_bits(length - i)
            count.value += call("llvm.ctpop", found)
    return count.value * 256 // (samples * length)


def _nonzero_words(address: Value) -> Value:
    """A bit for each of the 64 words at an address, set where the word is not zero."""
    return (read(address, ir.VectorType(INT, 64)) != 0).convert("bitcast", INT)


def _low_bits(count: Value) -> Value:
    return select(count < 64, (1 << count) - 1, -1)
