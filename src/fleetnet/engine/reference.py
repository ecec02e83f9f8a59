"""The NumPy executor: slow and plain, and the oracle for every compiled kernel."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import ndimage, sparse

from fleetnet.engine.arrays import Array, Operand, SparseRows, Stream
from fleetnet.engine.operations import (
    Coding,
    Convolution,
    Gather,
    GatherSparse,
    KnotWeights,
    Lookup,
    LookupSlope,
    LookupTableGradient,
    Map,
    Operation,
    Product,
    RandomUniform,
    Resample,
    random_bits,
)
from fleetnet.engine.plan import Plan


class NumpyProgram:
    def __init__(self, plan: Plan) -> None:
        self._operations = plan.operations

    def run(self, start: int = 0, stop: int = 1) -> None:
        with np.errstate(all="ignore"):
            for step in range(start, stop):
                for operation in self._operations:
                    _execute(operation, step)


def _execute(operation: Operation, step: int) -> None:
    def now(operand: Operand) -> Array:
        return operand.array[step, ...] if isinstance(operand, Stream) else operand

    match operation:
        case Product(out, a, b, bias, accumulate):
            matrix = _to_scipy(a) if isinstance(a, SparseRows) else a.reshape(-1, len(b))
            start = out if accumulate else 0 if bias is None else bias
            out[...] = start + (matrix @ b).reshape(out.shape)
        case Map(formula, _, inputs, outputs):
            results = formula(*map(now, inputs))
            results = results if isinstance(results, tuple) else (results,)
            for output, result in zip(outputs, [np.array(x) for x in results], strict=True):
                now(output)[...] = result
        case Gather(out, source, indices, centre, scale):
            rows = source[now(indices)]
            out[...] = rows if centre is None else (rows - centre) * scale
        case GatherSparse(batch, source, indices):
            rows = source[now(indices)]
            _fill(batch, rows)
            _fill(batch.T, rows.T.tocsr())
        case RandomUniform(out, seed, salt, first):
            high, low = divmod(int(now(seed)) + salt, 2**32)
            counters = first + np.arange(out.size).reshape(out.shape)
            out[...] = random_bits(counters.astype(np.uint32), low, high) * 2.0**-24
        case Resample(out, images, down, across):
            for n, channel in np.ndindex(len(out), out.shape[-1]):
                out[n, ..., channel] = ndimage.map_coordinates(
                    images[n, ..., channel], [down[n], across[n]], order=1, mode="grid-constant"
                )
        case Convolution():
            _convolve(operation)
        case Lookup(vectors, x, table, coding):
            for column, (block, code, slope) in enumerate(_codes(x, coding)):
                factors = slope if isinstance(operation, LookupSlope) else code
                vectors[:, column] = factors @ table[block]
        case LookupTableGradient(vectors, x, table, coding):
            for column, (block, code, _) in enumerate(_codes(x, coding)):
                table[block] = code.T @ vectors[:, column]
        case KnotWeights(knots, weights, x, coding):
            knots.T[...], weights.T[...] = zip(*_knot_weights(x, coding), strict=True)


def _convolve(op: Convolution) -> None:
    op.result[...] = 0 if op.bias is None else op.bias
    for tap in np.ndindex(op.filters.shape[:2]):
        (down, rows), (across, columns) = (_reached(op, axis, tap[axis]) for axis in (0, 1))
        out, pixels = np.s_[:, down[:, None], across], np.s_[:, rows[:, None], columns]
        if op.computes == "out":
            op.out[out] += op.images[pixels] @ op.filters[tap]
        elif op.computes == "images":
            op.images[pixels] += op.out[out] @ op.filters[tap].T
        else:
            op.filters[tap] = np.tensordot(op.images[pixels], op.out[out], ((0, 1, 2), (0, 1, 2)))


def _reached(op: Convolution, axis: int, tap: int) -> tuple[Array, Array]:
    """Along one axis, the places of `out` at which this tap falls on a pixel, and those pixels."""
    pixels = np.arange(op.out.shape[axis + 1]) * op.stride + tap - op.margins[axis]
    places = np.flatnonzero((pixels >= 0) & (pixels < op.images.shape[axis + 1]))
    return places, pixels[places]


def _codes(matrix: Array, coding: Coding) -> Iterator[tuple[slice, Array, Array]]:
    """For each column: its rows of the table, its whole codes, and their derivatives."""
    low, high, start, slopes = coding.segments
    blocks = (slice(*ends) for ends in pairwise(coding.starts))
    for x, count, block in zip(matrix.T[..., None], coding.categories, blocks, strict=True):
        if count:
            code = coding.gain * (abs(x - np.arange(count)) < 0.5)
            yield block, code, np.zeros_like(code)
        else:
            yield (
                block,
                slopes * (np.clip(x, low, high) - start),
                slopes * ((low <= x) & (x < high)),
            )


def _knot_weights(matrix: Array, coding: Coding) -> Iterator[tuple[Array, Array]]:
    knots, first = coding.knots, 0
    for x, count in zip(matrix.T, coding.categories, strict=True):
        if count:
            nearest = np.nan_to_num(x).round().clip(0, count - 1)
            yield first + nearest, abs(x - nearest) < 0.5
        else:
            below = np.searchsorted(knots[1:-1], x, side="right")
            share = (x - knots[below]) / (knots[1] - knots[0])
            yield first + below, 1 - share
            yield first + below + 1, share
        first += count or len(knots)


def _to_scipy(matrix: SparseRows) -> sparse.csr_array:
    count = matrix.starts[-1]
    parts = matrix.values[:count], matrix.columns[:count], matrix.starts
    return sparse.csr_array(parts, shape=matrix.shape)


def _fill(matrix: SparseRows, rows: sparse.csr_array) -> None:
    matrix.starts[:] = rows.indptr
    matrix.columns[: rows.nnz] = rows.indices
    matrix.values[: rows.nnz] = rows.data
