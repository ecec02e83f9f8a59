"""Shares a plan's operations among lanes, blocks them for the cache, and places the barriers.

A lane is the work of one thread. Operations are cut only across their outputs, so each element
is computed in the same way however many lanes there are.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from fleetnet.engine.arrays import CACHE_LINE, Array, SparseRows, allocate, memory_of, overlap
from fleetnet.engine.compiled.cutting import Parts, even_edges, row_edges
from fleetnet.engine.compiled.integer_products import IntegerProduct
from fleetnet.engine.compiled.memory import buffer_key
from fleetnet.engine.compiled.private_buffers import separate
from fleetnet.engine.compiled.rewrites import Item, private_buffers, rewrite
from fleetnet.engine.operations import Convolution, GatherSparse, Map, Operation, Product
from fleetnet.engine.plan import Plan

_WORK_PER_ELEMENT = 6
_BLOCK_BYTES = 128 * 1024
_NARROWEST_SHARE = 256  # bytes of each row that a lane needs, for a cut across the columns


@dataclass
class Assignment:
    operation: Operation
    lane: int
    waits: bool = False


class WorkSharing:
    def __init__(self, plan: Plan, operations: list[Operation], lanes: int) -> None:
        self.lanes = lanes
        self.assignments: list[Assignment] = []
        self._dtype = plan.dtype
        self._private = private_buffers(plan, operations)
        self._cut_by_columns: set[int] = set()
        self._may_separate: set[int] = set()
        self._since_barrier: dict[int, list[tuple[Array, int, bool]]] = defaultdict(list)
        items = rewrite(plan, operations, self._private)
        self._read_in_parts = {
            buffer_key(first.a)
            for item in items
            if isinstance(item, Parts)
            and isinstance(first := item.operations[0], Product)
            and _is_cut_by_columns(first.a)
        }
        self._read_beside = _read_beside(items if lanes > 1 else [])
        for group in _fuse(items):
            self._add(self._share(group))
        if self.assignments:
            self.assignments[0].waits = True
        if self._may_separate:
            written = {buffer_key(x) for op in operations for x in op.writes}
            divided = written & self._may_separate & plan.temporaries.keys()
            shares = [[t.operation for t in self.assignments if t.lane == i] for i in range(lanes)]
            separate(shares, divided)

    def _share(self, group: list[Any]) -> list[list[Operation]]:
        """Cuts a group of operations into the share of each lane."""
        leader = group[0]
        if isinstance(leader, Parts):
            each = max(1, self.lanes // len(leader.operations)) if leader.divisible else 1
            pieces = [
                part.rows(slice(*ends))
                for part in leader.operations
                for ends in pairwise(even_edges(part.shape[0], each))
            ]
            return [list(pieces[i:j]) for i, j in pairwise(even_edges(len(pieces), self.lanes))]
        if self.lanes == 1 or isinstance(leader, GatherSparse):
            return [group]
        written = {buffer_key(x) for operation in group for x in operation.writes}
        if self._prefers_columns(group):
            self._cut_by_columns |= written
            self._may_separate |= written
            edges = even_edges(leader.shape[-1], self.lanes, CACHE_LINE // self._dtype.itemsize)
            return [_cut(group, "columns", slice(*ends)) for ends in pairwise(edges)]
        self._cut_by_columns -= written
        if isinstance(leader, Product) and len(leader.shape) == 2:
            self._may_separate |= written
        if len(leader.shape) == 1:
            return [group]
        edges = row_edges(leader.shape[0], self.lanes)
        return [_cut(group, "rows", slice(*ends)) for ends in pairwise(edges)]

    def _prefers_columns(self, group: list[Any]) -> bool:
        leader = group[0]
        if len(leader.shape) > 2 or any(isinstance(op, Map) and op.trace.reduces for op in group):
            return False
        if (
            not hasattr(leader, "columns")
            or leader.shape[-1] * self._dtype.itemsize < _NARROWEST_SHARE * self.lanes
        ):
            return False
        if isinstance(leader, Product):
            (rows, columns), inner = leader.shape, len(leader.b)
            if inner < columns and self._read_beside[buffer_key(leader.out)] & self._cut_by_columns:
                return True  # it goes to the lanes that hold what it is about to meet
            # Every lane reads the whole of the factor that is not cut, and the next product reads
            # whole rows of the result. What lasts from step to step goes by rows all the same,
            # or each lane's prefetching would reach into its neighbour's half.
            lasting = len(group) > 1 and buffer_key(leader.out) in self._private
            cheaper = inner * columns > rows * (inner + columns)
            return cheaper and not (lasting and rows >= 32 * self.lanes)
        if any(buffer_key(x) in self._read_in_parts for x in leader.writes):
            return True
        # A formula goes where its inputs already are.
        return isinstance(leader, Map) and any(
            buffer_key(x) in self._cut_by_columns for x in leader.reads
        )

    def _add(self, shares: list[list[Operation]]) -> None:
        first = len(self.assignments)
        for lane, share in enumerate(shares):
            self.assignments += [
                Assignment(operation, lane) for operation in self._in_blocks(share)
            ]
        if self.lanes > 1:
            self.assignments[first].waits = self._needs_barrier(shares)

    def _in_blocks(self, share: list[Operation]) -> Iterator[Operation]:
        """Applies a formula to each block of a product while that block is still in the cache."""
        product = share[0]
        if not (isinstance(product, Product) and isinstance(share[-1], Map)):
            yield from share
            return
        private = buffer_key(product.out) in self._private
        row_bytes = prod(product.shape[1:]) * self._dtype.itemsize
        # Each block sweeps all of `b`, so it must be tall enough to repay that, or rounding it.
        least = 256 if not private else 144 if isinstance(product, IntegerProduct) else 48
        tallest = max(_BLOCK_BYTES // row_bytes, least * (product.out.ndim == 2))
        blocks = -(-product.shape[0] // max(tallest, 1))
        edges = even_edges(product.shape[0], blocks, 16 if tallest >= 32 else 1)
        if blocks == 1:
            yield from share
            return
        scratch = allocate((int(np.diff(edges).max()), *product.shape[1:]), self._dtype)
        for top, bottom in pairwise(edges):
            block = _cut(share, "rows", slice(top, bottom))
            yield from _redirect(block, scratch[: bottom - top]) if private else block

    def _needs_barrier(self, shares: list[list[Operation]]) -> bool:
        """Whether these shares touch what another lane has touched since the last barrier."""
        accesses = [
            (buffer_key(operand), (memory_of(operand), lane, writes))
            for lane, share in enumerate(shares)
            for operation in share
            for operands, writes in ((operation.reads, False), (operation.writes, True))
            for operand in operands
        ]
        clash = any(
            lane != other_lane and (writes or other_writes) and overlap(memory, other)
            for key, (memory, lane, writes) in accesses
            for other, other_lane, other_writes in self._since_barrier[key]
        )
        if clash:
            self._since_barrier.clear()
        for key, access in accesses:
            self._since_barrier[key].append(access)
        return clash


def _fuse(items: list[Item]) -> list[list[Item]]:
    """Pairs each product with the formula that follows it and takes its result."""
    groups: list[list[Item]] = []
    for previous, item in zip([None, *items], items, strict=False):
        if isinstance(previous, Product) and isinstance(item, Map) and _follows(previous, item):
            groups[-1].append(item)
        else:
            groups.append([item])
    return groups


def _follows(product: Product, formula: Map) -> bool:
    result, factors = buffer_key(product.out), {buffer_key(x) for x in product.reads}
    views = [x for x in (*formula.reads, *formula.writes) if buffer_key(x) == result]
    return (
        formula.shape == product.shape
        and bool(views)
        and all(view is product.out for view in views)
        and not any(buffer_key(x) in factors for x in formula.writes)
    )


def _read_beside(items: list[Item]) -> dict[int, set[int]]:
    """For each buffer, those that formulas read together with it."""
    beside: dict[int, set[int]] = defaultdict(set)
    for keys in (set(map(buffer_key, x.reads)) for x in items if isinstance(x, Map)):
        for key in keys:
            beside[key] |= keys - {key}
    return beside


def _is_cut_by_columns(a: Array | SparseRows) -> bool:
    return isinstance(a, np.ndarray) and a.ndim == 2 and a.strides[1] == a.itemsize


def _cut(group: list[Any], axis: str, part: slice) -> list[Operation]:
    return [getattr(operation, axis)(part) for operation in group]


def _redirect(pair: list[Any], scratch: Array) -> list[Operation]:
    """Passes a product's result to its formula through `scratch`, which stays in the cache."""
    product, formula = pair
    result = buffer_key(product.out)
    inputs = tuple(scratch if buffer_key(x) == result else x for x in formula.inputs)
    return [replace(product, out=scratch), replace(formula, inputs=inputs)]


def work_of(operation: Operation) -> int:
    """A rough cost, in multiply-adds."""
    if isinstance(operation, GatherSparse):
        return _WORK_PER_ELEMENT * len(operation.out.values)
    if isinstance(operation, Convolution):
        return operation.out.size * operation.filters[..., 0].size
    if not isinstance(operation, Product):
        arrays = sum(len(x.shape) > 0 for x in (*operation.reads, *operation.writes))
        return _WORK_PER_ELEMENT * arrays * prod(operation.shape)
    a, columns = operation.a, max(operation.shape[-1], 16)
    return columns * (len(a.values) if isinstance(a, SparseRows) else a.size)
