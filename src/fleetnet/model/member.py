"""One member of a model: the networks that one recipe trained, and how they read their rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from fleetnet.data.tasks import Classification, Regression, Task
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.methods.augmentation import Flip
from fleetnet.methods.losses import Quadratic
from fleetnet.model.exposure import Exposure
from fleetnet.model.history import History
from fleetnet.model.inputs import Inputs
from fleetnet.model.network import Network
from fleetnet.model.prediction import Predictor
from fleetnet.model.recipe import Recipe
from fleetnet.model.scoring import Scorer


@dataclass(frozen=True, eq=False)
class Member:
    """Its networks differ only in their weights, so one plan runs them all and averages them."""

    recipe: Recipe
    """With the task, the last layer and the loss filled in."""
    inputs: Inputs
    task: Task
    networks: Sequence[Network]
    histories: Sequence[History]
    weight: float = 1.0
    """Its share of the model's outputs."""

    @cached_property
    def exposure(self) -> Exposure | None:
        column, encoder = self.recipe.exposure, self.inputs.encoder
        if column is None or encoder is None:
            return None
        return Exposure(column=str(column), schema=encoder.schema)

    @cached_property
    def mirrors(self) -> list[Array]:
        """Orders of a row's values, whose outputs are averaged with the row's own."""
        shape = self.inputs.shape
        flips = (x for x in self.recipe.augment if isinstance(x, Flip) and x.averaged)
        return [
            np.flip(np.arange(prod(shape)).reshape(shape), 1 - x.vertical).ravel() for x in flips
        ]

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.networks, self.inputs, self.mirrors)

    @cached_property
    def scoring(self) -> tuple[Scorer, Predictor]:
        """A scorer, and what gives it its outputs. A mean of outputs has no logits."""
        assert self.recipe.loss is not None
        if len(self.networks) > 1 or self.mirrors:
            return Scorer(self.task, self.recipe.loss), self.predictor
        scorer, network = Scorer.of(self.networks[0], self.task, self.recipe.loss)
        return scorer, Predictor([network], self.inputs)


def scorer_of_mean(members: Sequence[Member]) -> Scorer:
    """For outputs on the scale of the first member's.

    One member's loss may not be defined for another's outputs, as the Poisson loss is not for
    negative ones. So regressions that differ in their losses are scored by the quadratic.
    """
    task, loss = members[0].task, members[0].recipe.loss
    assert loss is not None
    are_unlike = any(member.recipe.loss != loss for member in members)
    return Scorer(task, Quadratic() if are_unlike and task.name == "regression" else loss)


def require_alike(members: Sequence[Member]) -> None:
    """Their outputs must mean the same, for a mean of them to mean anything."""

    def meaning(task: Task) -> Any:
        if isinstance(task, Regression):
            return task.name, task.outputs, task.levels
        return task.name, task.outputs, isinstance(task, Classification) and task.classes.tolist()

    if any(meaning(member.task) != meaning(members[0].task) for member in members):
        raise InputError("Only models with the same task, outputs and classes can be averaged.")
    if len({member.recipe.exposure for member in members}) > 1:
        raise InputError("Only models with the same exposure, or with none, can be averaged.")
    if len({member.task.names for member in members} - {None}) > 1:
        raise InputError("Only models of the same targets, in one order, can be averaged.")
    if len({member.inputs.names for member in members} - {None}) > 1:
        raise InputError("Only models trained on the same columns, in one order, can be averaged.")
