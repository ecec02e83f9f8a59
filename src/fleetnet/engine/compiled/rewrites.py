"""Replaces operations by cheaper ones with the same results, up to rounding.

Only shapes decide, never the number of threads, so that one seed gives the same bits on any.
"""

from collections import Counter
from dataclasses import replace
from math import prod
from typing import Any, TypeAlias

import numpy as np

from fleetnet.engine.arrays import Array, SparseRows, memory_of
from fleetnet.engine.compiled.convolution.choice import operations_for
from fleetnet.engine.compiled.cutting import MOST_PARTS, Parts, even_edges, row_edges, sum_of_parts
from fleetnet.engine.compiled.fusion import fuse
from fleetnet.engine.compiled.integer_products import in_integers_if_faster
from fleetnet.engine.compiled.memory import Routine, buffer_key
from fleetnet.engine.formulas import Values, add_scaled, row_sum
from fleetnet.engine.operations import Convolution, GatherSparse, Map, Operation, Product
from fleetnet.engine.plan import Plan

_SHALLOW = 16
_WORTH_SHARING, _SURELY_SHARED = 250_000, 4_000_000
"""Multiply-adds. A product between the two often runs on one thread, where parts only cost."""
_NARROW = 4


Item: TypeAlias = Operation | Routine | Parts


def live_operations(plan: Plan) -> list[Operation]:
    """Leaves out what writes only temporaries that nothing reads."""
    needed: set[int] = set()
    live: list[Operation] = []
    for operation in reversed(plan.operations):
        written = map(buffer_key, operation.writes)
        if any(key in needed or key not in plan.temporaries for key in written):
            if isinstance(operation, GatherSparse):
                operation = replace(operation, paired=buffer_key(operation.out.T) in needed)
            needed.update(map(buffer_key, operation.reads))
            live.append(operation)
    return live[::-1]


def private_buffers(plan: Plan, operations: list[Operation]) -> set[int]:
    """The temporaries that are written once and read once."""
    written = [buffer_key(x) for op in operations for x in op.writes]
    uses = Counter(written + [buffer_key(x) for op in operations for x in op.reads])
    return {key for key in written if uses[key] == 2 and key in plan.temporaries}


def rewrite(plan: Plan, operations: list[Operation], private: set[int]) -> list[Item]:
    items: list[Item] = []
    fused, folded = fuse(plan, operations), None
    for operation, following in zip(fused, [*fused[1:], None], strict=True):
        if operation is folded:
            continue
        if isinstance(operation, Convolution):
            items += operations_for(plan, operation)
        elif not isinstance(operation, Product) or isinstance(operation.a, SparseRows):
            items.append(operation)
        elif isinstance(following, Map) and _can_fold(operation, following, private):
            items += _fold(plan, operation, following)
            folded = following
        elif _is_narrow_sum(operation):
            items += _by_its_transpose(plan, operation, operation.a)
        elif _is_row_by_transposed(operation):
            items += _as_dot_products(plan, operation, operation.a)
        else:
            items += _split_inner_axis(plan, operation, operation.a)
    return items


def _can_fold(product: Product, following: Map, private: set[int]) -> bool:
    if following.formula is not add_scaled or product.bias is not None or product.accumulate:
        return False
    target, scale, addend = following.inputs
    return (
        addend is product.out
        and buffer_key(addend) in private
        and following.outputs[0] is target
        and isinstance(target, np.ndarray)
        and target.shape == product.shape
        and scale.ndim == 0
        and product.b.strides[1] == product.b.itemsize
        and len(product.b) <= _SHALLOW
    )


def _fold(plan: Plan, product: Product, update: Map) -> list[Item]:
    """y += s (a · b) as y += a · (s b), which never visits the rows where `a` is zero."""
    target, scale, _ = update.inputs
    assert isinstance(target, np.ndarray)
    folded = Plan(plan.dtype)
    folded.product(product.a, folded.map(_scaled, scale, product.b), out=target, accumulate=True)
    return list(folded.operations)


