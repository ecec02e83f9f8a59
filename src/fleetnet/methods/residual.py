"""The skip connection."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fleetnet.engine import Array, Plan, Shape
from fleetnet.errors import InputError
from fleetnet.methods import chain
from fleetnet.methods.activations import Activation
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.layers import Activated, Arrays, Layer, Output, Parameter, require_dense


class Residual(Activated):
    """`activation(layers(x) + shortcut(x))`. An empty shortcut passes x on as it is.

    Its parameters are those of its layers, by names such as "layers.0.W" and "shortcut.0.b".
    """

    layers: tuple[Layer, ...]
    shortcut: tuple[Layer, ...] = ()
    activation: str | Activation = "linear"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.layers:
            raise InputError("Residual needs layers, such as [Dense(64, 'relu'), Dense(64)].")
        if any(isinstance(layer, Output | Embedding) for layer in self.layers + self.shortcut):
            raise InputError("Output() and Embedding() cannot be inside a Residual: move them out.")

    @property
    def branches(self) -> dict[str, tuple[Layer, ...]]:
        """If the block is frozen, so is all that is in it."""
        given = {"layers": self.layers, "shortcut": self.shortcut}
        if not self.frozen:
            return given
        return {name: tuple(replace(x, frozen=True) for x in xs) for name, xs in given.items()}

    @property
    def mixes_rows(self) -> bool:
        return any(layer.mixes_rows for layers in self.branches.values() for layer in layers)

    def output_shape(self, input_shape: Shape) -> Shape:
        main, skip = (chain.shapes(xs, input_shape)[-1] for xs in (self.layers, self.shortcut))
        if main != skip:
            raise InputError(
                f"Residual cannot add its layers' output, of the shape {main}, to its shortcut's, "
                f"of the shape {skip}. Change the last layer's size, or give a `shortcut=` that "
                "makes the same shape, such as a Dense layer or a convolution of size 1."
            )
        return main

    def parameters(self, input_shape: Shape) -> dict[str, Parameter]:
        return {
            f"{name}.{key}": parameter
            for name, layers in self.branches.items()
            for key, parameter in chain.parameters(layers, input_shape).items()
        }

    def forward(self, plan: Plan, v: Arrays) -> None:
        require_dense(v.x, self)
        start, ends, v.passes = plan.latest, [], {}
        for name, layers in self.branches.items():
            x, values = plan.as_after(start, v.x), chain.within(name, vars(v))
            v.passes[name], y = chain.forward(plan, layers, x, values, training=v.training)
            ends.append((plan.latest, y))
        v.z = plan.map(np.add, *(plan.as_after(*end) for end in ends))
        v.y = self.activate(plan, v)

    def backward(self, plan: Plan, v: Arrays) -> None:
        vars(v).update({f"d{name}": gradient for name, gradient in self._gradients(plan, v)})

    def gradients(self, plan: Plan, v: Arrays) -> Iterator[tuple[str, Array]]:
        """Hands each over at once, so that its update finds it still in the cache."""
        is_overridden = type(self).backward is not Residual.backward
        return super().gradients(plan, v) if is_overridden else self._gradients(plan, v)

    def _gradients(self, plan: Plan, v: Arrays) -> Iterator[tuple[str, Array]]:
        delta, start, ends = self.delta(plan, v), plan.latest, []
        for name, layers in self.branches.items():
            wanted = [*chain.within(name, dict.fromkeys(v.wanted)), *{"x"}.intersection(v.wanted)]
            # A hand-written backward pass may overwrite the gradient that it is given.
            dy = plan.as_after(start, delta)
            for key, gradient in chain.backward(plan, layers, v.passes[name], dy, wanted):
                if key == "x":
                    dx = plan.reshape(gradient, v.x.shape)
                    ends.append((plan.latest, dx))
                else:
                    yield f"{name}.{key}", gradient
        if ends:
            yield "x", plan.map(np.add, *(plan.as_after(*end) for end in ends))


def walk(layers: Sequence[Layer], input_shape: Shape) -> Iterator[tuple[str, Layer, Shape]]:
    """Every layer at any depth, with a path such as "1.layers.0" and the shape of its input."""
    for index, (layer, shape) in enumerate(zip(layers, chain.shapes(layers, input_shape))):  # noqa: B905
        yield str(index), layer, shape
        for name, branch in layer.branches.items() if isinstance(layer, Residual) else ():
            for path, inner, inner_shape in walk(branch, shape):
                yield f"{index}.{name}.{path}", inner, inner_shape


def flattened(layers: Sequence[Layer]) -> Iterator[Layer]:
    """Every layer at any depth. A block comes before what is in it."""
    for layer in layers:
        yield layer
        if isinstance(layer, Residual):
            yield from flattened(layer.layers + layer.shortcut)


def without_contents(layer: Layer) -> str:
    """Its printed form, less any layers inside it."""
    if not isinstance(layer, Residual):
        return repr(layer)
    frozen = ", frozen=True" if layer.frozen else ""
    return f"{type(layer).__name__}(activation={layer.activation!r}{frozen})"
