"""The kernels of `Lookup` and its derivatives: a column at a time, with lanes along its vectors.

A number crosses every bin between zero and its own. Running sums, outwards from zero, give the
total of those at each edge, so a row needs only its own bin and the total at its lower edge.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.processor import VECTOR_BYTES
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import (
    INT,
    Int,
    Value,
    Variable,
    call,
    loop,
    read,
    select,
    smaller,
    staged,
    unpack,
    when,
)


class LookupArguments(NamedTuple):
    rows: Int
    columns: Int
    size: Int
    bins: Int
    categories: Int
    numbers: Int  # the address of three: the bins in a unit, the gain, and the gain of a bin
    x: Int
    x_row_stride: Int
    x_column_stride: Int
    vectors: Int
    vectors_row_stride: Int
    vectors_column_stride: Int
    table: Int
    table_stride: Int
    scratch: Int  # room for two vectors for each bin, and two more


def lookup_kernel(real: type, job: str) -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        _lookup(real, job, unpack(arguments, LookupArguments))

    return kernel


@staged
def _lookup(dtype: np.dtype[Any], job: str, p: LookupArguments) -> None:
    simd, block = Simd(dtype), Variable(p.table)
    for index in loop(0, p.columns):
        count = read(p.categories + 8 * index)
        for left in loop(0, p.size, simd.lanes):
            column = _Column(simd, p, index, block.value, left)
            with when(count > 0):
                getattr(column, f"category_{job}")(count)
            with when(count == 0):
                getattr(column, f"number_{job}")()
        block.value += select(count > 0, count, p.bins + 1) * p.table_stride


class _Column:
    """One vector's width of a column's vectors, and of its block of the table."""

    def __init__(
        self, simd: Simd, p: LookupArguments, index: Value, block: Value, left: Value
    ) -> None:
        self.simd, self.p, self.mask = simd, p, simd.first(smaller(p.size - left, simd.lanes))
        self.x, self.block = p.x + index * p.x_column_stride, block + left * simd.itemsize
        self.vectors = p.vectors + index * p.vectors_column_stride + left * simd.itemsize
        numbers = (read(p.numbers + i * simd.itemsize, simd.element) for i in range(3))
        self.bins_per_unit, self.gain, self.bin_gain = numbers
        self.bins, self.zero = self._real(p.bins), simd.constant(0)

    def category_vectors(self, count: Value) -> None:
        for x, vector in self._rows():
            row, is_known = self._category(x, count)
            found = self.simd.load(row) * self.simd.spread(self.gain)
            self._store(vector, select(is_known, found, 0))

    def category_slopes(self, count: Value) -> None:
        for _, vector in self._rows():
            self._store(vector, self.zero)

    def category_gradient(self, count: Value) -> None:
        for category in loop(0, count):
            self._store(self._row(category), self.zero)
        for x, vector in self._rows():
            row, is_known = self._category(x, count)
            with when(is_known):
                self._store(row, self.simd.load(row) + self._scaled(self.gain, vector))

    def number_vectors(self) -> None:
        self._clear_bins()
        for is_above, sweep in self._sweeps():
            running = Variable(self.zero)
            for k, share in sweep:
                step = self._scaled(self.bin_gain, self._row(k + 1))
                self.simd.store(self._scratch(k)[1], step)
                running.value += self.simd.spread(share) * step
                self.simd.store(self._scratch(k + int(is_above))[0], running.value)
        straight = self._scaled(self.gain, self.block)
        for x, vector in self._rows():
            k, share = self._bin(x)
            at_edge, step = self._scratch(k)
            bent = self.simd.load(at_edge) + self._scaled(share, step)
            self._store(vector, bent + self.simd.spread(x) * straight)

    def number_slopes(self) -> None:
        for x, vector in self._rows():
            place, slope = self._place(x), Variable(self._scaled(self.gain, self.block))
            with when((place >= 0) & (place < self.bins)):
                row = self._row(place.convert("fptosi", INT) + 1)
                slope.value += self._scaled(self.bin_gain * self.bins_per_unit, row)
            self._store(vector, slope.value)

    def number_gradient(self) -> None:
        self._clear_bins()
        straight = Variable(self.zero)
        for x, vector in self._rows():
            (k, share), gradient = self._bin(x), self.simd.load(vector)
            at_edge, at_step = self._scratch(k)
            self._add(at_edge, gradient)
            self._add(at_step, self.simd.spread(share) * gradient)
            straight.value += self.simd.spread(x) * gradient
        self._store(self.block, self.simd.spread(self.gain) * straight.value)
        for is_above, sweep in self._sweeps(inwards=True):
            beyond = Variable(self.zero)
            for k, share in sweep:
                beyond.value += self.simd.load(self._scratch(k + int(is_above))[0])
                self._add(self._scratch(k)[1], self.simd.spread(share) * beyond.value)
        for k in loop(0, self.p.bins):
            self._store(self._row(k + 1), self._scaled(self.bin_gain, self._scratch(k)[1]))

    def _rows(self) -> Iterator[tuple[Value, Value]]:
        """Loops over each row's value, and the address of its vector."""
        for i in loop(0, self.p.rows):
            x = read(self.x + i * self.p.x_row_stride, self.simd.element)
            yield x, self.vectors + i * self.p.vectors_row_stride

    def _sweeps(
        self, inwards: bool = False
    ) -> Iterator[tuple[bool, Iterator[tuple[Value, Value]]]]:
        """Loops over the bins above zero and those below, with the code of a number beyond each."""

        def sweep(is_above: bool) -> Iterator[tuple[Value, Value]]:
            half = (self.p.bins + 1) // 2
            for i in loop(0, half):
                from_end = i if inwards else half - 1 - i
                k = self.p.bins - 1 - from_end if is_above else from_end
                yield k, int(is_above) - self._share_below_zero(k)

        return ((is_above, sweep(is_above)) for is_above in (True, False))

    def _category(self, x: Value, count: Value) -> tuple[Value, Value]:
        """A row that is safe to read, and whether it is the category's."""
        nearest = call("llvm.floor", x + 0.5)
        is_known = (x > -0.5) & (nearest < self._real(count)) & (nearest - x < 0.5)
        return self._row(select(is_known, nearest, 0).convert("fptosi", INT)), is_known

    def _bin(self, x: Value) -> tuple[Value, Value]:
        """The edge at or below a number, and its share of the way to the next."""
        place = _clipped(self._place(x), self.bins)
        return place.convert("fptosi", INT), place - call("llvm.floor", place)

    def _place(self, x: Value) -> Value:
        return self.bins * 0.5 + x * self.bins_per_unit

    def _share_below_zero(self, k: Value) -> Value:
        return _clipped(self.bins * 0.5 - self._real(k), 1)

    def _clear_bins(self) -> None:
        for k in loop(0, self.p.bins + 1):
            for address in self._scratch(k):
                self.simd.store(address, self.zero)

    def _scratch(self, k: Value) -> tuple[Value, Value]:
        first = self.p.scratch + k * (2 * VECTOR_BYTES)
        return first, first + VECTOR_BYTES

    def _row(self, number: Value) -> Value:
        return self.block + number * self.p.table_stride

    def _real(self, integer: Value) -> Value:
        return integer.convert("sitofp", self.simd.element)

    def _scaled(self, factor: Value, address: Value) -> Value:
        return self.simd.spread(factor) * self.simd.load(address)

    def _add(self, address: Value, value: Value) -> None:
        self.simd.store(address, self.simd.load(address) + value)

    def _store(self, address: Value, value: Value) -> None:
        self.simd.store(address, value, self.mask)


def _clipped(x: Value, highest: Any) -> Value:
    """Between zero and `highest`, even if it is NaN."""
    return smaller(select(x > 0, x, 0), highest)