def _is_row_by_transposed(op: Product) -> bool:
    plain = op.bias is None and not op.accumulate and op.a.shape == (1, len(op.b))
    return plain and op.out.ndim == 2 and op.b.strides[0] == op.b.itemsize != op.b.strides[1]


def _as_dot_products(plan: Plan, op: Product, a: Array) -> list[Item]:
    """One row does not repay transposing `b`."""
    if a.strides[1] != a.itemsize:
        return [op]
    dots = Plan(plan.dtype)
    dots.map(_dot, op.b.T, a, out=op.out[0, :, None])
    return list(dots.operations)


def _split_inner_axis(plan: Plan, op: Product, a: Array) -> list[Item]:
    """A long sum into a small result is made in parts, or threads would have nothing to share."""
    op = in_integers_if_faster(op) if plan.precision == "int16" else op
    lead, (inner, columns) = op.out.ndim - 1, op.b.shape
    rows, length = prod(op.shape[:-1]), a.shape[lead]
    by_rows = _sums_over_rows(a, lead)
    work = rows * inner * max(columns, 16)
    # In halves, each thread keeps to its own rows of `b`, and only sums pass between cores.
    if by_rows or rows == 1:
        work = max(work, 16 * op.b.size)  # however few the rows, `b` would have to cross
        price_of_sums = 1.4 if work >= _SURELY_SHARED else 4
        halves = inner >= 128 and inner * (rows / 2 + columns) > price_of_sums * rows * columns
    else:
        is_long = inner >= max(2 * rows, 2 * columns, 384) and 4 * columns >= rows
        halves = is_long or inner >= max(4 * rows, 128)
    halves &= op.b.strides[1] == op.b.itemsize
    most = min(max(inner // (3 * max(rows, columns, 256)), 2 * halves), length, MOST_PARTS)
    if most < 2 or op.accumulate or plan.whole_sums or work < _WORTH_SHARING:
        return [op]
    count, run = 1 << (most.bit_length() - 1), inner // length
    # Parts start on a whole vector, unless each place along the axis is a run of its own.
    edges = row_edges(length, count) if by_rows else even_edges(length, count, -(-16 // run))
    if len(edges) == 2:
        return [op]
    partial = [plan.array(op.shape) for _ in edges[1:]]
    products = [
        type(op)(out, a[(slice(None),) * lead + (slice(i, j),)], op.b[i * run : j * run], bias)
        for out, i, j, bias in zip(partial, edges, edges[1:], [op.bias] + [None] * count)  # noqa: B905
    ]
    return [Parts(products), *sum_of_parts(partial, op.out)]


def _sums_over_rows(a: Array, lead: int) -> bool:
    """Whether `a` is transposed: what is summed over is the axis that threads divide it by."""
    return a.strides[lead] > a.strides[0]


def _is_narrow_sum(op: Product) -> bool:
    a, (inner, columns) = op.a, op.b.shape
    plain = op.bias is None and not op.accumulate and op.out.ndim == 2 == len(a.shape)
    tall = inner >= 16 and len(op.out) >= 32
    return plain and tall and columns <= _NARROW and memory_of(a).strides[0] == op.b.itemsize


def _by_its_transpose(plan: Plan, op: Product, a: Array) -> list[Item]:
    """A few columns would leave most lanes idle, so make rows of them, and turn those back."""
    turned = Product(plan.array(op.shape[::-1]), op.b.T, a.T)
    back = Product(op.out, turned.out.T, plan.constant(np.eye(op.shape[1])))
    return [*_split_inner_axis(plan, turned, op.b.T), back]


def optional_operations(dtype: np.dtype[Any]) -> list[Operation]:
    """An instance of each operation that only some sizes call for."""
    plan = Plan(dtype)
    matrix = plan.array((2, 2))
    plan.map(_dot, matrix, matrix, out=matrix[:, 0, None])
    plan.map(_scaled, 1.0, matrix)
    plan.product(plan.array((2, 512)), plan.array((512, 1)))
    return [*plan.operations, *sum_of_parts([matrix, matrix], matrix)]


def _scaled(scale: Values, x: Values) -> Values:
    return scale * x


def _dot(a: Values, b: Values) -> Values:
    return row_sum(a * b)
