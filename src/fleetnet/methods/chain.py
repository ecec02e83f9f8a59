"""Layers one after another, as in a network or in a branch of one.

A parameter's key is its layer's position and its own name, such as "0.W". The input's is "x".
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from fleetnet.engine import Array, Plan, Shape, rehearsed
from fleetnet.methods.layers import Arrays, Layer, Parameter
from fleetnet.methods.settings import is_built_in


def shapes(layers: Sequence[Layer], input_shape: Shape) -> list[Shape]:
    """The shape of each layer's input, and last of the output."""
    found = [input_shape]
    for layer in layers:
        found.append(layer.output_shape(found[-1]))
    return found


def parameters(layers: Sequence[Layer], input_shape: Shape) -> dict[str, Parameter]:
    """Those of a frozen layer are not trained."""
    return {
        f"{index}.{name}": parameter._replace(is_trained=False) if layer.frozen else parameter
        for index, (layer, shape) in enumerate(zip(layers, shapes(layers, input_shape)))  # noqa: B905
        for name, parameter in layer.parameters(shape).items()
    }


def within(prefix: object, named: Mapping[str, Any]) -> dict[str, Any]:
    """The entries whose keys start with that part, without it."""
    start = f"{prefix}."
    return {key.removeprefix(start): x for key, x in named.items() if key.startswith(start)}


def forward(
    plan: Plan, layers: Sequence[Layer], x: Any, values: Mapping[str, Array], *, training: bool
) -> tuple[list[Arrays], Any]:
    """Plans the forward pass, and returns each layer's arrays, and the output."""
    passes = []
    for index, layer in enumerate(layers):
        record = partial(_forward, layer)
        if not is_built_in(type(layer)):
            record = partial(rehearsed, layer, record)
        v = record(plan, x=x, training=training, **within(index, values))
        x = plan.reshape(v.result("y", layer, plan), (x.shape[0], *layer.output_shape(x.shape[1:])))
        passes.append(v)
    return passes, x


def _forward(layer: Layer, plan: Plan, /, **given: Any) -> Arrays:
    v = Arrays(**given)
    layer.forward(plan, v)
    return v


def backward(
    plan: Plan, layers: Sequence[Layer], passes: list[Arrays], dy: Array, wanted: Collection[str]
) -> Iterator[tuple[str, Array]]:
    """Plans the backward pass, and yields each wanted gradient as soon as it is complete.

    By then its layer is done with that parameter, so the caller may plan an update.
    """
    names = [list(within(index, dict.fromkeys(wanted))) for index in range(len(layers))]
    for index in reversed(range(len(layers))):
        goes_on = "x" in wanted or any(names[:index])
        if not goes_on and not names[index]:
            return
        v = passes[index]
        v.dy, v.wanted = plan.reshape(dy, v.y.shape), names[index] + ["x"] * goes_on
        for name, gradient in layers[index].gradients(plan, v):
            if name == "x":
                dy = gradient
            else:
                yield f"{index}.{name}", gradient
    if "x" in wanted:
        yield "x", dy
