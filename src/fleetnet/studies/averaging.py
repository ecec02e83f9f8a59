"""Averaging the models of folds or restarts."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.files import PathLike
from fleetnet.methods.activations import Linear, as_activation
from fleetnet.methods.layers import Dense, Dropout, Layer
from fleetnet.training.inputs import Inputs, Scaling
from fleetnet.training.model import Evaluation, Model
from fleetnet.training.network import Network
from fleetnet.training.tasks import Task


def average(models: Iterable[Model]) -> "Model | Ensemble":
    """Predicts the mean of these models' outputs.

    Models with the same layers become one `Model`, unless each has learnt its own encoding.
    """
    members = list(models) if isinstance(models, Iterable) else []
    if not members or not all(isinstance(model, Model) for model in members):
        raise InputError("Give a list of trained models to average.")
    first = members[0]
    for model in members:
        same_form = (model.task.name, model.task.outputs) == (first.task.name, first.task.outputs)
        if not same_form or not np.array_equal(model.classes, first.classes):  # type: ignore[arg-type]
            raise InputError("Only models with the same task, outputs and classes can be averaged.")
    if len({model.inputs.names for model in members} - {None}) > 1:
        raise InputError("Only models trained on the same columns, in one order, can be averaged.")
    if not all(_can_join(model, first) for model in members):
        return Ensemble(members)
    networks = [_rescaled(network, model, first) for model in members for network in model.networks]
    return replace(
        first,
        recipe=replace(first.recipe, bags=len(networks)),
        networks=networks,
        histories=[history for model in members for history in model.histories],
    )


@dataclass(eq=False)
class Ensemble:
    """The mean of models that differ in their layers or in how they read a table."""

    models: list[Model]

    @property
    def task(self) -> Task:
        return self.models[0].task

    @property
    def classes(self) -> Array | None:
        return self.models[0].classes

    def predict(self, X: Any, *, threads: int | None = None) -> Array:
        return self._reader.predict(self.outputs(X, threads=threads))

    def predict_proba(self, X: Any, *, threads: int | None = None) -> Array:
        return self._reader.predict_proba(self.outputs(X, threads=threads))

    def evaluate(
        self, X: Any, y: Any, *, sample_weight: Any = None, threads: int | None = None
    ) -> Evaluation:
        outputs = self.outputs(X, threads=threads)
        return self._reader.evaluate(outputs, y, sample_weight=sample_weight, threads=threads)

    def outputs(self, X: Any, *, threads: int | None = None) -> Array:
        """On the scale of the first model's."""
        total: Any = 0.0
        for model in self.models:
            scale, shift = _conversion(_target_scaling(model), _target_scaling(self.models[0]))
            total += model.outputs(X, threads=threads) * scale + shift
        return total / len(self.models)

    def save(self, path: PathLike) -> None:
        raise InputError(
            "A file holds one encoding and one set of layers, and these models have several: "
            "save each of .models, or train with bags=5 to get such an average as one model."
        )

    @cached_property
    def _reader(self) -> Model:
        """A model that only turns outputs into answers."""
        first, inputs = self.models[0], Inputs((self.task.outputs,))
        network = Network([Dropout(0)], inputs.shape, first.recipe.dtype)
        return Model(first.recipe, inputs, first.task, [network], first.histories[:1])


def _target_scaling(model: Model) -> Scaling | None:
    return getattr(model.task, "scaling", None)


def _conversion(source: Scaling | None, target: Scaling | None) -> tuple[Any, Any]:
    """The scale and the shift that turn values standardised one way into the other."""
    (centre, spread), (new_centre, new_spread) = (x or (0.0, 1.0) for x in (source, target))
    return spread / new_spread, (centre - new_centre) / new_spread


def _is_none(conversion: tuple[Any, Any]) -> bool:
    return bool(np.all(conversion[0] == 1) and np.all(conversion[1] == 0))


def _can_join(model: Model, first: Model) -> bool:
    """Whether its networks can be made to work on the first model's scales."""
    # A model's networks count equally, so each model must bring as many.
    ours, theirs = (
        (x.recipe.layers, x.recipe.dtype, x.inputs.shape, x.encoder, len(x.networks))
        for x in (model, first)
    )
    layers = [layer for layer in model.recipe.layers if not isinstance(layer, Dropout)]
    same_inputs = _is_none(_conversion(model.inputs.scaling, first.inputs.scaling))
    same_targets = _is_none(_conversion(_target_scaling(model), _target_scaling(first)))
    return (
        ours == theirs
        and (same_inputs or type(layers[0]) is Dense)
        and (same_targets or _is_linear(layers[-1]))
    )


def _is_linear(layer: Layer) -> bool:
    return type(layer) is Dense and isinstance(as_activation(layer.activation), Linear)


def _rescaled(network: Network, owner: Model, first: Model) -> Network:
    """A copy whose first and last layers absorb the differences between the two scalings."""
    network = deepcopy(network)
    if not _is_none(conversion := _conversion(first.inputs.scaling, owner.inputs.scaling)):
        (scale, shift), (W, b) = conversion, (t.values for t in network.tensors[:2])
        b += shift @ W
        W *= scale[:, None]
    if not _is_none(conversion := _conversion(_target_scaling(owner), _target_scaling(first))):
        (scale, shift), (W, b) = conversion, (t.values for t in network.tensors[-2:])
        W *= scale
        b[...] = b * scale + shift
    return network
