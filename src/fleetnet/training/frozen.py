"""A network's body: the first layers, as far as they learn nothing and draw nothing at random.

Its outputs never change, so they are computed once, and the epochs run only the head after it.
"""

from dataclasses import replace
from math import prod
from threading import Lock
from time import perf_counter
from typing import NamedTuple

import numpy as np

from fleetnet.data.dataset import Dataset, Parts
from fleetnet.engine import Array
from fleetnet.methods.augmentation import Flip
from fleetnet.methods.layers import Dropout, Layer
from fleetnet.methods.residual import flattened
from fleetnet.methods.settings import is_built_in
from fleetnet.methods.whitening import Whitening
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


class Head(NamedTuple):
    """What the epochs train, and on what."""

    objective: Objective
    parts: Parts[Dataset]
    mirror_offset: int = 0
    """If the recipe flips images, the row of each one's mirror comes this much after its own."""


class Bodies:
    """What a problem's bags have in common. Those with equal bodies hold one, and run it once."""

    def __init__(self, problem: Problem, threads: int) -> None:
        self._problem, self._threads, self._turn = problem, threads, Lock()
        self._pretrained: Network | None = None
        self._first: Network | None = None
        self._outputs: dict[int, Array] = {}
        self._mirror = _mirror(problem)
        self.seconds = 0.0
        """The time that running bodies has taken."""

    def start_pretrained(self, network: Network) -> int:
        """Gives the first layers their pretrained weights, and returns how many they are."""
        with self._turn:
            source = self._pretrained = self._pretrained or pretrained_network(self._problem)
        network.first_layers(len(source.layers)).copy_from(source)
        return len(source.layers)

    def head(self, objective: Objective, bag: int) -> Head:
        """The objective of what follows the body, with the body's outputs for its examples."""
        network, parts = objective.network, self._problem.bags[bag]
        body = network.first_layers(_body_depth(network))
        if not body.tensors:
            return Head(objective, parts)
        with self._turn:
            first = self._first = self._first or body
            pairs = zip(body.tensors, first.tensors, strict=True)
            if is_shared := all(np.array_equal(a.values, b.values) for a, b in pairs):
                network.tensors[: len(first.tensors)] = first.tensors
            body = network.first_layers(self._depth_to_keep(body, parts))
            if not body.tensors or (objective.augmentations and self._mirror is None):
                return Head(objective, parts)
            if is_shared:
                self._outputs = self._outputs or self._run(body, self._problem.bags)
            outputs = self._outputs if is_shared else self._run(body, [parts])
        head = later_layers(network, len(body.layers))
        examples = {name: _with_inputs(x, outputs[id(x.X)]) for name, x in parts.by_name.items()}
        return Head(
            replace(objective, network=head, inputs=Inputs(head.shapes[0]), augmentations=()),
            Parts(**examples),
            0 if self._mirror is None else len(parts.train.y),
        )

    def _depth_to_keep(self, body: Network, parts: Parts[Dataset]) -> int:
        if all(isinstance(layer, Whitening) for layer in body.layers):
            return 0  # it is cheaper to run again than to fetch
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
            is_mirrored = self._mirror is not None and X is bags[0].train.X
            outputs[key] = np.zeros(((1 + is_mirrored) * X.shape[0], predictor.width), body.dtype)
            size = max(_BLOCK_VALUES // max(X.shape[1], predictor.width), self._threads)
            for block in np.array_split(rows, -(-len(rows) // size)):
                outputs[key][block] = predictor(X[block], self._threads)
                if is_mirrored:
                    mirrors = X[block][:, self._mirror]
                    outputs[key][block + X.shape[0]] = predictor(mirrors, self._threads)
        self.seconds += perf_counter() - began
        return outputs


def _mirror(problem: Problem) -> Array | None:
    """If a flip is the only augmentation, an image has just one other form: this order of it."""
    match problem.recipe.augment, problem.inputs.shape:
        case (Flip() as flip,), (_, _, *_) as shape if type(flip) is Flip:
            return np.flip(np.arange(prod(shape)).reshape(shape), 1 - flip.vertical).ravel()
    return None


def _with_inputs(examples: Dataset, X: Array) -> Dataset:
    """Any rows of X beyond the examples' own are their mirrors, which have the same targets."""
    again = np.arange(len(X)) % len(examples.y)
    weights = None if examples.weights is None else examples.weights[again]
    return Dataset(X, examples.y[again], weights, selection=examples.rows)


def _body_depth(network: Network) -> int:
    first_trained = network.trained[0].layer
    varying = (at for at, x in enumerate(network.layers[:first_trained]) if _may_vary(x))
    return next(varying, first_trained)


def _may_vary(layer: Layer) -> bool:
    """A user's own layer might do anything in training."""
    return any(
        not is_built_in(type(x)) or (isinstance(x, Dropout) and x.rate) for x in flattened([layer])
    )
