"""Networks that start with an `Embedding`, in a form that is quicker to run but cannot learn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, Self

import numpy as np

from fleetnet.engine import Array, Plan, allocate, allocate_copy
from fleetnet.engine.knots import at_knots, knot_weights
from fleetnet.engine.operations import Coding
from fleetnet.methods.activations import Linear, as_activation
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.layers import Dense, Dropout
from fleetnet.model.network import Network
from fleetnet.model.sharing import later_layers

_MOST_TABLE_BYTES, _MOST_BYTES_IN_ALL = 4 << 20, 64 << 20
_COLUMNS_AT_ONCE, _ROWS_TO_REUSE_A_TABLE = 7, 64


@dataclass(frozen=True, eq=False)
class Tabulated:
    """Its table is a copy, which does not follow later changes to the network's weights."""

    coding: Coding
    table: Array
    """A row for each knot and category: see `engine.knots`."""
    rest: Network
    """The layers after the embedding."""
    is_folded: bool
    """Whether the table has been multiplied by the weights of the first of those."""

    @classmethod
    def of(cls, network: Network, among: int) -> Self | None:
        """Folding makes a table wider, so it depends on how many networks share the memory."""
        places = [at for at, layer in enumerate(network.layers) if type(layer) is not Dropout]
        if len(places) < 2 or type(embedding := network.layers[places[0]]) is not Embedding:
            return None
        coding, rest = embedding.coding(network.shapes[0][0]), later_layers(network, places[1])
        blocks = at_knots(network.tensors[0].values, coding)
        if type(dense := rest.layers[0]) is Dense:
            shape = sum(map(len, blocks)), dense.units
            room = min(_MOST_TABLE_BYTES, _MOST_BYTES_IN_ALL // among)
            if shape[0] * shape[1] * network.dtype.itemsize <= room:
                weights = np.split(rest.tensors[0].values, len(blocks))
                products = [block @ own for block, own in zip(blocks, weights, strict=True)]
                table = np.concatenate(products, out=allocate(shape, network.dtype))
                return cls(coding, table, rest, is_folded=True)
        return cls(coding, allocate_copy(np.vstack(blocks), network.dtype), rest, is_folded=False)


class TabulatedPasses:
    """Plans several networks on the same rows. Each one's output lasts until the next is planned.

    They share the weights of the knots, and take turns in the same arrays, which stay in the cache.
    """

    def __init__(self, plan: Plan, x: Array) -> None:
        self._plan, self._rows = plan, x.shape[0]
        self._weights = cache(
            lambda left, coding: knot_weights(
                plan, x[:, left:][:, : len(coding.categories)], coding
            )
        )
        self._room: Callable[..., Array] = cache(lambda turn, *shape: plan.array(shape))

    def __call__(self, network: Tabulated) -> Array:
        x, turn = None if network.is_folded else self._vectors(network), 0
        for index, layer in enumerate(network.rest.layers):
            if type(layer) is Dense:
                W, b = (tensor.values for tensor in network.rest.of_layer(index))
                turn = 1 - turn
                z = self._room(turn, self._rows, layer.units)
                if x is None:
                    self._sum_of_vectors(network, b, z)
                else:
                    self._plan.product(x, W, bias=b, out=z)
                if not isinstance(activation := as_activation(layer.activation), Linear):
                    self._plan.map(activation.function, z, out=z)
                x = z
            elif type(layer) is not Dropout:
                rest = later_layers(network.rest, index)
                return rest.forward(self._plan, x, training=False)[-1].y
        assert x is not None
        return x

    def _vectors(self, network: Tabulated) -> Array:
        """The embedding's own output."""
        _, by_values = self._weights(0, network.coding)
        shape = by_values.shape[0], network.table.shape[1]
        vectors = self._room(0, prod(shape))
        self._plan.product(by_values, network.table, out=vectors.reshape(shape))
        return vectors.reshape(self._rows, -1)

    def _sum_of_vectors(self, network: Tabulated, bias: Array, out: Array) -> None:
        """A few columns at a time, so that their part of the table stays in the nearest cache.

        The terms are added in the same order either way.
        """
        categories, table = network.coding.categories, network.table
        step = _COLUMNS_AT_ONCE if self._rows >= _ROWS_TO_REUSE_A_TABLE else len(categories)
        for left in range(0, len(categories), step):
            coding = network.coding._replace(categories=categories[left : left + step])
            by_rows, _ = self._weights(left, coding)
            part, table = table[: by_rows.width], table[by_rows.width :]
            start: Any = {"accumulate": True} if left else {"bias": bias}
            self._plan.product(by_rows, part, out=out, **start)
