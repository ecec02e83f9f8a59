"""What follows the members' mean in a graph: the trend, the exposure, labels and probabilities."""

import numpy as np

from fleetnet.data.columns.types import Number
from fleetnet.data.tasks import Classification, MultiLabel, Regression, Task
from fleetnet.engine import Array, Values, row_sum
from fleetnet.export.onnx_columns import column_input
from fleetnet.export.onnx_graph import Graph, GraphValue
from fleetnet.model.inputs import Inputs
from fleetnet.model.model import Model
from fleetnet.model.trend import short_of_floor


def add_trends(
    graph: Graph, model: Model, matrices: dict[Inputs, GraphValue], outputs: GraphValue
) -> GraphValue:
    """The outputs are in the targets' units."""
    graph, lines = graph.with_dtype(outputs.dtype), []
    for inputs, matrix in matrices.items():
        if (trend := inputs.trend) is not None:
            x, ends = matrix[:, trend.places], (trend.low[trend.places], trend.high[trend.places])
            excess = graph.side_by_side(graph.map(_below_and_above, x, *ends))
            weight = sum(member.weight for member in model.members if member.inputs is inputs)
            slopes = graph.constant(weight * np.concatenate(trend.slopes))
            lines.append(graph.product(excess, slopes))
    if not lines:
        return outputs
    assert isinstance(model.task, Regression)
    floor = -np.inf if model.task.floor is None else model.task.floor
    return graph.map(short_of_floor, outputs, graph.node("Sum", *lines), floor)


def _below_and_above(x: Values, low: Values, high: Values) -> tuple[Values, Values]:
    return np.minimum(x - low, 0), np.maximum(x - high, 0)


def multiply_by_exposure(graph: Graph, column: str, rates: GraphValue) -> GraphValue:
    """A graph cannot refuse a negative exposure, so that gives NaN."""
    exposures = graph.reshape(column_input(graph, Number(column)), (1, 1))
    return graph.with_dtype(rates.dtype).map(_count, rates, exposures, np.nan)


def _count(rate: Values, exposure: Values, gap: Values) -> Values:
    return np.where(exposure < 0, gap, rate * exposure)


def answers_of(graph: Graph, task: Task, outputs: GraphValue) -> dict[str, GraphValue]:
    """What `predict` gives and, for classes or labels, what `predict_proba` gives."""
    if isinstance(task, Classification):
        if task.outputs == 1:
            rest = graph.node("Sub", graph.constant(1), outputs)
            outputs = graph.node("Concat", rest, outputs, shape=(1, 2), axis=1)
        probabilities = outputs
        if task.normalizes or task.class_weights is not None:
            probabilities = graph.map(_shares, outputs, graph.constant(task.unweighting))
        if task.threshold is None:
            place = graph.node("ArgMax", outputs, shape=(1,), dtype=np.int64, axis=1, keepdims=0)
        else:
            place = _decisions(graph, probabilities[:, 1], task.threshold)
        label = graph.node("Gather", labels_of(task.classes), place, shape=(1,))
        return {"prediction": label, "probabilities": probabilities}
    assert isinstance(task, MultiLabel | Regression)
    shape = (1,) if task.flat else outputs.shape
    if isinstance(task, MultiLabel):
        present = _decisions(graph, outputs, task.threshold)
        return {"prediction": graph.reshape(present, shape), "probabilities": outputs}
    if task.levels:
        outputs = graph.node("TopK", outputs, np.array([task.outputs]), largest=0)
        graph.nodes[-1].output.append(f"{outputs.name}_order")
    if task.floor is not None:
        outputs = graph.node("Max", outputs, task.floor.astype(outputs.dtype))
    return {"prediction": graph.reshape(outputs, shape)}


def _decisions(graph: Graph, probabilities: GraphValue, threshold: float | None) -> GraphValue:
    test, level = ("Greater", 0.5) if threshold is None else ("GreaterOrEqual", threshold)
    return graph.cast(graph.node(test, probabilities, graph.constant(level), dtype=bool), np.int64)


def _shares(scores: Values, factors: Values) -> Values:
    positive = np.maximum(scores, float(np.finfo(np.float32).tiny)) * factors
    return positive / row_sum(positive)


def labels_of(classes: Array) -> Array:
    """Numbers and booleans as they are, at full width, and anything else as text."""
    labels = np.array(classes.tolist())
    if labels.dtype.kind in "biuf" and classes.dtype.kind not in "mM":
        return labels
    return classes.astype(str).astype(object)
