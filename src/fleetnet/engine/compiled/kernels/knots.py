"""The kernel of `KnotWeights`. Whatever a value is, even NaN, its knots lie inside the table."""

from typing import NamedTuple

import numpy as np

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.staging import Int, elements, unpack


class KnotArguments(NamedTuple):
    """The rows of `knots` and of `weights` follow one another without a gap."""

    rows: Int
    columns: Int
    categories: Int
    last_knot: Int
    line: Int  # the address of two float64: the first knot, and the knots in a unit
    x: Int
    x_stride: Int
    knots: Int
    weights: Int


def knots_kernel(real: type) -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        p = unpack(arguments, KnotArguments)
        categories, line = elements(p.categories, np.int64), elements(p.line, np.float64)
        knots, weights = elements(p.knots, np.int64), elements(p.weights, real)
        origin, per_unit = line[0], line[1]
        at = 0
        for i in range(p.rows):
            row = elements(p.x + i * p.x_stride, real)
            first = 0
            for j in range(p.columns):
                x, count = row[j], categories[j]
                if count:
                    nearest = int(min(x + 0.5, count - 1.0)) if x > 0 else 0
                    knots[at] = first + nearest
                    weights[at] = abs(x - nearest) < 0.5
                    first += count
                    at += 1
                else:
                    place = (x - origin) * per_unit
                    below = int(min(place, p.last_knot - 1.0)) if place > 0 else 0
                    knots[at], knots[at + 1] = first + below, first + below + 1
                    weights[at], weights[at + 1] = 1 - (place - below), place - below
                    first += p.last_knot + 1
                    at += 2

    return kernel
