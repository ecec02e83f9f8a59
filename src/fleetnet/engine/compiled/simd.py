"""The processor's native vector of one floating-point type, for staged functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from fleetnet.engine.compiled.processor import HAS_AVX512, VECTOR_BYTES
from fleetnet.engine.compiled.staging import (
    INT,
    Int,
    Value,
    as_value,
    builder,
    call,
    constant,
    in_register,
    pointer,
    read,
    select,
    smaller,
    type_suffix,
    when,
    write,
)

_WORD = ir.IntType(32)


class Simd:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.itemsize = dtype.itemsize
        self.lanes = VECTOR_BYTES // dtype.itemsize
        self.element = ir.FloatType() if dtype == np.float32 else ir.DoubleType()
        self.vector = self.of(self.element)
        self.integers = self.of(ir.IntType(8 * dtype.itemsize))
        self.lane_numbers = constant(list(range(self.lanes)), self.integers)

    def of(self, element: ir.Type) -> ir.VectorType:
        return ir.VectorType(element, self.lanes)

    def constant(self, number: Any) -> Value:
        return constant(number, self.vector)

    def spread(self, scalar: Value, lanes: int | None = None) -> Value:
        """A vector with `scalar` in every lane."""
        single = builder().insert_element(self.of(scalar.type)(None), scalar.llvm, _WORD(0))
        return self.shuffle(Value(single), Value(single), [0] * (lanes or self.lanes))

    def shuffle(self, a: Value, b: Value, lanes: list[int]) -> Value:
        order = constant(lanes, ir.VectorType(_WORD, len(lanes)))
        return Value(builder().shuffle_vector(a.llvm, b.llvm, order.llvm))

    def first(self, count: Int) -> Value:
        """A mask of the first `count` lanes."""
        return self.lane_numbers < self.spread_index(as_value(count))

    def bits(self, mask: Value) -> Value:
        """A mask as an integer, with lane 0 in the lowest bit."""
        return mask.convert("bitcast", ir.IntType(self.lanes)).convert("zext", INT)

    def broadcast(self, address: Int) -> Value:
        return self.spread(read(address, self.element))

    def load(self, address: Int, mask: Value | None = None) -> Value:
        if mask is None:
            return read(address, self.vector)
        name = f"llvm.masked.load.{type_suffix(self.vector)}.p0"
        source = pointer(address, self.vector)
        return call(name, source, constant(1, _WORD), mask, self.constant(0), returns=self.vector)

    def store(self, address: Int, value: Value, mask: Value | None = None) -> None:
        """A mask must be one that `first` made."""
        if mask is None:
            write(address, value)
        elif HAS_AVX512:
            self._store_masked(address, value, mask)
        else:
            self._store_in_pieces(address, value, mask)

    def _store_masked(self, address: Int, value: Value, mask: Value) -> None:
        name = f"llvm.masked.store.{type_suffix(self.vector)}.p0"
        target = pointer(address, self.vector)
        call(name, value, target, constant(1, _WORD), mask, returns=ir.VoidType())

    def _store_in_pieces(self, address: Int, value: Value, mask: Value) -> None:
        """Older masked stores take some twenty cycles on AMD, and other processors have none."""
        count = call("llvm.cttz", ~self.bits(mask), constant(1, ir.IntType(1)))
        # If LLVM saw that this never changes, it would compile the loops once for every count.
        count = in_register(count, stays_in_place=True)
        with when(count == self.lanes):
            write(address, value)
        with when(count != self.lanes):
            rest, size = value, self.lanes
            while size := size // 2:
                low, high = (self.shuffle(rest, rest, [*range(i, i + size)]) for i in (0, size))
                with when(is_stored := (count & size) != 0):
                    write(address, low)
                rest = select(is_stored, high, low)
                address += (count & size) * self.itemsize

    def store_first_lane(self, address: Int, value: Value) -> None:
        write(address, Value(builder().extract_element(value.llvm, _WORD(0))))

    def spread_index(self, index: Value) -> Value:
        """An integer in every lane, as narrow as the real numbers are."""
        return self.spread(index.convert("trunc", self.integers.element))

    def gather(self, base: Int, indices: Value, mask: Value) -> Value:
        """The elements at `base[indices]` in the lanes of the mask, and zero in the others."""
        name = f"llvm.masked.gather.{type_suffix(self.vector)}.v{self.lanes}p0"
        arguments = self._addresses(base, indices), constant(1, _WORD), mask, self.constant(0)
        return call(name, *arguments, returns=self.vector)

    def scatter(self, base: Int, indices: Value, value: Value, mask: Value) -> None:
        name = f"llvm.masked.scatter.{type_suffix(self.vector)}.v{self.lanes}p0"
        targets = self._addresses(base, indices)
        call(name, value, targets, constant(1, _WORD), mask, returns=ir.VoidType())

    def load_strided(self, first: Value, stride: Value, count: Value) -> Value:
        """An element for each of the first `count` lanes. The others hold any number."""
        if HAS_AVX512:
            return self.gather(first, self._indices(stride), self.first(count))
        vector = self.vector(None)
        for lane, address in enumerate(self._clamped(first, stride, count)):
            vector = builder().insert_element(vector, read(address, self.element).llvm, _WORD(lane))
        return Value(vector)

    def store_strided(self, first: Value, stride: Value, count: Value, value: Value) -> None:
        if HAS_AVX512:
            self.scatter(first, self._indices(stride), value, self.first(count))
            return
        # Backwards, so that the last lane that counts overwrites those beyond it.
        for lane, address in reversed(list(enumerate(self._clamped(first, stride, count)))):
            write(address, Value(builder().extract_element(value.llvm, _WORD(lane))))

    def _clamped(self, first: Value, stride: Value, count: Value) -> list[Value]:
        """Lanes past `count` repeat the last address. A mask would cost a branch for each lane."""
        return [first + smaller(count - 1, lane) * stride for lane in range(self.lanes)]

    def _indices(self, stride: Value) -> Value:
        return self.lane_numbers * self.spread_index(stride // self.itemsize)

    def _addresses(self, base: Int, indices: Value) -> Value:
        start, offsets = pointer(base, self.element), indices.convert("sext", self.of(INT))
        addresses = builder().gep(start.llvm, [offsets.llvm], source_etype=self.element)
        addresses.type = self.of(start.type)  # llvmlite does not know that this gives a vector
        return Value(addresses)

    def reduce(self, combine: Callable[[Value, Value], Value], x: Value) -> Value:
        """Combines all lanes, and leaves the result in each."""
        for level in range(self.lanes.bit_length() - 1):
            partners = [lane ^ (1 << level) for lane in range(self.lanes)]
            x = combine(x, self.shuffle(x, x, partners))
        return x

    def sum_each(self, vectors: list[Value]) -> Value:
        """Takes a vector for each lane, and puts its sum there."""
        even, odd = (list(range(first, 2 * self.lanes, 2)) for first in (0, 1))
        while len(vectors) > 1:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [self.shuffle(a, b, even) + self.shuffle(a, b, odd) for a, b in pairs]
        return vectors[0]

    def load_transposed(self, rows: list[Value]) -> list[Value]:
        """The columns of a square. Loads move its quarters, for which AVX2's shuffles are slow."""
        half, lanes = self.lanes // 2, list(range(self.lanes))
        low = [i // half * half + i % half // 2 + i % 2 * self.lanes for i in lanes]
        high, piece = [lane + half // 2 for lane in low], ir.VectorType(self.element, half)
        columns = []
        for left in 0, VECTOR_BYTES // 2:
            pieces = [read(row + left, piece) for row in rows]
            some = [self.shuffle(pieces[i], pieces[i + half], lanes) for i in range(half)]
            for _ in range(half.bit_length() - 1):
                pairs = zip(some[: half // 2], some[half // 2 :], strict=True)
                some = [self.shuffle(a, b, order) for a, b in pairs for order in (low, high)]
            columns += some
        return columns

    def as_real(self, x: Value) -> Value:
        """Truth values as 1 and 0, as NumPy's arithmetic takes them."""
        return x if x.is_real else select(x, self.constant(1), 0)
