"""Where scikit-learn's arithmetic departs from the library's: losses, rules and random draws.

These settings are abstract, which keeps their names out of recipes and model files.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array, Values
from fleetnet.errors import InputError
from fleetnet.methods.losses import BinaryCrossEntropy, CrossEntropy, Loss, Poisson
from fleetnet.methods.optimizers import Adam
from fleetnet.methods.schedules import Clock

_TINY = 1e-30


class UncorrectedAdam(Adam, abstract=True):
    """Adds epsilon to the root before its bias is corrected, and not after."""

    def coefficients(self, clock: Clock) -> dict[str, Values]:
        t = clock.steps if len(clock.steps) > 1 else clock.steps.item()  # a float is quicker
        correction = (1 - self.beta2**t) ** 0.5 / (1 - self.beta1**t)
        return {**vars(self), "mean_correction": correction, "root_correction": 1.0}


class _Clipped(Loss, abstract=True):
    """Reports no more than `ceiling` for an output, but follows the true gradient."""

    ceiling: float

    def from_logits(self, z: Values, t: Values) -> tuple[Values, Values]:
        value, gradient = super().from_logits(z, t)
        return np.minimum(value, self.ceiling), gradient


class _ClippedCrossEntropy(_Clipped, CrossEntropy, abstract=True):
    partner = CrossEntropy.partner


class _ClippedBinaryCrossEntropy(_Clipped, BinaryCrossEntropy, abstract=True):
    partner = BinaryCrossEntropy.partner


class _HalfDeviance(Poisson, abstract=True):
    """The Poisson loss less that of a perfect prediction."""

    def from_logits(self, z: Values, t: Values) -> tuple[Values, Values]:
        value, gradient = super().from_logits(z, t)
        return value + t * (np.log(np.maximum(t, _TINY)) - 1), gradient


def as_reported(loss: Loss, dtype: np.dtype[Any]) -> Loss:
    """A loss with the same gradient, whose value is the one that `loss_curve_` holds."""
    ceiling = -math.log(np.finfo(dtype).eps)
    if type(loss) is CrossEntropy:
        return _ClippedCrossEntropy(ceiling)
    if type(loss) is BinaryCrossEntropy:
        return _ClippedBinaryCrossEntropy(ceiling)
    return _HalfDeviance() if type(loss) is Poisson else loss


def starting_weights(
    random: np.random.RandomState, units: Sequence[int], activations: Sequence[Any]
) -> tuple[list[Array], list[Array]]:
    """Glorot's uniform weights and biases, drawn in turn. `activations` has one for each layer."""
    weights, biases = [], []
    for shape, activation in zip(pairwise(units), activations, strict=True):
        bound = math.sqrt((2 if activation in ("logistic", "sigmoid") else 6) / sum(shape))
        weights.append(random.uniform(-bound, bound, shape))
        biases.append(random.uniform(-bound, bound, shape[1]))
    return weights, biases


def split(
    examples: Dataset, fraction: float, is_binary: bool, random: np.random.RandomState
) -> list[Dataset]:
    """The rows that train and those that validate. Only two classes are stratified."""
    rows, size = examples.rows, math.ceil(fraction * examples.count)
    lone, strata = rows[:0], None
    if is_binary:
        positive = examples.y[:, 0]
        if 2 <= size < len(rows) - 1:  # a class of one row cannot be on both sides, so it trains
            lone = rows[np.bincount(positive)[positive] == 1]
        strata = None if len(lone) else np.array(["False", "True"])[positive]
    rows = np.delete(rows, lone)
    kept, held = train_test_split(rows, test_size=size, stratify=strata, random_state=random)
    if len(held) < 2:
        raise InputError(
            "The validation set is too small: raise validation_fraction, or give more rows."
        )
    return [examples.subset(np.append(kept, lone)), examples.subset(held).compact()]
