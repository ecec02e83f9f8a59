"""Layers, and with them backpropagation: each lists its operations, forward and perhaps back."""

from collections.abc import Iterator
from dataclasses import field
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fleetnet.engine import Array, Plan, Shape, SparseRows, Values, WithDerivative, trace
from fleetnet.errors import InputError
from fleetnet.methods.activations import Activation, Linear, as_activation
from fleetnet.methods.initializers import Fans, Gaussian, Initializer, suited_to
from fleetnet.methods.inspection import LayerResult, run_layer
from fleetnet.methods.layer_arrays import Arrays as Arrays
from fleetnet.methods.layer_arrays import with_derived_backward
from fleetnet.methods.settings import Count, Fraction, Setting, is_built_in, overrides_without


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
    """Shapes leave out the first axis, which runs over the rows of the batch.

    A class that defines `forward` without `backward` gets one that is derived from it.
    """

    frozen: bool = field(default=False, kw_only=True, repr=False)
    """Whether training leaves its parameters as they are."""

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__(abstract)
        if overrides_without(cls, "forward", "backward"):
            cls.forward, cls.backward = with_derived_backward(cls.forward)  # type: ignore[method-assign, assignment]

    @property
    def mixes_rows(self) -> bool:
        """Whether a row's outputs in training depend on the other rows of its batch."""
        return False

    def output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def parameters(self, input_shape: Shape) -> dict[str, Parameter]:
        return {}

    def forward(self, plan: Plan, v: Arrays) -> None:
        raise NotImplementedError

    def backward(self, plan: Plan, v: Arrays) -> None:
        raise NotImplementedError

    def gradients(self, plan: Plan, v: Arrays) -> Iterator[tuple[str, Array]]:
        """Plans the backward pass, and yields the gradient of each name in `v.wanted`."""
        self.backward(plan, v)
        for name in v.wanted:
            yield name, v.result(f"d{name}", self, plan)

    def run(self, x: Any, weights: Any = (), **options: Any) -> LayerResult:
        """Runs this layer alone on NumPy arrays. See `inspection.run_layer` for the options."""
        return run_layer(self, x, weights, **options)


def require_dense(x: Array | SparseRows, layer: Layer) -> None:
    if isinstance(x, SparseRows):
        raise InputError(
            f"{type(layer).__name__} cannot take sparse inputs: put a Dense layer first."
        )


class Activated(Layer, abstract=True):
    """A layer that ends by applying an activation to its z."""

    if TYPE_CHECKING:

        @property
        def activation(self) -> str | Activation: ...

    def __post_init__(self) -> None:
        activation = as_activation(self.activation)
        if not is_built_in(type(activation)):  # its name would mean nothing to a worker process
            object.__setattr__(self, "activation", activation)

    def activate(self, plan: Plan, v: Arrays) -> Array:
        f = as_activation(self.activation)
        if isinstance(f, Linear):
            return v.z
        needs_z = 1 in trace(f.backward, 3).inputs
        return plan.map(WithDerivative(f.function, f.backward), v.z, out=None if needs_z else v.z)

    def delta(self, plan: Plan, v: Arrays) -> Array:
        """The gradient of the loss at z."""
        f = as_activation(self.activation)
        return v.dy if isinstance(f, Linear) else plan.map(f.backward, v.dy, v.z, v.y, out=v.dy)


class Weighted(Activated, abstract=True):
    """A layer of units whose z is a weighted sum."""

    def weights_and_bias(self, shape: Shape, fans: Fans) -> dict[str, Parameter]:
        return {
            "W": Parameter(shape, suited_to(as_activation(self.activation)), fans),
            "b": Parameter(shape[-1:], Gaussian(0), is_weight=False),
        }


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
