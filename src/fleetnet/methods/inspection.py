"""Runs one layer by itself, to show what it computes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fleetnet.engine import Array, Executor, Plan, Shape, Stream, build, copy
from fleetnet.errors import InputError
from fleetnet.methods.activations import as_activation
from fleetnet.methods.layer_arrays import Arrays
from fleetnet.methods.losses import Loss, natural_loss
from fleetnet.methods.settings import find


class Runnable(Protocol):
    def parameters(self, input_shape: Shape) -> dict[str, Any]: ...
    def forward(self, plan: Plan, v: Arrays) -> None: ...
    def backward(self, plan: Plan, v: Arrays) -> None: ...


@dataclass(frozen=True)
class LayerResult:
    outputs: Array
    deltas: Array | None = None
    """The gradient at the pre-activation, for a layer that has one."""
    input_gradients: Array | None = None
    gradients: tuple[Array, ...] = ()
    """One for each parameter that is not state, summed over the rows."""


def run_layer(
    layer: Runnable,
    x: Any,
    weights: Sequence[Any] = (),
    *,
    gradient: Any = None,
    target: Any = None,
    loss: str | Loss | None = None,
    seed: int = 0,
    executor: Executor = "numpy",
) -> LayerResult:
    """Runs a layer forward, in float64, on the rows of `x` with `weights` such as `(W, b)`.

    It also runs backward if given the `gradient` at its outputs, or a `target` for its `loss`.
    """
    plan = Plan(np.float64, seeds=Stream(np.array([seed])))
    v = Arrays(x=plan.map(copy, plan.constant(np.atleast_2d(x))), training=True)
    input_shape = v.x.shape
    declared = layer.parameters(input_shape[1:])
    shapes = [parameter.shape for parameter in declared.values()]
    if [np.shape(values) for values in weights] != shapes:
        raise InputError(f"{layer} needs weights of the shapes {shapes}.")
    for name, values in zip(declared, map(np.asarray, weights), strict=True):
        matrix = values.reshape(-1, values.shape[-1]) if values.ndim > 2 else values
        setattr(v, name, plan.constant(matrix))

    def kept(name: str) -> Array:
        snapshot: Array = plan.map(copy, v.result(name, layer, plan))
        plan.keep(snapshot)
        return snapshot

    layer.forward(plan, v)
    outputs = kept("y")
    if gradient is None and target is None:
        build(plan, executor).run()
        return LayerResult(outputs)

    given = gradient if target is None else target
    if np.size(given) != v.y.size:
        raise InputError(f"The gradient or the target must have the outputs' shape, {v.y.shape}.")
    given = plan.constant(np.reshape(given, v.y.shape))
    if isinstance(loss, str):
        loss = find(loss, Loss)()
    loss = loss or natural_loss(as_activation(getattr(layer, "activation", "linear")))
    v.dy = plan.map(copy, given) if target is None else plan.map(loss.gradient, v.y, given)
    trained = {
        name: parameter.shape for name, parameter in declared.items() if parameter.is_trained
    }
    v.wanted = [*trained, "x"]
    layer.backward(plan, v)
    deltas = kept("delta") if hasattr(v, "delta") else None
    dx = kept("dx") if hasattr(v, "dx") else None
    gradients = [kept(f"d{name}") for name in trained]
    build(plan, executor).run()
    shaped = tuple(g.reshape(shape) for g, shape in zip(gradients, trained.values(), strict=True))
    return LayerResult(outputs, deltas, None if dx is None else dx.reshape(input_shape), shaped)
