"""A network: layers with their parameters, and the two passes of backpropagation through them."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from fleetnet.engine import Array, Plan, Shape, allocate, allocate_copy
from fleetnet.errors import InputError
from fleetnet.memory import require_memory
from fleetnet.methods import chain
from fleetnet.methods.initializers import Initializer
from fleetnet.methods.layers import Arrays, Dense, Layer, Parameter
from fleetnet.methods.residual import Residual, walk

_PIECE_BYTES, _MOST_PIECE_BYTES = 1 << 20, (1 << 23, 1 << 27)
_INDENTS = {"layers": "| ", "shortcut": "| shortcut: "}

Weights: TypeAlias = list[tuple[Array, ...]]
"""A tuple such as `(W, b)` for each layer that has parameters."""


@dataclass(eq=False)
class Tensor:
    """The values of one parameter, laid out for the engine."""

    layer: int
    """The position of its layer in the network, or of the outermost block around that."""
    name: str
    declared: Parameter
    values: Array
    mask: Array | None = None
    """Zero where a weight has been pruned, and one elsewhere."""

    @property
    def key(self) -> str:
        return f"{self.layer}.{self.name}"

    @property
    def trainable(self) -> int:
        if not self.declared.is_trained:
            return 0
        return self.values.size if self.mask is None else int(np.count_nonzero(self.mask))

    def zeros(self) -> Array:
        return allocate(self.values.shape, self.values.dtype)

    def prune(self, keep: Array) -> None:
        """Sets weights to zero for good, except where `keep` is true."""
        self.mask = allocate_copy(keep.reshape(self.values.shape), self.values.dtype)
        self.values[self.mask == 0] = 0


def layer_shapes(layers: Sequence[Layer], input_shape: Shape) -> list[Shape]:
    """The shape of each layer's input, and last of the output."""
    return chain.shapes(layers, input_shape)


def count_parameters(layers: Sequence[Layer], input_shape: Shape) -> int:
    return sum(
        prod(parameter.shape) for parameter in chain.parameters(layers, input_shape).values()
    )


