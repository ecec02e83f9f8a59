"""Layers, and with them backpropagation: each lists its forward and its backward operations."""

from math import prod
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fleetnet.engine import Array, Plan, Shape, SparseRows, Values, trace
from fleetnet.errors import InputError
from fleetnet.methods.activations import Activation, Linear, as_activation
from fleetnet.methods.initializers import Fans, Gaussian, Initializer, suited_to
from fleetnet.methods.settings import Count, Fraction, Setting, is_built_in

if TYPE_CHECKING:
    from fleetnet.methods.inspection import LayerResult


class Arrays(SimpleNamespace):
    """A layer's named arrays for one batch.

    `forward` finds its input `x`, its parameters (such as `W` and `b`) and the flag `training`,
    and sets its output `y`. `backward` also finds `dy`, the gradient of the loss at `y`, and sets
    `dx` and a gradient for each parameter (`dW`, `db`). Either may store more.
    """

    def result(self, name: str, layer: "Layer", plan: Plan) -> Array:
        """An array that the layer was to set. Plain NumPy would have filled it only once."""
        array: Array | None = getattr(self, name, None)
        if array is None or not (array is self.x or plan.is_temporary(array)):
            raise InputError(
                f"{layer} must set v.{name} to the result of an operation of the plan, such as "
                "plan.map(formula, v.x) or plan.product(a, b). The arrays hold no values yet."
            )
        return array


class Parameter(NamedTuple):
    """Declares a trainable array. A layer sees one of more than two axes as a matrix."""

    shape: Shape
    init: Initializer
    fans: Fans = Fans(1, 1)
    is_weight: bool = True
    """Only weights are penalised, constrained, pruned and drawn from the recipe's `init`."""
    is_trained: bool = True
    """If not, it is state that is saved with the model but has no gradient."""


class Layer(Setting, abstract=True):
    """Shapes leave out the first axis, which runs over the rows of the batch."""

    def output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def parameters(self, input_shape: Shape) -> dict[str, Parameter]:
        return {}

    def forward(self, plan: Plan, v: Arrays) -> None:
        raise NotImplementedError

    def backward(self, plan: Plan, v: Arrays) -> None:
        raise NotImplementedError

    def run(self, x: Any, weights: Any = (), **options: Any) -> "LayerResult":
        """Runs this layer alone on NumPy arrays. See `inspection.run_layer` for the options."""
        from fleetnet.methods.inspection import run_layer

        return run_layer(self, x, weights, **options)


class Weighted(Layer, abstract=True):
    """A layer of units that each apply an activation to a weighted sum, z."""

    if TYPE_CHECKING:

        @property
        def activation(self) -> str | Activation: ...

    def __post_init__(self) -> None:
        activation = as_activation(self.activation)
        if not is_built_in(type(activation)):  # its name would mean nothing to a worker process
            object.__setattr__(self, "activation", activation)

    def weights_and_bias(self, shape: Shape, fans: Fans) -> dict[str, Parameter]:
        return {
            "W": Parameter(shape, suited_to(as_activation(self.activation)), fans),
            "b": Parameter(shape[-1:], Gaussian(0), is_weight=False),
        }

    def activate(self, plan: Plan, v: Arrays) -> Array:
        f = as_activation(self.activation)
        if isinstance(f, Linear):
            return v.z
        needs_z = 1 in trace(f.backward, 3).inputs
        return plan.map(f.function, v.z, out=None if needs_z else v.z)

    def delta(self, plan: Plan, v: Arrays) -> Array:
        """The gradient of the loss at z."""
        f = as_activation(self.activation)
        return v.dy if isinstance(f, Linear) else plan.map(f.backward, v.dy, v.z, v.y, out=v.dy)


class Dense(Weighted):
    """A fully connected layer. It flattens what it is given."""

    units: Count
    activation: str | Activation = "linear"

    def output_shape(self, input_shape: Shape) -> Shape:
        return (self.units,)

    def parameters(self, input_shape: Shape) -> dict[str, Parameter]:
        fans = Fans(prod(input_shape), self.units)
        return self.weights_and_bias(tuple(fans), fans)

    def forward(self, plan: Plan, v: Arrays) -> None:
        v.x = plan.reshape(v.x, (v.x.shape[0], len(v.W)))
        v.z = plan.product(v.x, v.W, bias=v.b)
        v.y = self.activate(plan, v)

    def backward(self, plan: Plan, v: Arrays) -> None:
        v.delta = self.delta(plan, v)
        v.dx = plan.product(v.delta, v.W.T)
        v.db = plan.sum_rows(v.delta)
        v.dW = plan.product(v.x.T, v.delta)


class Output(Layer):
    """Stands for the last `Dense` layer, whose size and activation then follow from the targets."""


class Dropout(Layer):
    """In training, zeroes the share `rate` of its inputs and scales up the rest."""

    rate: Fraction

    def forward(self, plan: Plan, v: Arrays) -> None:
        v.draws = plan.uniform(v.x.shape) if v.training and self.rate else None
        if v.draws is not None and isinstance(v.x, SparseRows):
            raise InputError(
                "Sparse inputs cannot be dropped out: put Dropout after a Dense layer."
            )
        v.y = v.x if v.draws is None else plan.map(_drop, v.x, v.draws, self.rate)

    def backward(self, plan: Plan, v: Arrays) -> None:
        v.dx = v.dy if v.draws is None else plan.map(_drop, v.dy, v.draws, self.rate, out=v.dy)


def _drop(x: Values, draw: Values, rate: Values) -> Values:
    return np.where(draw < rate, 0, x * (1 / (1 - rate)))
