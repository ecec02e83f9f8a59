"""A plan: the operations of one step, listed in order. Nothing is computed until it is run."""

from collections.abc import Sequence
from math import prod
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from fleetnet.engine import formulas
from fleetnet.engine.arrays import (
    Array,
    Operand,
    Shape,
    SparseRows,
    Stream,
    allocate,
    allocate_copy,
    buffer_of,
    memory_of,
    overlap,
)
from fleetnet.engine.operations import (
    Gather,
    GatherSparse,
    Map,
    Operation,
    Product,
    RandomUniform,
    Resample,
)
from fleetnet.engine.views import contiguous_cover, mirror_length, mirrored

Precision: TypeAlias = Literal["full", "int16"]

_SALT_STEP = 0x1E3779B97F4A7C15


class Plan:
    """Records operations. Each method returns the array that will hold its result.

    Arrays that the plan makes are temporary: an executor may skip or reuse them unless they are
    passed to `keep`. `seeds` gives each step a 64-bit integer, and is needed only by `uniform`.
    `whole_sums` forbids cutting a sum into parts for threads, which rounds a row's result
    differently for different numbers of rows. With a `precision` of "int16", an executor may round
    the factors of float32 products to 16-bit integers, where that is faster.
    """

    def __init__(
        self,
        dtype: DTypeLike,
        seeds: Stream | None = None,
        *,
        whole_sums: bool = False,
        precision: Precision = "full",
    ) -> None:
        self.dtype, self.whole_sums, self.precision = np.dtype(dtype), whole_sums, precision
        self.operations: list[Operation] = []
        self._seeds = seeds
        self._draws = 0
        self.temporaries: dict[int, Array] = {}
        """By the `id` of their buffers."""

    @property
    def is_random(self) -> bool:
        return self._draws > 0

    @property
    def temporary_bytes(self) -> int:
        return sum(array.nbytes for array in self.temporaries.values())

    def array(self, shape: Shape, dtype: DTypeLike | None = None) -> Array:
        """A temporary array, which holds zeros wherever no operation writes."""
        array = allocate(shape, self.dtype if dtype is None else dtype)
        self.temporaries[id(buffer_of(array))] = array
        return array

    def constant(self, values: Any) -> Array:
        return allocate_copy(np.asarray(values), self.dtype)

    def keep(self, *arrays: Array) -> None:
        """Promises that these arrays hold their results after a run."""
        for array in arrays:
            self.temporaries.pop(id(buffer_of(array)), None)

    def is_temporary(self, operand: Operand | SparseRows) -> bool:
        return id(buffer_of(memory_of(operand))) in self.temporaries

    @property
    def latest(self) -> Operation | None:
        """A mark for `since` and `as_after`."""
        return self.operations[-1] if self.operations else None

    def since(self, mark: Operation | None) -> list[Operation]:
        return self.operations[0 if mark is None else self.operations.index(mark) + 1 :]

    def as_after(self, mark: Operation | None, array: Any) -> Any:
        """The array as it was at the mark: itself or, if overwritten since, a copy made then."""
        later = self.since(mark)
        written = (memory_of(x) for operation in later for x in operation.writes)
        if not isinstance(array, np.ndarray) or not any(overlap(x, array) for x in written):
            return array
        mirror, source = self.array((mirror_length(array),)), contiguous_cover(array)
        self.map(formulas.copy, source, out=mirrored(source, mirror))
        self.operations.insert(-len(later), self.operations.pop())
        return mirrored(array, mirror)

    def product(
        self,
        a: Array | SparseRows,
        b: Array,
        *,
        bias: Array | None = None,
        out: Array | None = None,
        accumulate: bool = False,
    ) -> Array:
        """The matrix product `a · b`. See `Product` for an `a` of more than two axes."""
        out = self.array((*a.shape[:-1], b.shape[1])) if out is None else out
        self.operations.append(Product(out, a, b, bias, accumulate))
        return out

    def sum_rows(self, matrix: Array, *, out: Array | None = None) -> Array:
        """The sum of a matrix's rows, as a vector."""
        out = self.array(matrix.shape[1:]) if out is None else out
        self.product(self.constant(np.ones((1, len(matrix)))), matrix, out=out[None])
        return out

    def map(
        self,
        formula: formulas.Formula,
        *inputs: Operand | float,
        out: Operand | Sequence[Operand] | None = None,
    ) -> Any:
        """Applies a formula, and returns an array for each of its results.

        Inputs broadcast as in NumPy. An operand with one value for each row is passed as
        `vector[:, None]`. An output may be one of the inputs, but no other view of it.
        """
        operands = tuple(
            x if isinstance(x, np.ndarray | Stream) else np.array(x, self.dtype) for x in inputs
        )
        trace = formulas.trace(formula, len(operands))
        given = () if out is None else tuple(out) if isinstance(out, Sequence) else (out,)
        shape = np.broadcast_shapes((1,), *{x.shape for x in operands + given})
        outputs = given or tuple(self.array(shape) for _ in trace.results)
        if len(outputs) != len(trace.results):
            raise ValueError(f"{formula} returns {len(trace.results)} values, not {len(outputs)}.")
        self.operations.append(Map(formula, trace, operands, outputs, shape))
        return outputs[0] if len(outputs) == 1 else outputs

    def reshape(self, array: Any, shape: Shape) -> Any:
        """A view of `array` in another shape or, where its layout allows none, a planned copy."""
        if array.shape == shape:
            return array
        view = array.reshape(shape)
        if np.may_share_memory(view, array):
            return view
        packed = self.array((array.size,))
        self.map(formulas.copy, array, out=packed.reshape(array.shape))
        return packed.reshape(shape)

    def gather(
        self, source: Any, indices: Stream, centre: Array | None = None, scale: Array | None = None
    ) -> Any:
        """The rows of an array or a SciPy CSR matrix that each step's `indices` name."""
        (count,), width = indices.shape, source.shape[1]
        if isinstance(source, np.ndarray):
            out = self.array((count, width))
            self.operations.append(Gather(out, source, indices, centre, scale))
            return out
        capacity = max(1, count * int(np.diff(source.indptr).max()))
        batch = self._sparse(count, width, capacity, self._sparse(width, count, capacity))
        self.operations.append(GatherSparse(batch, source, indices, paired=True))
        return batch

    def _sparse(
        self, rows: int, width: int, capacity: int, twin: SparseRows | None = None
    ) -> SparseRows:
        starts, columns = self.array((rows + 1,), np.int64), self.array((capacity,), np.int64)
        return SparseRows(starts, columns, self.array((capacity,)), width, twin)

    def uniform(self, shape: Shape) -> Array:
        """Random numbers in [0, 1), drawn afresh at each step."""
        if self._seeds is None:
            raise ValueError("This plan has no seeds, so it cannot draw random numbers.")
        out = self.array(shape)
        self._draws += 1
        matrix = out.reshape(shape[0], prod(shape[1:]))
        self.operations.append(RandomUniform(matrix, self._seeds, self._draws * _SALT_STEP % 2**62))
        return out

    def resample(self, images: Array, down: Array, across: Array) -> Array:
        """Reads each image at the given fractional coordinates. See `Resample`."""
        out = self.array((len(images), prod(images.shape[1:]))).reshape(images.shape)
        self.operations.append(Resample(out, images, down, across))
        return out
