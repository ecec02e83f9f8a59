"""Turns operations into calls of kernels.

Kernels trust their arguments, so types, strides and bounds are checked here. Row numbers, which
change after lowering, are clamped by the kernels that read them.
"""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from fleetnet.engine.arrays import (
    Array,
    Operand,
    Shape,
    SparseRows,
    Stream,
    memory_of,
)
from fleetnet.engine.compiled.cache import compiled
from fleetnet.engine.compiled.fusion import Accumulation
from fleetnet.engine.compiled.kernels import (
    gather,
    knots,
    lookup,
    narrow,
    noise,
    product,
    read_ahead,
    resample,
    sparse,
)
from fleetnet.engine.compiled.kernels.map import map_kernel
from fleetnet.engine.compiled.map_loops import map_loops
from fleetnet.engine.compiled.memory import Lowered, Memory, Routine, require
from fleetnet.engine.compiled.processor import VECTOR_BYTES
from fleetnet.engine.operations import (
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
)

_RESULT_BLOCK_BYTES = 512 * 1024


class Lowering(Memory):
    """Lowers the operations of one lane."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        super().__init__(dtype)
        self.real, self.steps = dtype.type, np.iinfo(np.int64).max
        """How many steps the shortest stream lasts."""
        self._read_ahead = self.scratch("read ahead", read_ahead.LIST_BYTES)

    def lower(self, operation: Operation | Routine) -> list[Lowered]:
        for operand in operation.writes:
            memory = memory_of(operand)
            require(memory.flags.writeable and memory.size > 0, "an output is read-only or empty")
        if hasattr(operation, "calls"):  # much faster than asking whether it is a Routine
            return list(operation.calls(self))
        return [self._call(operation)]

    def _call(self, operation: Operation) -> Lowered:
        match operation:
            case Map():
                return self._map(operation)
            case Product(a=SparseRows() as a):
                return self._sparse_product(operation, a)
            case Product(a=np.ndarray() as a) if self._is_narrow(operation, a):
                return self._narrow_product(operation, a)
            case Product(a=np.ndarray() as a):
                return self._product(operation, a)
            case Gather():
                return self._gather(operation)
            case GatherSparse():
                return self._gather_sparse(operation)
            case RandomUniform():
                return self._noise(operation)
            case Resample():
                return self._resample(operation)
            case Lookup() | LookupTableGradient():
                return self._lookup(operation)
            case KnotWeights():
                return self._knot_weights(operation)
        raise TypeError(f"No kernel runs {operation!r}.")

    def _product(self, op: Product, a: Array) -> Lowered:
        out, b, itemsize = op.out, op.b, self.dtype.itemsize
        lead, rows, (inner, columns) = out.ndim - 1, prod(out.shape[:-1]), b.shape
        require(inner > 0, "a product has nothing to sum")
        self.require_rows(out)
        b_strides = self._matrix_strides(b)
        require(b_strides is not None, "neither the rows nor the columns of b are contiguous")
        a_strides = self._matrix_strides(a)
        vectors = -(-columns * itemsize // VECTOR_BYTES)
        threshold = product.skipping_threshold(rows, inner, vectors, op.accumulate)
        block_rows = _RESULT_BLOCK_BYTES // (columns * itemsize) // 24 * 24
        return compiled(product.product_kernel, self.real), product.ProductArguments(
            rows,
            inner,
            columns,
            rows if rows <= 128 else min(max(block_rows, 96), product.MOST_ROWS),
            self.with_slack(out),
            self.at(_offsets(out.shape[:lead], out.strides[:lead]), np.int64),
            self._start(op),
            self.with_slack(a),
            self.at(_offsets(a.shape[:lead], a.strides[:lead]), np.int64),
            self.at(_offsets(a.shape[lead:], a.strides[lead:]), np.int64),
            *(a_strides or (0, 0)),
            threshold if a_strides and lead == 1 else 0,
            self.with_slack(b),
            *(b_strides or (0, 0)),
            self._read_ahead,
        )

    def _is_narrow(self, op: Product, a: Array) -> bool:
        itemsize = self.dtype.itemsize
        has_rows = all(x.ndim == 2 and x.strides[1] == itemsize for x in (op.out, a, op.b))
        return has_rows and narrow.is_faster(len(op.b), op.shape[1], VECTOR_BYTES // itemsize)

    def _narrow_product(self, op: Product, a: Array) -> Lowered:
        return compiled(narrow.narrow_kernel, self.real), narrow.NarrowArguments(
            len(a),
            len(op.b),
            op.shape[1],
            self.with_slack(op.out),
            op.out.strides[0],
            self._start(op),
            self.with_slack(a),
            a.strides[0],
            self.with_slack(op.b),
            op.b.strides[0],
        )

    def _sparse_product(self, op: Product, a: SparseRows) -> Lowered:
        self.require_rows(op.out, op.b)
        return compiled(sparse.sparse_product_kernel, self.real), sparse.SparseProductArguments(
            op.shape[0],
            op.shape[1],
            self.with_slack(op.out),
            op.out.strides[0],
            self._start(op),
            *self._sparse(a),
            self.with_slack(op.b),
            op.b.strides[0],
        )

    def _start(self, op: Product) -> int:
        return 0 if op.accumulate else self.row_or_zeros(op.bias, op.shape[-1])

    def _map(self, op: Map) -> Lowered:
        operands = [*(op.inputs[index] for index in op.trace.inputs), *op.outputs]
        views = tuple((x.shape, x.strides) for x in operands)
        whole_outputs = 0 if isinstance(op, Accumulation) else len(op.outputs)
        loops = map_loops(op.shape, views, whole_outputs, op.trace.reduces, self.dtype.itemsize)
        words = [*loops.lengths]
        for operand, strides in zip(operands, loops.strides, strict=True):
            words += self._stepped(operand, self.dtype) + strides
        return compiled(map_kernel, self.real, op.trace, loops.extents), words

    def _gather(self, op: Gather) -> Lowered:
        source = op.source
        require(source.shape[1:] == op.shape[1:] and len(source) > 0, "the source does not fit")
        require(source.dtype.isnative and source.flags.aligned, "the source is not native")
        self.require_rows(op.out)
        centre = scale = 0
        if op.centre is not None and op.scale is not None:
            require(op.centre.shape == op.scale.shape == op.shape[1:], "the scaling does not fit")
            scaling = map(np.ascontiguousarray, (op.centre, op.scale))
            centre, scale = (self.at(x, np.float64) for x in scaling)
        return compiled(gather.gather_kernel, self.real, source.dtype.type), gather.GatherArguments(
            op.shape[0],
            op.shape[1],
            self.at(op.out),
            op.out.strides[0],
            *self._indices(op.indices, len(op.out)),
            len(op.indices.array) - 1,
            self.at(source, source.dtype),
            len(source) - 1,
            source.strides[0],
            source.strides[1],
            centre,
            scale,
            self._read_ahead if gather.repays_reading_ahead(source, len(op.out)) else 0,
        )

    def _gather_sparse(self, op: GatherSparse) -> Lowered:
        source, (rows, width) = op.source, op.out.shape
        source.check_format(full_check=True)
        longest = int(np.diff(source.indptr).max())
        require(source.shape[1] == width and rows * longest <= len(op.out.values), "no room")
        index, stored = source.indptr.dtype, source.dtype
        kernel = compiled(sparse.gather_sparse_kernel, self.real, stored.type, index.type)
        return kernel, sparse.GatherSparseArguments(
            rows,
            width,
            *self._indices(op.indices, rows),
            source.shape[0] - 1,
            self.at(np.ascontiguousarray(source.indptr), index),
            self.at(np.ascontiguousarray(source.indices), index),
            self.at(np.ascontiguousarray(source.data), stored),
            *self._sparse(op.out),
            *self._sparse(op.out.T),
            op.paired,
        )

    def _noise(self, op: RandomUniform) -> Lowered:
        self.require_rows(op.out)
        return compiled(noise.noise_kernel, self.real), noise.NoiseArguments(
            op.shape[0],
            op.shape[1],
            self.at(op.out),
            op.out.strides[0],
            *self._stepped(op.seed, np.int64),
            op.salt,
            op.first,
        )

    def _resample(self, op: Resample) -> Lowered:
        fields_fit = op.down.shape == op.across.shape == op.shape[:3]
        require(op.images.shape == op.shape and fields_fit, "the coordinates do not fit")
        require(op.out[0].size < 2**31, "an image is too large")
        words = list(op.shape)
        for array in (op.out, op.images, op.down, op.across):
            require(array[0].flags.c_contiguous, "an image is not contiguous")
            words += [self.at(array), array.strides[0]]
        return compiled(resample.resample_kernel, self.real), resample.ResampleArguments(*words)

    def _lookup(self, op: Lookup | LookupTableGradient) -> Lowered:
        coding, (rows, columns, size) = op.coding, op.vectors.shape
        fits = op.x.shape == (rows, len(coding.categories)) == (rows, columns)
        require(fits and op.table.shape == (coding.starts[-1], size), "the table does not fit")
        self.require_rows(op.vectors, op.table)
        bins_per_unit = coding.bins / (2 * coding.reach)
        numbers = np.array([bins_per_unit, coding.gain, coding.bin_gain], self.dtype)
        job = {LookupSlope: "slopes", LookupTableGradient: "gradient"}.get(type(op), "vectors")
        return compiled(lookup.lookup_kernel, self.real, job), lookup.LookupArguments(
            rows,
            columns,
            size,
            coding.bins,
            self.at(np.array(coding.categories, np.int64), np.int64),
            self.at(numbers),
            self.at(op.x),
            op.x.strides[0],
            op.x.strides[1],
            self.with_slack(op.vectors),
            op.vectors.strides[0],
            op.vectors.strides[1],
            self.with_slack(op.table),
            op.table.strides[0],
            self.scratch("bins", 2 * VECTOR_BYTES * (coding.bins + 1)),
        )

    def _knot_weights(self, op: KnotWeights) -> Lowered:
        categories, edges = np.array(op.coding.categories, np.int64), op.coding.knots
        shape = len(op.x), len(categories) + np.count_nonzero(categories == 0)
        fits = all(x.shape == shape and x.flags.c_contiguous for x in (op.knots, op.weights))
        require(fits and op.x.shape[1:] == categories.shape, "the weights do not fit")
        self.require_rows(op.x)
        return compiled(knots.knots_kernel, self.real), knots.KnotArguments(
            len(op.x),
            len(categories),
            self.at(categories, np.int64),
            len(edges) - 1,
            self.at(np.array([edges[0], 1 / (edges[1] - edges[0])]), np.float64),
            self.at(op.x),
            op.x.strides[0],
            self.at(op.knots, np.int64),
            self.at(op.weights),
        )

    def _stepped(self, operand: Operand, dtype: Any) -> tuple[int, int]:
        """An operand's address at step 0, and how far it moves with each step."""
        if isinstance(operand, Stream):
            self.steps = min(self.steps, len(operand.array))
            return self.at(operand.array, dtype), operand.array.strides[0]
        return self.at(operand, dtype), 0

    def _indices(self, indices: Stream, count: int) -> tuple[int, int]:
        contiguous = count == 1 or indices.strides == (8,)
        require(indices.shape == (count,) and contiguous, "the row numbers do not fit")
        return self._stepped(indices, np.int64)

    def _sparse(self, matrix: SparseRows) -> tuple[int, int, int]:
        starts, columns = self.at(matrix.starts, np.int64), self.at(matrix.columns, np.int64)
        return starts, columns, self.at(matrix.values)

    def _matrix_strides(self, array: Array) -> tuple[int, int] | None:
        """The strides of a matrix that is contiguous along its rows or along its columns."""
        if array.ndim != 2:
            return None
        itemsize, (row_stride, column_stride) = self.dtype.itemsize, array.strides
        if column_stride == itemsize or row_stride == itemsize:
            return row_stride, column_stride
        return (row_stride, itemsize) if array.shape[1] == 1 else None


@lru_cache(maxsize=128)
def _offsets(shape: Shape, strides: Shape) -> Array:
    """The distance in bytes from the first element of an array to each of them."""
    offsets = np.zeros(1, np.int64)
    for length, stride in zip(shape, strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(length) * stride).ravel()
    return offsets
