"""Direct convolution, as indexed products. Nothing is copied, and padding is never multiplied.

Pixels that meet the same taps, such as those along one edge, form a group with tables of its own.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np

from fleetnet.engine.arrays import Array
from fleetnet.engine.compiled.cache import compiled
from fleetnet.engine.compiled.convolution.algorithm import Algorithm
from fleetnet.engine.compiled.cutting import even_edges
from fleetnet.engine.compiled.kernels.indexed import MOST_TERMS, IndexedArguments, indexed_kernel
from fleetnet.engine.compiled.memory import Lowered, Memory
from fleetnet.engine.operations import Convolution

_BLOCK_PIXELS, _BLOCK_BYTES = 1024, 192 * 1024
"""All groups visit a block of images while it is in the cache. It has at least both sizes."""
_MOST_ROWS = 144


class Direct(Algorithm):
    """Computes `out` or `images`."""

    def calls(self, memory: Memory) -> Iterator[Lowered]:
        source, target = self.source, self.result
        filters = yield from self.applied_filters(memory)
        block = _block_images(self)
        images = _axis(range(block), source.strides[0], target.strides[0])
        channels = _axis(range(source.shape[3]), source.strides[3], filters.strides[2])
        groups = [
            (_grid(images, down[0], across[0]), _grid(down[1], across[1], channels))
            for down, across in product(*(self._groups(i, source, filters) for i in (1, 2)))
        ]
        start, b = memory.row_or_zeros(self.bias, target.shape[3]), memory.rows(filters)
        out, a = memory.rows(target), memory.at(source)
        for first in range(0, len(target), block):
            count = min(block, len(target) - first)
            addresses = out + first * target.strides[0], a + first * source.strides[0], b
            for rows, terms in groups:
                rows = rows[: len(rows) // block * count]
                yield from _products(memory, rows, terms, filters, start, *addresses)

    def _groups(self, axis: int, source: Array, filters: Array) -> Iterator[tuple[Array, Array]]:
        """Along one axis, the offsets of each group's pixels and those of its taps."""
        stride, margin, is_forward = self.stride, self.margins[axis - 1], self.computes == "out"
        for taps, places in _grouped(meetings(self, axis)):
            bases = places * stride - margin if is_forward else (places + margin) // stride
            shifts = taps if is_forward else -(taps // stride)
            yield (
                np.c_[bases * source.strides[axis], places * self.result.strides[axis]],
                np.c_[shifts * source.strides[axis], taps * filters.strides[axis - 1]],
            )


class DirectFilterGradient(Algorithm):
    def calls(self, memory: Memory) -> Iterator[Lowered]:
        images, gradient, filters = self.images, self.out, self.filters
        block = _block_images(self)
        numbers = _axis(range(block), images.strides[0], gradient.strides[0])
        channels = _axis(range(images.shape[3]), images.strides[3], filters.strides[2])
        groups = [
            (_grid(down[0], across[0], channels), _grid(numbers, down[1], across[1]))
            for down, across in product(self._groups(1), self._groups(2))
        ]
        zeros, out = memory.row_or_zeros(None, filters.shape[3]), memory.rows(filters)
        a, b = memory.at(images), memory.rows(gradient)
        for first in range(0, len(images), block):
            count, start = min(block, len(images) - first), 0 if first else zeros
            addresses = out, a + first * images.strides[0], b + first * gradient.strides[0]
            for rows, terms in groups:
                terms = terms[: len(terms) // block * count]
                yield from _products(memory, rows, terms, gradient, start, *addresses)

    def _groups(self, axis: int) -> Iterator[tuple[Array, Array]]:
        """Along one axis, the offsets of each group's taps and those of the pixels they reach."""
        step = self.images.strides[axis]
        for places, taps in _grouped(meetings(self, axis).T):
            corners = places * self.stride - self.margins[axis - 1]
            yield (
                _axis(taps, step, self.filters.strides[axis - 1]),
                np.c_[corners * step, places * self.out.strides[axis]],
            )


def meetings(op: Convolution, axis: int) -> Array:
    """Along one axis, whether each tap (a column) joins a place (a row) to the other images.

    The places are those of `out`, or of `images` if it computes those.
    """
    shifts = np.arange(op.filters.shape[axis - 1]) - op.margins[axis - 1]
    if op.computes == "images":
        others, rest = np.divmod(np.arange(op.images.shape[axis])[:, None] - shifts, op.stride)
        return np.asarray((rest == 0) & (others >= 0) & (others < op.out.shape[axis]))
    others = np.arange(op.out.shape[axis])[:, None] * op.stride + shifts
    return np.asarray((others >= 0) & (others < op.images.shape[axis]))


def _block_images(op: Convolution) -> int:
    pixels, size = op.out[0, ..., 0].size, op.out[0].nbytes + op.images[0].nbytes
    return min(len(op.out), max(1, _BLOCK_PIXELS // pixels, _BLOCK_BYTES // size))


def _grouped(matrix: Array) -> Iterator[tuple[Array, Array]]:
    """For each different row of truth values: where it is true, and which rows equal it."""
    rows = defaultdict(list)
    for number, row in enumerate(matrix):
        rows[row.tobytes()].append(number)
    return ((np.flatnonzero(matrix[same[0]]), np.array(same)) for same in rows.values())


def _axis(places: range | Array, *strides: int) -> Array:
    return np.outer(places, strides)


def _grid(first: Array, second: Array, third: Array) -> Array:
    """The offsets of every combination of a place along each axis."""
    return (first[:, None, None] + second[:, None] + third).reshape(-1, 2)


def _products(
    memory: Memory, rows: Array, terms: Array, factor: Array, start: int, out: int, a: int, b: int
) -> Iterator[Lowered]:
    """`b` lies in the array `factor`."""
    columns, is_cached = factor.shape[3], factor.nbytes <= _BLOCK_BYTES
    kernel = compiled(indexed_kernel, memory.dtype.type)
    row_table, term_table = memory.at(rows, np.int64), memory.at(terms, np.int64)
    fronts = even_edges(len(terms), -(-len(terms) // MOST_TERMS)) if len(terms) else [0, 0]
    for top, bottom in pairwise(even_edges(len(rows), -(-len(rows) // _MOST_ROWS), 6)):
        for front, back in pairwise(fronts):
            tables = bottom - top, row_table + 16 * top, back - front, term_table + 16 * front
            last = min(back, len(terms) - 1)
            ahead = 0 if is_cached or not back else terms[last, 1] - terms[front, 1]
            first_row = 0 if front else start
            yield kernel, IndexedArguments(*tables, columns, first_row, out, a, b, ahead)
