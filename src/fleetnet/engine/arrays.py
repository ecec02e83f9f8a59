"""What operations work on: NumPy views of aligned buffers, streams, and sparse matrices."""

import mmap
from contextlib import suppress
from ctypes import c_size_t
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fleetnet.memory import require_memory

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

CACHE_LINE = 64
SLACK = 512
"""Bytes past the end of every buffer, so that a product may load whole vectors at its edge."""
_HUGE_PAGE = 1 << 21


def allocate(shape: Shape, dtype: DTypeLike) -> Array:
    """Zeros, laid out for the kernels. Matrices have padded rows; other arrays are contiguous."""
    itemsize = np.dtype(dtype).itemsize
    padded = (shape[0], _row_pitch(shape[1] * itemsize) // itemsize) if len(shape) == 2 else shape
    size = prod(padded) * itemsize + CACHE_LINE + SLACK
    if size < _HUGE_PAGE:
        buffer = np.zeros(size, np.uint8)
    else:
        require_memory(size, f"An array of the shape {shape}", "use smaller layers or batches")
        buffer = _fresh_pages(size)
    array = np.ndarray(padded, dtype, buffer, offset=-address(buffer) % CACHE_LINE)
    return array[:, : shape[1]] if len(shape) == 2 else array


def _fresh_pages(size: int) -> Array:
    """Unlike recycled memory, these cost nothing if a rewrite leaves them unused."""
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # not every system has huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def allocate_copy(values: Array, dtype: DTypeLike) -> Array:
    array = allocate(values.shape, dtype)
    array[...] = values
    return array


def _row_pitch(row_bytes: int) -> int:
    if row_bytes <= CACHE_LINE // 4:  # packed, several such rows fill one vector
        return row_bytes
    if row_bytes <= CACHE_LINE // 2:
        return CACHE_LINE // 2
    lines = -(-row_bytes // CACHE_LINE)
    # Rows a multiple of 512 bytes apart would crowd into a few sets of the cache.
    return (lines + (lines % 8 == 0)) * CACHE_LINE


def address(array: Array) -> int:
    """`array.ctypes.data`, ten times sooner. In NumPy's ABI it follows the object's header."""
    return c_size_t.from_address(id(array) + object.__basicsize__).value


def overlap(a: Array, b: Array) -> bool:
    """Whether two views share an element. Where that is hard to tell, they are taken to."""
    return np.may_share_memory(a, b, max_work=1000)  # type: ignore[arg-type]


def buffer_of(array: Array) -> Array:
    """The array that owns the memory of a view."""
    owner, below = array, array.base
    if type(below) is np.ndarray and below.base is None:  # the usual case, which planning repeats
        return below
    while below is not None:
        if isinstance(below, np.ndarray):
            owner = below
        below = getattr(below, "base", None)
    return owner


class Stream:
    """An operand that moves on with each step: at step i it is `array[i]`."""

    def __init__(self, array: Array) -> None:
        self.array, self.ndim = array, array.ndim - 1
        self.shape: Shape = array.shape[1:]
        self.strides: Shape = array.strides[1:]

    def __getitem__(self, index: Any) -> "Stream":
        return Stream(self.array[(slice(None), *np.index_exp[index])])


Operand: TypeAlias = Array | Stream


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Compressed rows: row i has `values[j]` in `columns[j]`, for j from `starts[i]` on."""

    starts: Array
    columns: Array
    values: Array
    width: int
    transposed: "SparseRows | None" = None

    @property
    def shape(self) -> Shape:
        return len(self.starts) - 1, self.width

    @property
    def T(self) -> "SparseRows":  # noqa: N802
        assert self.transposed is not None
        return self.transposed

    def __getitem__(self, rows: slice) -> "SparseRows":
        starts = self.starts[rows.start : rows.stop + 1]
        return SparseRows(starts, self.columns, self.values, self.width)


def memory_of(operand: Operand | SparseRows) -> Array:
    """The array to compare when asking whether two operands overlap."""
    if isinstance(operand, Stream):
        return operand.array
    return operand.values if isinstance(operand, SparseRows) else operand
