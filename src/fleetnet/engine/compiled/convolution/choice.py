"""Chooses an algorithm for a convolution, and lists its operations.

The shapes of one image and of the filters decide. The number of images has no say, so a row's
answer does not depend on the rows that come with it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Any, Self

import numpy as np

from fleetnet.engine.arrays import Array, Shape
from fleetnet.engine.compiled.cache import compiled
from fleetnet.engine.compiled.convolution.direct import Direct, DirectFilterGradient, links
from fleetnet.engine.compiled.convolution.toom_cook import MOST_POINTS
from fleetnet.engine.compiled.convolution.winograd import (
    TransformFilters,
    Winograd,
    WinogradFilterGradient,
    plane_layout,
    points,
    tile_grid,
)
from fleetnet.engine.compiled.cutting import MOST_PARTS, Parts, even_edges, sum_of_parts
from fleetnet.engine.compiled.kernels.transform import Tiling
from fleetnet.engine.compiled.kernels.transpose import TransposeArguments, transpose_kernel
from fleetnet.engine.compiled.memory import Lowered, Memory
from fleetnet.engine.compiled.processor import VECTOR_BYTES
from fleetnet.engine.formulas import copy
from fleetnet.engine.operations import Convolution, Operands
from fleetnet.engine.plan import Plan

# Costs are counted in multiply-adds of vectors.
_TILE_COST = 6
"""To transform one point of a tile, for a vector of channels."""
_FILTER_COST = 0.4
"""To transform one point of a filter, for a vector of filters: one image's share of 64."""
_FEW_CHANNELS = 16
_TERMS_PER_PART = 512
"""A part of the filters' gradient must sum this many tiles or pixels, to repay adding it up."""


def operations_for(plan: Plan, op: Convolution) -> list[Any]:
    before = Plan(plan.dtype)
    tiling = best_tiling(op)
    if op.computes == "images":
        transposing = Transpose(_room_to_transpose(plan, op.filters), op.filters)
        op = replace(op, filters=transposing.out)
        return [
            transposing,
            *(_winograd(plan, _as_forward(op), tiling) if tiling else [Direct(**vars(op))]),
        ]
    if not tiling and op.images.shape[3] < _FEW_CHANNELS:
        op = _with_padded_images(before, op)
    if op.computes == "filters":
        return [*before.operations, *_filter_gradient(plan, op, tiling)]
    return _winograd(plan, op, tiling) if tiling else [*before.operations, Direct(**vars(op))]


