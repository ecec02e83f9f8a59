"""Where arrays become addresses. Kernels trust those, so each is checked, and kept alive."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from typing import Any, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np
from numba.core.ccallback import CFunc

from fleetnet.engine.arrays import (
    SLACK,
    Array,
    Operand,
    Shape,
    SparseRows,
    address,
    allocate,
    buffer_of,
    memory_of,
)
from fleetnet.engine.operations import Operands

Lowered: TypeAlias = tuple[CFunc, Sequence[int]]
"""A kernel and its arguments."""


class Memory:
    """What the calls of one lane work on."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self._alive: list[Array] = []
        self._rooms: dict[str, Array] = {}

    def at(self, array: Array, dtype: Any = None) -> int:
        require(
            array.dtype == (self.dtype if dtype is None else dtype), "an array is of the wrong type"
        )
        self._alive.append(array)
        return address(array)

    def with_slack(self, array: Array) -> int:
        """The address of an array that a kernel may read a little beyond."""
        start, buffer = self.at(array), buffer_of(array)
        spare = address(buffer) + _reach(buffer.shape, buffer.strides) + buffer.itemsize
        spare -= start + _reach(array.shape, array.strides) + array.itemsize
        require(spare >= SLACK, "a product needs arrays from the plan, such as plan.constant(x)")
        return start

    def rows(self, array: Array) -> int:
        """The address of an array whose rows a kernel reads in whole vectors."""
        self.require_rows(array)
        return self.with_slack(array)

    def row_or_zeros(self, row: Array | None, length: int) -> int:
        return self.rows(_zeros(length, self.dtype) if row is None else row)

    def room(self, name: str, shape: Shape) -> Array:
        """Scratch space. The lane's operations take turns in it, so it stays in the cache."""
        size = prod(shape)
        if name not in self._rooms or len(self._rooms[name]) < size:
            self._rooms[name] = allocate((size,), self.dtype)
        return self._rooms[name][:size].reshape(shape)

    def scratch(self, name: str, size: int) -> int:
        """The address of a `room` of that many bytes."""
        return self.at(self.room(name, (size // self.dtype.itemsize,)))

    def require_rows(self, *operands: Operand) -> None:
        for operand in operands:
            contiguous = operand.shape[-1] == 1 or operand.strides[-1] == self.dtype.itemsize
            require(contiguous, "an array's last axis is not contiguous")


@runtime_checkable
class Routine(Protocol):
    """An operation that only a rewrite makes, and that lists its own calls of kernels."""

    @property
    def shape(self) -> Shape: ...
    @property
    def reads(self) -> Operands: ...
    @property
    def writes(self) -> Operands: ...
    def rows(self, part: slice) -> Self: ...
    def calls(self, memory: Memory) -> Iterator[Lowered]: ...


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(f"The plan cannot be compiled: {problem}.")


@lru_cache(maxsize=1024)
def _reach(shape: Shape, strides: Shape) -> int:
    """The bytes from an array's first element to the one that lies furthest on."""
    return sum(max(0, (n - 1) * step) for n, step in zip(shape, strides, strict=True))


@lru_cache(maxsize=32)
def _zeros(length: int, dtype: np.dtype[Any]) -> Array:
    return allocate((length,), dtype)


def buffer_key(operand: Operand | SparseRows) -> int:
    return id(buffer_of(operand if type(operand) is np.ndarray else memory_of(operand)))
