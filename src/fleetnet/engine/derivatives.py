"""Plans the backward pass of any operations, from one rule for each kind of operation.

Operations work on views, which they may overwrite. So a gradient belongs to the memory that a
view covers: reading adds a term to it, and writing takes all its terms away.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import prod
from operator import add
from typing import Any

import numpy as np

from fleetnet.engine.arrays import Array, Shape, buffer_of, overlap
from fleetnet.engine.convolution import gradient_at_filters, gradient_at_images
from fleetnet.engine.formula_derivatives import WithDerivative, derivative
from fleetnet.engine.formulas import Formula, Values, copy, row_sum, trace
from fleetnet.engine.lookup import lookup_gradients
from fleetnet.engine.operations import Convolution, Lookup, Map, Operation, Product
from fleetnet.engine.plan import Plan
from fleetnet.engine.views import (
    disjoint_parts,
    is_transposed,
    mirror_length,
    mirrored,
    same_elements,
)
from fleetnet.errors import InputError

_MOST_AXES = 4


def derive(
    plan: Plan, operations: Sequence[Operation], y: Array, dy: Array, inputs: Sequence[Array]
) -> list[Array]:
    """Plans the gradient at each input, from `dy` at the `y` that these operations made of them.

    The operations are already in the plan. Nothing that is given is overwritten.
    """
    varying = [frozenset(map(_buffer, inputs))]  # the buffers that depend on the inputs, by then
    for operation in operations:
        varies = not varying[-1].isdisjoint(map(_buffer, operation.reads))
        varying.append(varying[-1].union(map(_buffer, operation.writes if varies else ())))
    gradients = Gradients(plan)
    gradients.add(y, dy)
    for operation, before in zip(operations[::-1], varying[-2::-1], strict=True):
        terms = [gradients.take(x) if isinstance(x, np.ndarray) else [] for x in operation.writes]
        gradients.varying = before
        if any(terms) and any(map(gradients.wants, operation.reads)):
            _RULES.get(type(operation), _no_rule)(plan, operation, terms, gradients)
    return [_total(plan, gradients.take(x), x.shape) for x in inputs]


class Gradients:
    """The terms of the gradient at each view. They are added up as late as possible."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.varying: frozenset[int] = frozenset()
        self._terms: dict[int, list[tuple[Array, Array]]] = defaultdict(list)
        self._mirrors: dict[int, Array] = {}

    def wants(self, operand: object) -> bool:
        return isinstance(operand, np.ndarray) and _buffer(operand) in self.varying

    def add(self, view: Array, term: Array) -> None:
        """`term` has the shape that the view was broadcast to."""
        view = view[..., *(slice(None if stride else 1) for stride in view.strides)]
        self._terms[_buffer(view)].append((view, _summed_to(self.plan, term, view.shape)))

    def take(self, view: Array) -> list[Array]:
        """The terms at a view, in its shape. Whatever it held before has had no effect yet."""
        plan, key = self.plan, _buffer(view)
        met = [(other, term) for other, term in self._terms[key] if overlap(other, view)]
        self._terms[key] = [pair for pair in self._terms[key] if not overlap(pair[0], view)]
        if key not in self._mirrors:
            if all(same_elements(other, view) for other, _ in met):
                return [plan.reshape(term, view.shape) for _, term in met]
            self._mirrors[key] = plan.map(copy, 0.0, out=plan.array((mirror_length(view),)))
        # Slices, strides and windows meet in a mirror of the buffer, laid out as that is.
        for other, term in met:
            _map_in_parts(plan, np.add, mirrored(other, self._mirrors[key]), term, accumulate=True)
        place, total = mirrored(view, self._mirrors[key]), plan.array(view.shape)
        _map_in_parts(plan, copy, total, place)
        _map_in_parts(plan, lambda x: 0.0, place, total)
        return [total]


def _product_rule(plan: Plan, op: Product, terms: list[list[Array]], gradients: Gradients) -> None:
    a, b, lead = op.a, op.b, op.out.ndim - 1
    total = _total(plan, terms[0], op.shape)
    g = plan.reshape(total, (prod(op.shape[:lead]), op.shape[-1]))
    if op.accumulate:
        gradients.add(op.out, total)
    if isinstance(a, np.ndarray) and gradients.wants(a):
        old_b = _as_read(plan, op, b)
        if lead == 1 and is_transposed(a):
            gradients.add(a.T, plan.product(old_b, g.T))
        else:
            gradients.add(a, plan.reshape(plan.product(g, old_b.T), a.shape))
    if op.bias is not None and not op.accumulate and gradients.wants(op.bias):
        gradients.add(op.bias, total)
    if gradients.wants(b):  # last, so that an executor can join it to an update that follows
        a = _as_read(plan, op, a)
        if len(a.shape) > 2 or lead != 1:
            db, turned = plan.array(b.shape), np.moveaxis(a, range(lead), range(-lead, 0))
            plan.product(turned, g, out=db.reshape(*a.shape[lead:], -1))
            gradients.add(b, db)
        elif isinstance(a, np.ndarray) and is_transposed(b) and a.itemsize in a.strides:
            gradients.add(b.T, plan.product(g.T, a))
        else:
            gradients.add(b, plan.product(a.T, g))