def best_tiling(op: Convolution) -> Tiling | None:
    """The cheapest of Winograd's tilings, or None if direct products are cheaper still."""
    lanes, (high, wide, channels, filters) = VECTOR_BYTES // op.out.itemsize, op.filters.shape
    if op.stride > 1 or min(channels, filters) < lanes or high == wide == 1:
        return None
    inputs, outputs = -(-channels // lanes), -(-filters // lanes)
    costs: dict[Tiling | None, float] = {
        None: prod(len(list(links(op, axis))) for axis in (1, 2)) * channels * outputs
    }
    for side in range(2, min(4, MOST_POINTS + 1 - max(high, wide)) + 1):
        tiling = (side if high > 1 else 1, high), (side if wide > 1 else 1, wide)
        each_tile = channels * outputs + _TILE_COST * (inputs + outputs)
        each_point = prod(tile_grid(tiling, op.out)) * each_tile + _FILTER_COST * channels * outputs
        costs[tiling] = prod(points(tiling)) * each_point
    return min(costs, key=costs.__getitem__)


def _winograd(plan: Plan, op: Convolution, tiling: Tiling) -> list[Any]:
    (down, across), (channels, filters) = points(tiling), op.filters.shape[2:]
    pitch, size = plane_layout(channels, filters * op.out.itemsize)
    room = plan.array((down * across * size // op.out.itemsize,))
    strides = across * size, size, pitch, room.itemsize
    planes = np.ndarray((down, across, channels, filters), room.dtype, room, strides=strides)
    return [
        TransformFilters(planes, op.filters, tiling),
        Winograd(op.out, op.images, planes, op.bias, op.margins, tiling),
    ]


def _as_forward(op: Convolution) -> Convolution:
    """At stride 1, the gradient at the images is a convolution with the filters turned round."""
    top, left = (taps - 1 - margin for taps, margin in zip(op.filters.shape, op.margins))  # noqa: B905
    return Convolution(
        op.images, op.out, op.filters[::-1, ::-1].swapaxes(2, 3), None, 1, (top, left)
    )


def _with_padded_images(plan: Plan, op: Convolution) -> Convolution:
    """With few channels, a copy costs less than treating the edges apart."""
    (count, height, width, channels), (top, left) = op.images.shape, op.margins
    high, wide = ((op.out.shape[i + 1] - 1) * op.stride + op.filters.shape[i] for i in (0, 1))
    if top == left == 0 and high <= height and wide <= width:
        return op
    padded = plan.array((count, max(high, top + height), max(wide, left + width), channels))
    plan.map(copy, op.images, out=padded[:, top : top + height, left : left + width])
    return replace(op, images=padded, margins=(0, 0))


def _filter_gradient(plan: Plan, op: Convolution, tiling: Tiling | None) -> list[Any]:
    """The sum over the images is made in parts, for threads to share."""
    count, total = len(op.images), op.filters.reshape(-1, op.filters.shape[3])
    terms = count * prod(tile_grid(tiling, op.out) if tiling else op.out.shape[1:3])
    most = max(1, min(terms // _TERMS_PER_PART, count, MOST_PARTS))
    edges = even_edges(count, 1 << (most.bit_length() - 1))
    partial = [plan.array(total.shape) for _ in edges[1:]] if most > 1 else [total]
    parts = []
    for (first, stop), matrix in zip(pairwise(edges), partial, strict=True):
        out, images = op.out[first:stop], op.images[first:stop]
        fields = vars(replace(op, out=out, images=images, filters=matrix.reshape(op.filters.shape)))
        parts.append(
            WinogradFilterGradient(**fields, tiling=tiling)
            if tiling
            else DirectFilterGradient(**fields)
        )
    return [Parts(parts), *(sum_of_parts(partial, total) if most > 1 else [])]


def _room_to_transpose(plan: Plan, filters: Array) -> Array:
    """An array of this shape, whose channels are contiguous, with room for whole vectors."""
    (high, wide, channels, count), lanes = filters.shape, VECTOR_BYTES // filters.itemsize
    rows, columns = (-(-length // lanes) * lanes for length in (count, channels))
    room = plan.array((high * wide * rows, columns)).reshape(high, wide, rows, columns)
    return room[:, :, :count, :channels].swapaxes(2, 3)


@dataclass(eq=False)
class Transpose:
    """Copies filters into `_room_to_transpose`. It is cut by whole vectors of filters."""

    out: Array
    filters: Array

    @property
    def _lanes(self) -> int:
        return VECTOR_BYTES // self.out.itemsize

    @property
    def shape(self) -> Shape:
        return -(-self.out.shape[3] // self._lanes), self.out.shape[2]

    @property
    def reads(self) -> Operands:
        return (self.filters,)

    @property
    def writes(self) -> Operands:
        return (self.out,)

    def rows(self, part: slice) -> Self:
        part = slice(part.start * self._lanes, part.stop * self._lanes)
        return type(self)(self.out[..., part], self.filters[..., part])

    def calls(self, memory: Memory) -> Iterator[Lowered]:
        kernel = compiled(transpose_kernel, memory.dtype.type)
        for tap in np.ndindex(self.out.shape[:2]):
            source, out = self.filters[tap], self.out[tap].T
            rows, columns = source.shape
            addresses = memory.rows(source), source.strides[0], memory.rows(out), out.strides[0]
            yield kernel, TransposeArguments(rows, columns, *addresses)
