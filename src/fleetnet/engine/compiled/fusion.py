"""Saves passes over batches of images, which are too large for the cache.

Neighbouring formulas become one, and a sum over rows is taken while its terms are being made.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from fleetnet.engine.arrays import Array, Operand, Shape, address, memory_of, overlap
from fleetnet.engine.compiled.cutting import MOST_PARTS, Parts, even_edges
from fleetnet.engine.compiled.memory import buffer_key
from fleetnet.engine.formulas import Values, copy, evaluate, trace
from fleetnet.engine.operations import Lookup, Map, Operation, Product
from fleetnet.engine.plan import Plan

_MOST_OPERANDS = 12
"""With more, their addresses would not fit in registers."""
_LEAST_TERMS = 50_000


@dataclass(eq=False)
class Accumulation(Map):
    """A `Map` whose last outputs are updated by every row in turn, so it cannot be cut."""


def fuse(plan: Plan, operations: list[Operation]) -> list[Operation | Parts]:
    if all(len(op.writes[0].shape) <= 2 or isinstance(op, Lookup) for op in operations):
        return list(operations)
    joined: list[Operation] = []
    for operation in operations:
        if joined and (both := _joined(joined[-1], operation)):
            joined[-1] = both
        else:
            joined.append(operation)
    sums = _sums_by_source(plan, joined)
    taken = {product for products in sums.values() for product in products}
    readers = Counter(key for op in joined if op not in taken for key in _buffers_read(op))
    fused: list[Operation | Parts] = []
    for operation in joined:
        if _is_over_images(operation):
            fused += _with_sums(plan, operation, sums.get(operation, []), readers)
        elif operation in sums:
            fused += [operation, *(x for p in sums[operation] for x in _sum_alone(plan, p))]
        elif operation not in taken:
            fused.append(operation)
    return fused


def _is_over_images(op: Operation) -> Any:
    return isinstance(op, Map) and len(op.shape) > 2 and not op.trace.reduces


def _buffers_read(op: Operation) -> set[int]:
    return set(map(buffer_key, op.reads))


def _joined(first: Any, second: Any) -> Map | None:
    """One `Map` for both, if the second takes a result of the first, element by element."""
    if not (_is_over_images(first) and _is_over_images(second)):
        return None
    shape = min(first.shape, second.shape, key=len)
    first, second = _reshaped(first, shape), _reshaped(second, shape)
    if not first or not second or not _meet_only_in_place(first, second):
        return None
    links = [_position(x, first.outputs) for x in second.inputs]
    inputs = first.inputs + tuple(
        x for x, at in zip(second.inputs, links, strict=True) if at is None
    )
    kept = [i for i, x in enumerate(first.outputs) if _position(x, second.outputs) is None]
    outputs = tuple(first.outputs[i] for i in kept) + second.outputs
    if all(links[i] is None for i in second.trace.inputs):
        return None

    def formula(*values: Values) -> tuple[Values, ...]:
        made, rest = _results(first, values), iter(values[len(first.inputs) :])
        given = [next(rest) if at is None else made[at] for at in links]
        return *(made[i] for i in kept), *_results(second, given)

    both = Map(formula, trace(formula, len(inputs)), inputs, outputs, shape)
    return both if len(both.reads) + len(outputs) <= _MOST_OPERANDS else None


def _results(op: Map, values: Sequence[Values]) -> tuple[Values, ...]:
    results = evaluate(op.trace, *values[: len(op.inputs)])
    # As numbers, which is how a truth value would have been stored.
    return tuple(x * 1.0 for x in (results if isinstance(results, tuple) else (results,)))


def _reshaped(op: Map, shape: Shape) -> Map | None:
    """The same work with its last two axes as one, if `shape` asks for that."""
    if op.shape == shape:
        return op
    operands: list[Any] = [*op.inputs, *op.outputs]
    if shape != (*op.shape[:-2], prod(op.shape[-2:])) or not all(
        x.ndim == 0 or (isinstance(x, np.ndarray) and x.shape == op.shape and _has_lines(x))
        for x in operands
    ):
        return None
    views, count = tuple(x.reshape(shape) if x.ndim else x for x in operands), len(op.inputs)
    return replace(op, inputs=views[:count], outputs=views[count:], shape=shape)


def _has_lines(x: Array) -> bool:
    return x.strides[-2:] == (x.shape[-1] * x.itemsize, x.itemsize)


def _meet_only_in_place(first: Map, second: Map) -> bool:
    return all(
        _is_same(written, other) or not overlap(memory_of(written), memory_of(other))
        for writer, user in ((first, second), (second, first))
        for written in writer.outputs
        for other in user.inputs + user.outputs
    )


def _is_same(a: Operand, b: Operand) -> bool:
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return False
    steps = zip(a.shape, a.strides, b.strides, strict=False)
    return (address(a), a.shape) == (address(b), b.shape) and all(
        n == 1 or i == j for n, i, j in steps
    )


def _position(x: Operand, among: Sequence[Operand]) -> int | None:
    return next((i for i, other in enumerate(among) if _is_same(x, other)), None)


def _sums_by_source(plan: Plan, operations: list[Operation]) -> dict[Operation, list[Product]]:
    """The long sums over the rows of images, by the last operation that writes their terms."""
    writers: dict[int, Operation] = {}
    sums: dict[Operation, list[Product]] = {}
    uses: Counter[int] = Counter()
    written = {buffer_key(x) for op in operations for x in op.writes}
    for op in operations:
        if (
            isinstance(op, Product)
            and op.a.shape == (1, len(op.b))
            and op.b.size >= _LEAST_TERMS
            and op.b.flags.c_contiguous
            and op.bias is None
            and not (op.accumulate or plan.whole_sums)
            # It can move up, since its weights are constant and nothing has yet used its result.
            and buffer_key(op.a) not in written
            and not uses[buffer_key(op.out)]
            and (source := writers.get(buffer_key(op.b)))
            and len(source.writes[0].shape) > 2
        ):
            sums.setdefault(source, []).append(op)
        writers |= {buffer_key(x): op for x in op.writes}
        uses.update(map(buffer_key, op.reads + op.writes))
    return sums


def _with_sums(
    plan: Plan, op: Any, sums: list[Product], readers: Counter[int]
) -> Iterator[Operation | Parts]:
    """The `Map`, without the outputs that nothing reads, and with the sums that it can take."""
    places = {product: _place_of_terms(op, product) for product in sums}
    own = {product: place for product, place in places.items() if place}
    others = [product for product in sums if product not in own]
    needed = {buffer_key(product.b) for product in others}
    kept = [
        i
        for i, x in enumerate(op.outputs)
        if not plan.is_temporary(x) or readers[buffer_key(x)] or buffer_key(x) in needed
    ]
    if own or len(kept) < len(op.outputs):
        yield from _accumulated(plan, op, kept, own)
    else:
        yield op
    for product in others:
        yield from _sum_alone(plan, product)


def _place_of_terms(op: Map, product: Product) -> tuple[int, int] | None:
    """Which output the product sums, and over how many of its axes."""
    lead = next((n for n in range(1, len(op.shape)) if prod(op.shape[:n]) == len(product.b)), 0)
    if not lead or product.b.size != prod(op.shape):
        return None
    position = _position(product.b.reshape(op.shape), op.outputs)
    return None if position is None else (position, lead)


def _sum_alone(plan: Plan, product: Product) -> Iterator[Operation | Parts]:
    """It reads the terms in the order of memory, which a product does not."""
    reading = Map(copy, trace(copy, 1), (product.b,), (product.b,), product.b.shape)
    return _accumulated(plan, reading, [], {product: (0, 1)})


def _accumulated(
    plan: Plan, op: Map, kept: list[int], sums: dict[Product, tuple[int, int]]
) -> Iterator[Operation | Parts]:
    """Each part of the rows adds its terms to a row of its own, and a product then adds those."""

    def formula(*values: Values) -> tuple[Values, ...]:
        made, rest = _results(op, values), values[len(op.inputs) :]
        terms = zip(sums.values(), rest[: len(sums)], rest[len(sums) :], strict=True)
        return *(made[i] for i in kept), *(total + w * made[i] for (i, _), w, total in terms)

    weights = tuple(
        memory_of(product.a).reshape(op.shape[:lead] + (1,) * (len(op.shape) - lead))
        for product, (_, lead) in sums.items()
    )
    traced = trace(formula, len(op.inputs) + 2 * len(sums))
    whole = Map(formula, traced, op.inputs + weights, tuple(op.outputs[i] for i in kept), op.shape)
    if not sums:
        yield whole
        return
    edges = even_edges(op.shape[0], MOST_PARTS)
    totals, clearing = [plan.array((len(edges) - 1, p.shape[1])) for p in sums], Plan(plan.dtype)
    for matrix in totals:
        clearing.map(copy, 0.0, out=matrix)
    parts = []
    for i, ends in enumerate(pairwise(edges)):
        part, leads = whole.rows(slice(*ends)), (lead for _, lead in sums.values())
        rows = tuple(x[i].reshape(op.shape[n:]) for x, n in zip(totals, leads, strict=True))
        parts.append(
            Accumulation(formula, traced, part.inputs + rows, part.outputs + rows, part.shape)
        )
    yield from (*clearing.operations, Parts(parts, divisible=False))
    for product, matrix in zip(sums, totals, strict=True):
        yield Product(product.out, plan.constant(np.ones((1, len(matrix)))), matrix)
