"""A `Lookup` in a table that no longer changes, as a product with sparse rows.

A number's vector follows a broken line, so it is a weighted mean of the vectors at the two knots
around it. A table of those is made once, and can be multiplied by whatever follows it.
"""

from itertools import pairwise

import numpy as np

from fleetnet.engine.arrays import Array, SparseRows
from fleetnet.engine.operations import Coding, KnotWeights
from fleetnet.engine.plan import Plan


def at_knots(table: Array, coding: Coding) -> list[Array]:
    """For each column, in float64, the vector of each of its knots or of its categories."""
    blocks = (table[top:bottom].astype(float) for top, bottom in pairwise(coding.starts))
    knots = coding.knots[:, None]
    crossed = np.clip(np.arange(len(knots)) - 1, 0, coding.bins)
    around_zero = [coding.bins // 2, (coding.bins + 1) // 2]

    def of_numbers(block: Array) -> Array:
        sums = coding.bin_gain * np.cumsum(block, axis=0)
        return coding.gain * knots * block[0] + sums[crossed] - sums[around_zero].mean(axis=0)

    return [
        coding.gain * block if count else of_numbers(block)
        for block, count in zip(blocks, coding.categories, strict=True)
    ]


def knot_weights(plan: Plan, x: Array, coding: Coding) -> tuple[SparseRows, SparseRows]:
    """Factors for the stacked rows of `at_knots`: with a row for each row of x, and for each value.

    A product with the first sums the vectors of a row, and one with the second gives each of them.
    """
    counts = [1 if count else 2 for count in coding.categories]
    shape, starts = (len(x), sum(counts)), np.cumsum(np.r_[0, np.tile(counts, len(x))])
    knots, weights = plan.array((starts[-1],), np.int64), plan.array((starts[-1],))
    plan.operations.append(KnotWeights(knots.reshape(shape), weights.reshape(shape), x, coding))
    width = sum(count or len(coding.knots) for count in coding.categories)
    by_rows = SparseRows(starts[:: len(counts)].copy(), knots, weights, width)
    return by_rows, SparseRows(starts, knots, weights, width)
