"""An embedding as two gathers. Within one bin or category, a vector is `intercept + x * slope`."""

from itertools import pairwise

import numpy as np

from fleetnet.engine import Array, Values
from fleetnet.engine.operations import Coding
from fleetnet.export.onnx_graph import Graph, GraphValue


def lookup(graph: Graph, x: GraphValue, table: Array, coding: Coding) -> GraphValue:
    """Shaped (rows, columns, size)."""
    blocks = (table[top:bottom] for top, bottom in pairwise(coding.starts))
    lines = [
        _of_categories(block, coding) if count else _of_numbers(block, coding)
        for block, count in zip(blocks, coding.categories, strict=True)
    ]
    counts = np.array([line.shape[1] for line in lines])
    is_category, per_unit = np.array(coding.categories) > 0, coding.bins / (2 * coding.reach)
    scale = np.where(is_category, 1, per_unit)
    offset = np.where(is_category, 1.5, coding.bins / 2 + 1)
    piece = graph.map(_piece, x, scale, offset, counts - 1, is_category)
    rows = graph.node("Add", graph.cast(piece, np.int64), np.cumsum(counts) - counts)
    intercepts, slopes = (
        graph.node("Gather", graph.constant(part), rows, shape=(*x.shape, table.shape[1]))
        for part in np.concatenate(lines, axis=1)
    )
    return graph.map(lambda a, x, b: a + x * b, intercepts, graph.reshape(x, (*x.shape, 1)), slopes)


def _piece(x: Values, scale: Values, offset: Values, last: Values, is_category: Values) -> Values:
    """The first and the last piece take all that lies beyond the bins or the categories."""
    place = x * scale + offset
    piece = np.minimum(np.maximum(np.floor(place), 0), last)
    return np.where(is_category * (place == piece), 0, piece)  # halfway is neither category


def _of_categories(block: Array, coding: Coding) -> Array:
    """Each piece's intercept, and its slope."""
    vectors = np.pad(coding.gain * block, ((1, 1), (0, 0)))
    return np.stack([vectors, np.zeros_like(vectors)])


def _of_numbers(block: Array, coding: Coding) -> Array:
    low, high, start, gains = (values[1:, None] for values in coding.segments)
    bends, zero = gains * block[1:], np.zeros((1, block.shape[1]))
    below = ((low - start) * bends).sum(axis=0)
    at_edges = below + np.concatenate([zero, zero, np.cumsum((high - low) * bends, axis=0)])
    intercepts = at_edges - np.concatenate([zero, low * bends, zero])
    return np.stack([intercepts, coding.gain * block[0] + np.concatenate([zero, bends, zero])])
