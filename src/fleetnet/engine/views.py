"""What a NumPy view's address, shape and strides say about the memory that it covers."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fleetnet.engine.arrays import CACHE_LINE, Array, address, buffer_of


def same_elements(a: Array, b: Array) -> bool:
    """Whether two views visit the same elements in the same order, as a reshaped one does."""
    return address(a) == address(b) and _runs(a) == _runs(b)


def _runs(view: Array) -> list[tuple[int, int]]:
    """The length and stride of each axis, after joining those that continue one another."""
    runs: list[tuple[int, int]] = []
    for length, stride in zip(view.shape, view.strides, strict=True):
        if runs and runs[-1][1] == length * stride:
            runs[-1] = runs[-1][0] * length, stride
        elif length > 1:
            runs.append((length, stride))
    return runs


def is_transposed(matrix: Array) -> bool:
    return matrix.ndim == 2 and matrix.strides[0] == matrix.itemsize != matrix.strides[1]


def contiguous_cover(view: Array) -> Array:
    """The view itself if it is plain rows, or else a vector of all the memory that it spans."""
    if view.ndim > 1 and view[:1].flags.c_contiguous and view.strides[0] >= view[:1].nbytes:
        return view
    (low, high), buffer = byte_bounds(view), buffer_of(view)
    return np.ndarray((high - low) // view.itemsize, view.dtype, buffer, low - address(buffer))


def mirror_length(view: Array) -> int:
    """How long a vector must be to mirror the whole buffer of a view."""
    return (buffer_of(view).nbytes + CACHE_LINE) // view.itemsize


def mirrored(view: Array, mirror: Array) -> Array:
    """The view that is to `mirror` what `view` is to its own buffer."""
    start = address(buffer_of(view)) // CACHE_LINE * CACHE_LINE
    return np.ndarray(view.shape, view.dtype, mirror, address(view) - start, view.strides)


def disjoint_parts(view: Array, most_axes: int) -> Iterator[tuple[slice, ...]]:
    """Cuts a view, such as one of sliding windows, into parts that hold no element twice.

    No part has more than `most_axes` axes that are longer than 1, counting the last in any case.
    """
    turns, span = [1] * view.ndim, view.itemsize
    for axis in sorted(range(view.ndim), key=lambda axis: (abs(view.strides[axis]), -axis)):
        length, stride = view.shape[axis], abs(view.strides[axis])
        if length > 1:
            turns[axis] = min(length, -(-span // stride))
            span += (length - 1) // turns[axis] * turns[axis] * stride
    by_length = sorted(range(view.ndim - 1), key=lambda axis: view.shape[axis] / turns[axis])
    for axis in by_length[: max(0, view.ndim - most_axes)]:
        turns[axis] = view.shape[axis]
    return product(*([slice(first, None, n) for first in range(n)] for n in turns))
