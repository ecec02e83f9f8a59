"""Chooses an algorithm for a convolution, and lists its operations.

The shapes of one image and of the filters decide. The number of images has no say in that, so a
row's answer does not depend on the rows that come with it.
"""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import prod

from fleetnet.engine.compiled.convolution.direct import Direct, DirectFilterGradient, meetings
from fleetnet.engine.compiled.convolution.toom_cook import MOST_POINTS
from fleetnet.engine.compiled.convolution.winograd import (
    Winograd,
    WinogradFilterGradient,
    points,
    tile_grid,
)
from fleetnet.engine.compiled.cutting import MOST_PARTS, Parts, even_edges, sum_of_parts
from fleetnet.engine.compiled.kernels.transform import Tiling
from fleetnet.engine.compiled.memory import Routine
from fleetnet.engine.compiled.processor import VECTOR_BYTES
from fleetnet.engine.formulas import copy
from fleetnet.engine.operations import Convolution, Operation
from fleetnet.engine.plan import Plan

# Costs are counted in multiply-adds of vectors.
_TILE_COST = 1.4
"""To transform a point of a tile, for a vector of channels and for each point along its side."""
_FILTER_COST = 0.6
"""To transform one point of a filter, for a vector of filters: one image's share of 64."""
_FEW_CHANNELS = 16
_TERMS_PER_PART = 512
"""A part of the filters' gradient must sum this many tiles or pixels, to repay adding it up."""


def operations_for(plan: Plan, op: Convolution) -> list[Operation | Routine | Parts]:
    before, tiling = Plan(plan.dtype), best_tiling(op)
    if not tiling and op.computes != "images" and op.images.shape[3] < _FEW_CHANNELS:
        op = _with_padded_images(before, op)
    if op.computes == "filters":
        return [*before.operations, *_filter_gradient(plan, op, tiling)]
    # Every thread reads either all of the filters or all of the images: whichever are fewer.
    fields = vars(op) | {"by_channels": op.result.shape[3] > _terms(op, tiling)}
    return [*before.operations, Winograd(**fields, tiling=tiling) if tiling else Direct(**fields)]


def best_tiling(op: Convolution) -> Tiling | None:
    """The cheapest of Winograd's tilings, or None if direct products are cheaper still."""
    lanes, (high, wide, channels, filters) = VECTOR_BYTES // op.out.itemsize, op.filters.shape
    if op.stride > 1 or min(channels, filters) < lanes or high == wide == 1:
        return None
    inputs, outputs = -(-channels // lanes), -(-filters // lanes)
    costs: dict[Tiling | None, float] = {
        None: prod(int(meetings(op, axis).sum()) for axis in (1, 2)) * channels * outputs
    }
    for side in range(2, MOST_POINTS + 2 - max(high, wide)):
        tiling = (side if high > 1 else 1, high), (side if wide > 1 else 1, wide)
        each_tile = channels * outputs + _TILE_COST * max(points(tiling)) * (inputs + outputs)
        each_point = prod(tile_grid(tiling, op.out)) * each_tile + _FILTER_COST * channels * outputs
        costs[tiling] = prod(points(tiling)) * each_point
    return min(costs, key=costs.__getitem__)


def _terms(op: Convolution, tiling: Tiling | None) -> int:
    """How many tiles or pixels meet each filter."""
    return len(op.out) * prod(tile_grid(tiling, op.out) if tiling else op.out.shape[1:3])


def _with_padded_images(plan: Plan, op: Convolution) -> Convolution:
    """With few channels, a copy costs less than treating the edges apart."""
    (count, height, width, channels), (top, left) = op.images.shape, op.margins
    high, wide = ((op.out.shape[i + 1] - 1) * op.stride + op.filters.shape[i] for i in (0, 1))
    if top == left == 0 and high <= height and wide <= width:
        return op
    padded = plan.array((count, max(high, top + height), max(wide, left + width), channels))
    plan.map(copy, op.images, out=padded[:, top : top + height, left : left + width])
    return replace(op, images=padded, margins=(0, 0))


def _filter_gradient(plan: Plan, op: Convolution, tiling: Tiling | None) -> list[Operation | Parts]:
    """The sum over the images is made in parts, for threads to share."""
    total = op.filters.reshape(-1, op.filters.shape[3])
    # Few channels cannot be shared out as well, so they get smaller parts.
    each = _TERMS_PER_PART if op.images.shape[3] >= 2 * _FEW_CHANNELS else _TERMS_PER_PART // 2
    most = max(1, min(_terms(op, tiling) // each, len(op.out), MOST_PARTS))
    edges = even_edges(len(op.out), 1 << (most.bit_length() - 1))
    sums = [plan.array(total.shape) for _ in edges[1:]] if most > 1 else [total]
    kind = partial(WinogradFilterGradient, tiling=tiling) if tiling else DirectFilterGradient
    parts = []
    for (first, stop), matrix in zip(pairwise(edges), sums, strict=True):
        out, images = op.out[first:stop], op.images[first:stop]
        part = replace(op, out=out, images=images, filters=matrix.reshape(op.filters.shape))
        parts.append(kind(**vars(part), by_channels=True))
    return [Parts(parts), *(sum_of_parts(sums, total) if most > 1 else [])]
