"""The kernel of `Map`: a traced formula inside loops over up to four axes."""

from ast import literal_eval
from collections.abc import Iterator
from typing import Any

import numpy as np

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.kernels.formula import Body, Combine
from fleetnet.engine.compiled.processor import VECTOR_BYTES
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import Int, Value, constant, loop, read, smaller, staged, when
from fleetnet.engine.formulas import Extent, Trace

AXES = 4
OPERAND_WORDS = 1 + AXES
"""The arguments are the lengths of the axes and then, for each operand, these words: its
address, and its strides from step to step and along each axis but the last."""

_NARROW = 4
"""Rows up to this wide are reduced with a row in each lane, which saves combining the lanes."""


def map_kernel(real: type, trace: Trace, extents: tuple[Extent, ...]) -> Kernel:
    """`extents` describes the inputs that the trace uses, and then the outputs."""
    # Numba hands a string to a staged function as a constant, and can key its cache on one.
    variant = repr((tuple(trace), extents))

    def kernel(arguments: int, step: int) -> None:
        _map(real, variant, arguments, step)

    return kernel


@staged
def _map(dtype: np.dtype[Any], variant: str, arguments: Int, step: Int) -> None:
    fields, extents = literal_eval(variant)
    simd, trace = Simd(dtype), Trace(*fields)
    words = [read(arguments + 8 * i) for i in range(AXES + OPERAND_WORDS * len(extents))]
    *lengths, width = words[:AXES]
    operands = [words[at : at + OPERAND_WORDS] for at in range(AXES, len(words), OPERAND_WORDS)]
    starts = [address + step * stride for address, stride, *_ in operands]
    scalars = {
        index: simd.broadcast(start)
        for index, start, extent in zip(trace.inputs, starts, extents, strict=False)
        if extent == "scalar"
    }
    body = Body(simd, trace, extents, scalars)
    row_strides = [operand[-1] for operand in operands]
    narrow = width <= (_NARROW if trace.reduces else 0)
    for i in loop(0, lengths[0]):
        for j in loop(0, lengths[1]):
            tops = [at + i * a + j * b for at, (*_, a, b, _) in zip(starts, operands, strict=True)]

            def row(k: Value) -> list[Value]:
                return [top + k * stride for top, stride in zip(tops, row_strides, strict=True)]  # noqa: B023

            with when(~narrow):
                for k in loop(0, lengths[2]):
                    body.emit(_OneRow(simd, row(k), width))
            if trace.reduces:
                with when(narrow):
                    for k in loop(0, lengths[2], simd.lanes):
                        body.emit(_RowPerLane(simd, row(k), row_strides, width, lengths[2] - k))


class _OneRow:
    """The lanes run along one row."""

    def __init__(self, simd: Simd, addresses: list[Value], width: Value) -> None:
        self.simd, self.addresses, self.width = simd, addresses, width
        self.offset = constant(0)
        self.mask: Value | None = None

    def columns(self) -> Iterator[Value | None]:
        whole = (self.width - 1) & -self.simd.lanes
        for self.offset in loop(0, whole * self.simd.itemsize, VECTOR_BYTES):  # noqa: B020
            self.mask = None
            yield None
        self.offset, self.mask = whole * self.simd.itemsize, self.simd.first(self.width - whole)
        yield self.mask

    def load(self, operand: int, extent: Extent) -> Value:
        if extent == "element":
            return self.simd.load(self.addresses[operand] + self.offset, self.mask)
        return self.simd.broadcast(self.addresses[operand])

    def store(self, operand: int, extent: Extent, value: Value) -> None:
        if extent == "element":
            self.simd.store(self.addresses[operand] + self.offset, value, self.mask)
        else:
            self.simd.store_first_lane(self.addresses[operand], value)

    def total(self, combine: Combine, partial: Value) -> Value:
        return self.simd.reduce(combine, partial)


class _RowPerLane:
    """Each lane has a row of its own, and all go through the columns together."""

    def __init__(
        self, simd: Simd, addresses: list[Value], strides: list[Value], width: Value, rows: Value
    ) -> None:
        self.simd, self.addresses, self.width = simd, addresses, width
        self.strides, self.rows, self.offset = strides, smaller(rows, simd.lanes), constant(0)

    def columns(self) -> Iterator[Value | None]:
        for self.offset in loop(0, self.width * self.simd.itemsize, self.simd.itemsize):  # noqa: B020
            yield None

    def load(self, operand: int, extent: Extent) -> Value:
        return self.simd.load_strided(self._at(operand, extent), self.strides[operand], self.rows)

    def store(self, operand: int, extent: Extent, value: Value) -> None:
        self.simd.store_strided(self._at(operand, extent), self.strides[operand], self.rows, value)

    def total(self, combine: Combine, partial: Value) -> Value:
        return partial

    def _at(self, operand: int, extent: Extent) -> Value:
        return self.addresses[operand] + (self.offset if extent == "element" else 0)
