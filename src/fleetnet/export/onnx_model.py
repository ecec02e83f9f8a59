"""A whole model as an ONNX graph: scaling, each network, their mean, and the labels."""

import json
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
import onnx

from fleetnet.data.scaling import Scaling
from fleetnet.data.tasks import Classification, MultiLabel, Regression, Task
from fleetnet.engine import Array, Values, row_sum
from fleetnet.export.onnx_graph import OPSET, Graph, GraphValue
from fleetnet.export.onnx_layers import forward
from fleetnet.model.member import Member
from fleetnet.model.model import Model
from fleetnet.model.sharing import split_shared

_LARGEST_OFFSET = 1000
"""In spreads from zero. Further out, float32 keeps under four digits of a value's deviation."""


def to_onnx(model: Model) -> onnx.ModelProto:
    members, graph = model.members, Graph(np.result_type(*(n.dtype for n in model.networks)))
    precision = np.result_type(*(_precision(graph, m.inputs.scaling) for m in members))
    given = GraphValue(graph, "X", (1, *model.inputs.shape), precision)
    outputs = [_outputs(graph, member, given) for member in members]
    answers = _answers(graph, model.task, _mean(graph, outputs, [m.weight for m in members]))
    graph.nodes += [onnx.helper.make_node("Identity", [v.name], [k]) for k, v in answers.items()]
    declared = [_declare("X", given)], [_declare(*answer) for answer in answers.items()]
    proto = onnx.helper.make_model_gen_version(
        onnx.helper.make_graph(graph.nodes, "fleetnet", *declared, graph.initializers),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        producer_name="fleetnet",
    )
    about = {"task": model.task.name, "recipe": model.recipe.to_toml()}
    if model.classes is not None:
        about["classes"] = json.dumps(_labels(model.classes).tolist())
    onnx.helper.set_model_props(proto, about)
    return proto


def _mean(graph: Graph, values: list[GraphValue], weights: list[float] | None) -> GraphValue:
    if len(values) == 1:
        return values[0]
    dtype = np.result_type(*(value.dtype for value in values))
    pairs = zip(values, weights or [1 / len(values)] * len(values), strict=True)
    terms = (graph.node("Mul", graph.cast(x, dtype), np.array(share, dtype)) for x, share in pairs)
    return reduce(partial(graph.node, "Add"), terms)


def _precision(graph: Graph, scaling: Scaling | None) -> np.dtype[Any]:
    """The type of unscaled values: the network's, unless they are such as timestamps."""
    if scaling is None:
        return graph.dtype
    offset = np.abs(scaling.centre) > _LARGEST_OFFSET * scaling.spread
    extreme = np.abs(np.log10(scaling.spread)) > 30
    return np.dtype(np.float64) if (offset | extreme).any() else graph.dtype


def _answers(graph: Graph, task: Task, outputs: GraphValue) -> dict[str, GraphValue]:
    """What `predict` gives and, for classes or labels, what `predict_proba` gives."""
    if isinstance(task, Classification):
        if task.outputs == 1:
            rest = graph.node("Sub", graph.constant(1), outputs)
            outputs = graph.node("Concat", rest, outputs, shape=(1, 2), axis=1)
        place = graph.node("ArgMax", outputs, shape=(1,), dtype=np.int64, axis=1, keepdims=0)
        label = graph.node("Gather", _labels(task.classes), place, shape=(1,))
        if task.normalizes or task.class_weights is not None:
            outputs = graph.map(_shares, outputs, graph.constant(task.unweighting))
        return {"prediction": label, "probabilities": outputs}
    assert isinstance(task, MultiLabel | Regression)
    shape = (1,) if task.flat else outputs.shape
    if isinstance(task, MultiLabel):
        present = graph.cast(
            graph.node("Greater", outputs, graph.constant(0.5), dtype=bool), np.int64
        )
        return {"prediction": graph.reshape(present, shape), "probabilities": outputs}
    return {"prediction": graph.reshape(outputs, shape)}


def _shares(scores: Values, factors: Values) -> Values:
    positive = np.maximum(scores, float(np.finfo(np.float32).tiny)) * factors
    return positive / row_sum(positive)


def _labels(classes: Array) -> Array:
    """Numbers and booleans as they are, at full width, and anything else as text."""
    labels = np.array(classes.tolist())
    if labels.dtype.kind in "biuf" and classes.dtype.kind not in "mM":
        return labels
    return classes.astype(str).astype(object)


def _declare(name: str, value: GraphValue) -> onnx.ValueInfoProto:
    code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    return onnx.helper.make_tensor_value_info(name, code, ["rows", *value.shape[1:]])


def _outputs(graph: Graph, member: Member, x: GraphValue) -> GraphValue:
    """From unscaled rows to the mean of the networks' outputs, in the targets' own units."""
    flat = graph.reshape(x, (1, prod(member.inputs.shape)))
    mirrors = (
        graph.node("Gather", flat, order, shape=flat.shape, axis=1) for order in member.mirrors
    )
    return _mean(graph, [_view_outputs(graph, member, view) for view in (x, *mirrors)], None)


def _view_outputs(graph: Graph, member: Member, x: GraphValue) -> GraphValue:
    x = graph.reshape(x, (1, *member.inputs.shape))
    if member.inputs.scaling is not None:
        centre, spread = (v.reshape(x.shape[1:]).astype(x.dtype) for v in member.inputs.scaling)
        x = graph.node("Div", graph.node("Sub", x, centre), spread)
    x = graph.cast(x, graph.dtype)
    shared, heads = split_shared(member.networks)
    x = x if shared is None else forward(graph, shared, x)
    y = _mean(graph, [forward(graph, head, x) for head in heads], None)
    y = graph.reshape(y, (1, member.task.outputs))
    if isinstance(member.task, Regression) and member.task.scaling is not None:
        y = graph.cast(y, _precision(graph, member.task.scaling))
        centre, spread = (v.astype(y.dtype) for v in member.task.scaling)
        y = graph.node("Add", graph.node("Mul", y, spread), centre)
    return y
