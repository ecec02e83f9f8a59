"""A network's layers as ONNX nodes. Those without an operator export themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.export.onnx_graph import Graph, GraphValue
from fleetnet.export.onnx_lookup import lookup
from fleetnet.methods.chain import within
from fleetnet.methods.convolution import Convolutional
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.layers import Arrays, Layer
from fleetnet.methods.pooling import AvgPool, GlobalAvgPool, GlobalMaxPool, MaxPool, spatial_shape
from fleetnet.methods.residual import Residual
from fleetnet.methods.resize import Resize
from fleetnet.model.network import Network

_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def forward(graph: Graph, network: Network, x: GraphValue) -> GraphValue:
    values = {tensor.key: graph.constant(tensor.values) for tensor in network.tensors}
    return _chain(graph, network.layers, x, values, path="")


def _chain(
    graph: Any, layers: Sequence[Layer], x: GraphValue, values: Mapping[str, Array], path: str
) -> GraphValue:
    for index, layer in enumerate(layers):
        # A layer may write to its own name for x, which a shortcut must not see.
        v = Arrays(x=replace(x, is_copy=False), training=False, **within(index, values))
        shape = (1, *layer.output_shape(x.shape[1:]))
        try:
            _layer(graph, layer, v, shape, f"{path}{index}")
            x = graph.reshape(v.y, shape)
        except InputError:
            raise
        except (AttributeError, TypeError, ValueError) as error:  # more than a Graph can follow
            raise InputError(
                f"Layer {path}{index}, {type(layer).__name__}, cannot be exported to ONNX: its "
                "forward may use only the plan's product, map, reshape, array and constant. "
                "Rewrite it with those, or keep the model with model.save."
            ) from error
    return x


def _layer(graph: Any, layer: Layer, v: Arrays, shape: Shape, path: str) -> None:
    """A subclass with a `forward` of its own is not taken for its base."""
    own, kind = type(layer).forward, type(layer)
    match layer:
        case Residual() if own is Residual.forward:
            ends = [
                _chain(graph, layers, v.x, within(name, vars(v)), f"{path}.{name}.")
                for name, layers in layer.branches.items()
            ]
            v.z = graph.map(np.add, *ends)
            v.y = layer.activate(graph, v)
        case Convolutional() if own is Convolutional.forward:
            x = graph.reshape(v.x, (1, *layer.image_shape(v.x.shape[1:])))
            filters = v.W.reshape(*layer.window, -1, layer.filters).transpose(3, 2, 0, 1)
            details = {"strides": [layer.stride] * 2, "pads": np.ravel(layer.margins, "F").tolist()}
            v.z = _over_images(graph, "Conv", x, shape, filters, v.b, **details)
            v.y = layer.activate(graph, v)
        case MaxPool() | AvgPool() if kind in (MaxPool, AvgPool):
            v.y = _pool(graph, layer, v.x, shape)
        case GlobalAvgPool() | GlobalMaxPool() if kind in (GlobalAvgPool, GlobalMaxPool):
            operator = "ReduceMax" if kind is GlobalMaxPool else "ReduceMean"
            places = np.arange(1, len(v.x.shape) - 1)
            v.y = graph.node(operator, v.x, places, shape=shape, keepdims=0)
        case Resize() if kind is Resize:
            down, across = map(graph.constant, layer.matrices(v.x.shape[1:]))
            x = graph.reshape(v.x, (1, down.shape[1], len(across)))
            x = graph.node("MatMul", down, x, shape=(1, layer.height, len(across)))
            v.y = graph.node("MatMul", x, across, shape=(1, layer.height, across.shape[1]))
        case Embedding() if own is Embedding.forward:
            v.y = lookup(graph, v.x, v.W, layer.coding(v.x.shape[1]))
        case _:
            layer.forward(graph, v)


def _pool(graph: Graph, layer: MaxPool | AvgPool, x: GraphValue, shape: Shape) -> GraphValue:
    sides = spatial_shape(x.shape[1:], layer, layer.signal)
    flat = 3 - len(sides)  # a signal is an image of one row
    details: dict[str, Any] = {
        "kernel_shape": [1] * flat + [layer.size] * (2 - flat),
        "strides": [layer.step] * 2,
        "pads": ([0] * flat + [layer.padding] * (2 - flat)) * 2,
    }
    x = graph.reshape(x, (1, *[1] * flat, *sides))
    if isinstance(layer, MaxPool):
        return _over_images(graph, "MaxPool", x, shape, **details)
    return _over_images(graph, "AveragePool", x, shape, count_include_pad=1, **details)


def _over_images(
    graph: Graph, operator: str, x: GraphValue, shape: Shape, *more: Array, **details: Any
) -> GraphValue:
    # ONNX wants channels first. Runtimes cancel the transposes between neighbouring layers.
    planes = tuple((1, *shape)[-4:][axis] for axis in _CHANNELS_FIRST)
    x = graph.transpose(x, _CHANNELS_FIRST)
    y = graph.in_float32(operator, x, *more, shape=planes, **details)
    return graph.transpose(y, _CHANNELS_LAST)