class Network:
    def __init__(self, layers: Sequence[Layer], input_shape: Shape, dtype: DTypeLike) -> None:
        self.layers, self.dtype = tuple(layers), np.dtype(dtype)
        self.shapes = layer_shapes(layers, input_shape)
        self._require_room(prod(input_shape), "One row of inputs")
        self._require_room(count_parameters(layers, input_shape), "The weights")
        parameters = chain.parameters(layers, input_shape)
        self.tensors = [
            Tensor(index, name, declared, allocate(_stored_shape(declared.shape), dtype))
            for index in range(len(layers))
            for name, declared in chain.within(index, parameters).items()
        ]
        """All that is saved: parameters, frozen or not, and state such as running statistics."""
        self.revision = 0
        """Counts the assignments to `weights`, for what keeps results worked out from them."""

    @property
    def trained(self) -> list[Tensor]:
        """The tensors that have a gradient, and that an optimiser updates."""
        return [tensor for tensor in self.tensors if tensor.declared.is_trained]

    @property
    def needs_whole_batch(self) -> bool:
        """Whether a row's outputs in training depend on the other rows of its batch."""
        return any(layer.mixes_rows for layer in self.layers)

    @property
    def piece_size(self) -> int:
        """How many rows to take at a time, so that their activations stay near the processor."""
        row_bytes = sum(map(prod, self.shapes[1:])) * self.dtype.itemsize
        usual = int(np.clip(_PIECE_BYTES // row_bytes // 48 * 48, 96, 480))
        # Deep networks on large images would take gigabytes, most of them inside their blocks.
        values = sum(
            prod(x.output_shape(shape)) for _, x, shape in walk(self.layers, self.shapes[0])
        )
        # Each piece reads all the weights, so more of those call for more rows.
        most = np.clip(4 * sum(t.values.nbytes for t in self.tensors), *_MOST_PIECE_BYTES)
        return min(usual, max(1, int(most) // (values * self.dtype.itemsize)))

    def first_layers(self, count: int) -> "Network":
        """A network of only those layers, which shares their parameters with this one."""
        part = copy(self)
        part.layers, part.shapes = self.layers[:count], self.shapes[: count + 1]
        part.tensors = [tensor for tensor in self.tensors if tensor.layer < count]
        return part

    def up_to_logits(self) -> "Network":
        """A network without the last activation, which shares its parameters with this one."""
        *hidden, last = self.layers
        assert isinstance(last, Dense)
        part = copy(self)
        part.layers = (*hidden, replace(last, activation="linear"))
        return part

    def forward(self, plan: Plan, x: Any, *, training: bool) -> list[Arrays]:
        """Plans the forward pass, and returns each layer's arrays."""
        self._require_room(x.shape[0] * sum(map(prod, self.shapes[1:])), "The layers' outputs")
        values = {tensor.key: tensor.values for tensor in self.tensors}
        return chain.forward(plan, self.layers, x, values, training=training)[0]

    def backward(
        self, plan: Plan, passes: list[Arrays], gradient: Array
    ) -> Iterator[tuple[Tensor, Array]]:
        """Plans the backward pass, yielding each trained tensor's gradient once it is complete.

        By then the layer is done with that tensor, so the caller may plan its update.
        """
        trained = {tensor.key: tensor for tensor in self.trained}
        for key, slope in chain.backward(plan, self.layers, passes, gradient, trained):
            yield trained[key], plan.reshape(slope, trained[key].values.shape)

    def input_gradient(self, plan: Plan, passes: list[Arrays], gradient: Array) -> Array:
        """Plans the backward pass to the inputs, and to no parameter."""
        return dict(chain.backward(plan, self.layers, passes, gradient, ["x"]))["x"]

    def weighted_layers(self) -> list[tuple[Layer, Array]]:
        """Each layer that has weights, at any depth, with the first array of them."""
        return [
            (layer, tensor.values.reshape(tensor.declared.shape))
            for path, layer, _ in walk(self.layers, self.shapes[0])
            if not isinstance(layer, Residual)
            for tensor in [t for t in self.at(path) if t.declared.is_weight][:1]
        ]

    def of_layer(self, index: int) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.layer == index]

    def at(self, path: str) -> list[Tensor]:
        """The tensors of the layer at a path such as "1.layers.0"."""
        return [tensor for tensor in self.tensors if tensor.key.startswith(f"{path}.")]

    def outline(self, describe: Callable[[Layer], str]) -> Iterator[tuple[str, Shape, int]]:
        """Each layer's description, output shape and trainable parameters, at any depth."""
        for path, layer, shape in walk(self.layers, self.shapes[0]):
            branches = "".join(_INDENTS[name] for name in path.split(".")[1::2])
            count = 0 if isinstance(layer, Residual) else sum(t.trainable for t in self.at(path))
            yield branches + describe(layer), layer.output_shape(shape), count

    def initialize(self, random: np.random.Generator, init: Initializer | None = None) -> None:
        for tensor in self.tensors:
            declared = tensor.declared
            rule = init if init is not None and declared.is_weight else declared.init
            tensor.values[...] = rule.draw(random, tensor.values.shape, declared.fans)

    @property
    def weights(self) -> Weights:
        """Copies of the parameters. Assign to it to change them."""
        groups = map(self.of_layer, range(len(self.layers)))
        return [tuple(t.values.copy().reshape(t.declared.shape) for t in g) for g in groups if g]

    @weights.setter
    def weights(self, weights: Sequence[Sequence[Any]]) -> None:
        try:
            given = [np.asarray(values, self.dtype) for group in weights for values in group]
        except (TypeError, ValueError):
            raise InputError(
                "The weights must be a list of arrays such as [(W, b), ...]."
            ) from None
        needed = [tensor.declared.shape for tensor in self.tensors]
        if (shapes := [values.shape for values in given]) != needed:
            raise InputError(f"These layers need weights of the shapes {needed}, not {shapes}.")
        if not all(np.isfinite(values).all() for values in given):
            raise InputError("The weights hold NaN or infinity: give finite numbers.")
        self.revision += 1
        for tensor, values in zip(self.tensors, given, strict=True):
            tensor.values[...] = values.reshape(tensor.values.shape)
            if tensor.mask is not None:
                tensor.values[tensor.mask == 0] = 0

    def clone(self) -> "Network":
        network = Network(self.layers, self.shapes[0], self.dtype)
        network.copy_from(self)
        return network

    def copy_from(self, other: "Network") -> None:
        """Takes over another network's weights, and keeps its pruned ones pruned."""
        self.weights = other.weights
        for tensor, source in zip(self.tensors, other.tensors, strict=True):
            if source.mask is not None:
                tensor.prune(source.mask)

    def _require_room(self, numbers: int, subject: str) -> None:
        require_memory(numbers * self.dtype.itemsize, subject, "use a smaller network")


def _stored_shape(shape: Shape) -> Shape:
    return (prod(shape[:-1]), shape[-1]) if len(shape) > 2 else shape
