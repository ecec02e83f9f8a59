"""An embedding as two gathers. Within one bin or category, a vector is `intercept + x * slope`."""

import numpy as np

from fleetnet.engine import Array, Values
from fleetnet.engine.knots import at_knots
from fleetnet.engine.operations import Coding
from fleetnet.export.onnx_graph import Graph, GraphValue


def lookup(graph: Graph, x: GraphValue, table: Array, coding: Coding) -> GraphValue:
    """Shaped (rows, columns, size)."""
    knots = coding.knots[:, None]
    lines = [
        _of_categories(vectors) if count else _of_numbers(vectors, knots)
        for vectors, count in zip(at_knots(table, coding), coding.categories, strict=True)
    ]
    counts = np.array([line.shape[1] for line in lines])
    is_category, per_unit = np.array(coding.categories) > 0, 1 / (knots[1] - knots[0])
    scale = np.where(is_category, 1, per_unit)
    offset = np.where(is_category, 1.5, -knots[0] * per_unit)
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


def _of_categories(vectors: Array) -> Array:
    """Each piece's intercept, and its slope."""
    vectors = np.pad(vectors, ((1, 1), (0, 0)))
    return np.stack([vectors, np.zeros_like(vectors)])


def _of_numbers(vectors: Array, knots: Array) -> Array:
    slopes = np.diff(vectors, axis=0) / np.diff(knots, axis=0)
    return np.stack([vectors[:-1] - knots[:-1] * slopes, slopes])
