"""A whole model as an ONNX graph: encoding, scaling, each network, and their mean."""

import json
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
import onnx

from fleetnet.data.scaling import Scaling
from fleetnet.data.tasks import Regression
from fleetnet.export.onnx_answers import add_trends, answers_of, labels_of, multiply_by_exposure
from fleetnet.export.onnx_columns import encode, reads_a_matrix
from fleetnet.export.onnx_graph import ML_DOMAIN, ML_OPSET, OPSET, Graph, GraphValue
from fleetnet.export.onnx_layers import forward
from fleetnet.model.inputs import Inputs
from fleetnet.model.member import Member
from fleetnet.model.model import Model
from fleetnet.model.sharing import split_shared
from fleetnet.model.trend import clipped

_LARGEST_OFFSET = 1000
"""In spreads from zero. Further out, float32 keeps under four digits of a value's deviation."""


def to_onnx(model: Model) -> onnx.ModelProto:
    members, graph = model.members, Graph(np.result_type(*(n.dtype for n in model.networks)))
    given = _matrices(graph, model)
    outputs = [_outputs(graph, member, given[member.inputs]) for member in members]
    mean = add_trends(graph, model, given, _mean(graph, outputs, [m.weight for m in members]))
    if model.exposure is not None:
        mean = multiply_by_exposure(graph, model.exposure.column, mean)
    answers = answers_of(graph, model.task, mean)
    graph.nodes += [onnx.helper.make_node("Identity", [v.name], [k]) for k, v in answers.items()]
    takes, gives = ([_declare(*x) for x in named.items()] for named in (graph.inputs, answers))
    versions = {"": OPSET, ML_DOMAIN: ML_OPSET}
    proto = onnx.helper.make_model_gen_version(
        onnx.helper.make_graph(graph.nodes, "fleetnet", takes, gives, graph.initializers),
        opset_imports=[
            onnx.helper.make_opsetid(domain, versions[domain])
            for domain in sorted({node.domain for node in graph.nodes})
        ],
        producer_name="fleetnet",
    )
    about = {"task": model.task.name, "recipe": model.recipe.to_toml()}
    if model.classes is not None:
        about["classes"] = json.dumps(labels_of(model.classes).tolist())
    onnx.helper.set_model_props(proto, about)
    return proto


def _matrices(graph: Graph, model: Model) -> dict[Inputs, GraphValue]:
    """Declares the graph's inputs, and gives the unscaled rows of each way of reading them."""
    readers = dict.fromkeys(member.inputs for member in model.members)
    encoders = {inputs: inputs.encoder for inputs in readers if inputs.encoder is not None}
    if model.encoder is None:
        precision = np.result_type(*(_precision(graph, inputs.scaling) for inputs in readers))
        return dict.fromkeys(readers, graph.input("X", (1, *model.inputs.shape), precision))
    X = None
    if model.exposure is None and all(map(reads_a_matrix, encoders.values())):
        scales = (scale for each in encoders.values() for scale in each.value_scales.values())
        ranges = (Scaling(scale.knots[0].mean(), scale.knots[0].std()) for scale in scales)
        precision = np.result_type(graph.dtype, *{_precision(graph, each) for each in ranges})
        X = graph.input("X", (1, len(model.encoder.schema.layout)), precision)
    return {inputs: encode(graph, encoder, X) for inputs, encoder in encoders.items()}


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


def _declare(name: str, value: GraphValue) -> onnx.ValueInfoProto:
    code = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    return onnx.helper.make_tensor_value_info(name, code, ["rows", *value.shape[1:]], value.about)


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
        x = graph.cast(x, np.result_type(x.dtype, _precision(graph, member.inputs.scaling)))
        centre, spread = (v.reshape(x.shape[1:]).astype(x.dtype) for v in member.inputs.scaling)
        x = graph.node("Div", graph.node("Sub", x, centre), spread)
    x = graph.cast(x, graph.dtype)
    if (trend := member.inputs.trend) is not None:
        x = graph.map(clipped, x, trend.low, trend.high)
    shared, heads = split_shared(member.networks)
    x = x if shared is None else forward(graph, shared, x)
    y = _mean(graph, [forward(graph, head, x) for head in heads], None)
    y = graph.reshape(y, (1, member.task.outputs))
    if isinstance(member.task, Regression) and member.task.scaling is not None:
        is_table = member.inputs.encoder is not None
        y = graph.cast(y, np.float64 if is_table else _precision(graph, member.task.scaling))
        centre, spread = (v.astype(y.dtype) for v in member.task.scaling)
        y = graph.node("Add", graph.node("Mul", y, spread), centre)
    return y
