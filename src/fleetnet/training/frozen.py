"""A network's body: the first layers, as far as they learn nothing and draw nothing at random.

Its outputs never change, so they are computed once, and the epochs run only the head after it.
"""

from dataclasses import replace
from math import prod
from threading import Lock
from time import perf_counter

import numpy as np

from fleetnet.data.dataset import Dataset, Parts
from fleetnet.engine import Array
from fleetnet.methods.layers import Dropout, Layer
from fleetnet.methods.residual import flattened
from fleetnet.methods.settings import is_built_in
from fleetnet.model.inputs import Inputs
from fleetnet.model.network import Network
from fleetnet.model.prediction import Predictor
from fleetnet.model.sharing import later_layers
from fleetnet.training.objective import Objective
from fleetnet.training.pretrained import pretrained_network
from fleetnet.training.problem import Problem

_MOST_KEPT_VALUES = 1 << 28
"""Outputs that are wider than the inputs are kept only if there are no more than this."""
_BLOCK_VALUES = 1 << 23


class Bodies:
    """What a problem's bags have in common. Those with equal bodies hold one, and run it once."""

    def __init__(self, problem: Problem, threads: int) -> None:
        self._problem, self._threads, self._turn = problem, threads, Lock()
        self._pretrained: Network | None = None
        self._first: Network | None = None
        self._outputs: dict[int, Array] = {}
        self.seconds = 0.0
        """The time that running bodies has taken."""

    def start_pretrained(self, network: Network) -> int:
        """Gives the first layers their pretrained weights, and returns how many they are."""
        with self._turn:
            source = self._pretrained = self._pretrained or pretrained_network(self._problem)
        network.first_layers(len(source.layers)).copy_from(source)
        return len(source.layers)

    def head(self, objective: Objective, bag: int) -> tuple[Objective, Parts[Dataset]]:
        """The objective of what follows the body, with the body's outputs for its examples."""
        network, parts = objective.network, self._problem.bags[bag]
        body = network.first_layers(_body_depth(network))
        if not body.tensors:
            return objective, parts
        with self._turn:
            first = self._first = self._first or body
            pairs = zip(body.tensors, first.tensors, strict=True)
            if is_shared := all(np.array_equal(a.values, b.values) for a, b in pairs):
                network.tensors[: len(first.tensors)] = first.tensors
            body = network.first_layers(self._depth_to_keep(body, parts))
            if objective.augmentations or not body.tensors:
                return objective, parts
            if is_shared:
                self._outputs = self._outputs or self._run(body, self._problem.bags)
            outputs = self._outputs if is_shared else self._run(body, [parts])
        head = later_layers(network, len(body.layers))
        examples = {name: replace(x, X=outputs[id(x.X)]) for name, x in parts.by_name.items()}
        return replace(objective, network=head, inputs=Inputs(head.shapes[0])), Parts(**examples)

    def _depth_to_keep(self, body: Network, parts: Parts[Dataset]) -> int:
        rows = sum(part.count for part in parts.by_name.values())
        widest = max(prod(body.shapes[0]), _MOST_KEPT_VALUES // rows)
        return max(depth for depth, shape in enumerate(body.shapes) if prod(shape) <= widest)

    def _run(self, body: Network, bags: list[Parts[Dataset]]) -> dict[int, Array]:
        """The outputs for each matrix, by its id. Rows that no bag uses take no time or memory."""
        predictor, outputs = Predictor([body], self._problem.inputs), {}
        began = perf_counter()
        parts = [part for bag in bags for part in bag.by_name.values()]
        for key, X in {id(part.X): part.X for part in parts}.items():
            rows = np.unique(np.concatenate([part.rows for part in parts if part.X is X]))
            outputs[key] = np.zeros((X.shape[0], predictor.width), body.dtype)
            size = max(_BLOCK_VALUES // max(X.shape[1], predictor.width), self._threads)
            for block in np.array_split(rows, -(-len(rows) // size)):
                outputs[key][block] = predictor(X[block], self._threads)
        self.seconds += perf_counter() - began
        return outputs


def _body_depth(network: Network) -> int:
    first_trained = network.trained[0].layer
    varying = (at for at, x in enumerate(network.layers[:first_trained]) if _may_vary(x))
    return next(varying, first_trained)


def _may_vary(layer: Layer) -> bool:
    """A user's own layer might do anything in training."""
    return any(
        not is_built_in(type(x)) or (isinstance(x, Dropout) and x.rate) for x in flattened([layer])
    )