def _map_rule(plan: Plan, op: Map, terms: list[list[Array]], gradients: Gradients) -> None:
    operands: list[Any] = [*op.inputs, *op.outputs]
    wanted = tuple(i for i in op.trace.inputs if gradients.wants(op.inputs[i]))
    wide = tuple(x.shape[-1:] == op.shape[-1:] for x in operands)
    backward = _backward_formula(op, wanted, wide)

    def formula(*values: Values) -> tuple[Values, ...]:
        rest = iter(values[len(operands) :])
        seeds = [_sum(*(next(rest) for _ in group)) for group in terms]
        results = backward(*values[: len(operands)], *seeds)
        return results if isinstance(results, tuple) else (results,)

    flat = [term for group in terms for term in group]
    traced = trace(formula, len(operands) + len(flat))
    for i in (i for i in traced.inputs if i < len(operands)):
        is_input = i < len(op.inputs)
        operands[i] = (
            _as_read(plan, op, operands[i]) if is_input else plan.as_after(op, operands[i])
        )
    # Where a sum only hands its gradient on, there is nothing to compute.
    given = dict(enumerate(flat, len(operands)))
    shapes = [op.shape if wide[i] else (*op.shape[:-1], 1) for i in wanted]
    results = [given.get(position) for position in traced.results]
    new = {k: plan.array(shapes[k]) for k, result in enumerate(results) if result is None}
    if new:
        plan.map(
            lambda *x: tuple(formula(*x)[k] for k in new), *operands, *flat, out=[*new.values()]
        )
    for k, i in enumerate(wanted):
        result = new[k] if k in new else given[traced.results[k]]
        gradients.add(op.inputs[i], _spread(plan, result, shapes[k]))  # type: ignore[arg-type]


def _backward_formula(op: Map, wanted: tuple[int, ...], wide: tuple[bool, ...]) -> Formula:
    if isinstance(formula := op.formula, WithDerivative):
        return lambda x, y, dy: formula.backward(dy, x, y)
    return derivative(op.trace, wanted, wide)


def _convolution_rule(
    plan: Plan, op: Convolution, terms: list[list[Array]], gradients: Gradients
) -> None:
    g = _total(plan, terms[0], op.out.shape)
    old = replace(op, images=_as_read(plan, op, op.images), filters=_as_read(plan, op, op.filters))
    if gradients.wants(op.images):
        gradients.add(op.images, gradient_at_images(plan, old, g))
    if op.bias is not None and gradients.wants(op.bias):
        gradients.add(op.bias, g)
    if gradients.wants(op.filters):
        gradients.add(op.filters, gradient_at_filters(plan, old, g).reshape(op.filters.shape))


def _lookup_rule(plan: Plan, op: Lookup, terms: list[list[Array]], gradients: Gradients) -> None:
    x, table = _as_read(plan, op, op.x), _as_read(plan, op, op.table)
    both = lookup_gradients(plan, x, table, op.coding, _total(plan, terms[0], op.shape))
    for operand, gradient in zip((op.x, op.table), both, strict=True):
        if gradients.wants(operand):
            gradients.add(operand, gradient)


def _no_rule(plan: Plan, op: Operation, terms: list[list[Array]], gradients: Gradients) -> None:
    raise InputError(
        f"The operation {type(op).__name__} has no derivative: write the layer's backward."
    )


_RULES: dict[type, Callable[..., None]] = {
    Product: _product_rule,
    Map: _map_rule,
    Convolution: _convolution_rule,
    Lookup: _lookup_rule,
}


def _as_read(plan: Plan, op: Operation, operand: Any) -> Any:
    """An operand with the values that it had when the operation read it."""
    at = plan.operations.index(op)
    return plan.as_after(plan.operations[at - 1] if at else None, operand)


def _buffer(operand: object) -> int:
    return id(buffer_of(operand) if isinstance(operand, np.ndarray) else operand)


def _sum(*terms: Values) -> Values:
    return reduce(add, terms) if terms else 0.0


def _total(plan: Plan, terms: list[Array], shape: Shape) -> Array:
    return terms[0] if len(terms) == 1 else plan.map(_sum, *terms, out=plan.array(shape))


def _spread(plan: Plan, term: Array, shape: Shape) -> Array:
    if term.size == prod(shape):
        return plan.reshape(term, shape)
    return plan.map(copy, term, out=plan.array(shape))


def _summed_to(plan: Plan, term: Array, shape: Shape) -> Array:
    """Undoes broadcasting: sums over each axis that `shape` lacks, or has at length 1."""
    for axis, length in enumerate((1,) * (term.ndim - len(shape)) + shape):
        if length == term.shape[axis]:
            continue
        smaller = (*term.shape[:axis], 1, *term.shape[axis + 1 :])
        if axis == term.ndim - 1:
            term = plan.map(row_sum, term, out=plan.array(smaller))
        else:
            matrix = plan.reshape(np.moveaxis(term, axis, 0), (term.shape[axis], prod(smaller)))
            term = plan.sum_rows(matrix).reshape(smaller)
    return plan.reshape(term, shape)


def _map_in_parts(
    plan: Plan, formula: Formula, out: Array, x: Array, *, accumulate: bool = False
) -> None:
    """`out = formula(x)`, or `formula(out, x)`, for views of any strides, even overlapping ones."""
    if any(view.strides[-1:] != (view.itemsize,) for view in (out, x)):
        out, x = out[..., None], x[..., None]
    for part in disjoint_parts(out, _MOST_AXES):
        target = out[part]
        plan.map(formula, *[target] * accumulate, x[part], out=target)
