"""Losses of an output o against a target t. A row's loss is the sum over its outputs."""

from typing import Annotated, ClassVar, TypeAlias

import numpy as np
from pydantic import Field

from fleetnet.engine import Array, Values, gradient_at, row_max, row_sum
from fleetnet.errors import InputError
from fleetnet.methods.activations import Activation, Exp, Sigmoid, Softmax, sigmoid
from fleetnet.methods.settings import Positive, Setting, overrides_without

_TINY = 1e-30
"""Keeps a logarithm and its slope finite where an output has rounded to zero."""

_Level: TypeAlias = Annotated[float, Field(gt=0, lt=1)]


class Loss(Setting, abstract=True):
    """Subclass it with `value`, written as NumPy arithmetic. `gradient` is derived from that."""

    partner: ClassVar[type[Activation] | None] = None
    """The output activation for which `from_logits` is used."""

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__(abstract)
        if overrides_without(cls, "value", "gradient"):
            cls.gradient = Loss.gradient  # type: ignore[method-assign]
        if overrides_without(cls, "value", "from_logits"):
            cls.partner = None

    def value(self, o: Values, t: Values) -> Values:
        raise NotImplementedError

    def gradient(self, o: Values, t: Values) -> Values:
        return gradient_at(self.value, o, t, y=self.value(o, t), dy=1.0)

    def from_logits(self, z: Values, t: Values) -> tuple[Values, Values]:
        """The value, and the gradient at the partner's input z, in a form that cannot overflow."""
        raise NotImplementedError

    def best_constant(self, targets: Array, weights: Array | None) -> Array:
        """The one row of outputs that does best on all these targets."""
        return np.average(targets, axis=0, weights=weights)


class CrossEntropy(Loss):
    """The negative log likelihood of one class out of several."""

    partner: ClassVar = Softmax

    def value(self, o: Values, t: Values) -> Values:
        return -t * np.log(np.maximum(o, _TINY))

    def gradient(self, o: Values, t: Values) -> Values:
        return np.where(o > _TINY, -t / o, 0)

    def from_logits(self, z: Values, t: Values) -> tuple[Values, Values]:
        shifted = z - row_max(z)
        total = row_sum(np.exp(shifted))
        return t * (np.log(total) - shifted), np.exp(shifted) / total - t


class BinaryCrossEntropy(Loss):
    partner: ClassVar = Sigmoid

    def value(self, o: Values, t: Values) -> Values:
        return CrossEntropy().value(o, t) + CrossEntropy().value(1 - o, 1 - t)

    def gradient(self, o: Values, t: Values) -> Values:
        return CrossEntropy().gradient(o, t) - CrossEntropy().gradient(1 - o, 1 - t)

    def from_logits(self, z: Values, t: Values) -> tuple[Values, Values]:
        return np.maximum(z, 0) - z * t + np.log1p(np.exp(-abs(z))), sigmoid(z) - t


class Poisson(Loss):
    partner: ClassVar = Exp

    def value(self, o: Values, t: Values) -> Values:
        return o + CrossEntropy().value(o, t)

    def gradient(self, o: Values, t: Values) -> Values:
        return 1 + CrossEntropy().gradient(o, t)

    def from_logits(self, z: Values, t: Values) -> tuple[Values, Values]:
        return np.exp(z) - t * z, np.exp(z) - t


class Gamma(Loss):
    """For amounts above zero whose noise is in proportion to their size. Their mean is best."""

    partner: ClassVar = Exp

    def value(self, o: Values, t: Values) -> Values:
        return Gamma.from_logits(self, np.log(np.maximum(o, _TINY)), t)[0]

    def from_logits(self, z: Values, t: Values) -> tuple[Values, Values]:
        ratio = t * np.exp(-z)
        return z + ratio, 1 - ratio


class Tweedie(Loss):
    """For amounts that may be zero, with a variance in proportion to their mean to the `power`.

    It lies between `Poisson`, at 1, and `Gamma`, at 2.
    """

    partner: ClassVar = Exp
    power: Annotated[float, Field(gt=1, lt=2)] = 1.5

    def value(self, o: Values, t: Values) -> Values:
        return Tweedie.from_logits(self, np.log(np.maximum(o, _TINY)), t)[0]

    def from_logits(self, z: Values, t: Values) -> tuple[Values, Values]:
        rising, falling = np.exp((2 - self.power) * z), t * np.exp((1 - self.power) * z)
        return rising / (2 - self.power) + falling / (self.power - 1), rising - falling


FOR_AMOUNTS = Poisson, Gamma, Tweedie
"""The losses that need outputs above zero, and targets that are not negative."""


class Quadratic(Loss):
    def value(self, o: Values, t: Values) -> Values:
        return 0.5 * (o - t) ** 2

    def gradient(self, o: Values, t: Values) -> Values:
        return o - t


class Absolute(Loss):
    def value(self, o: Values, t: Values) -> Values:
        return abs(o - t)

    def gradient(self, o: Values, t: Values) -> Values:
        return np.sign(o - t)

    def best_constant(self, targets: Array, weights: Array | None) -> Array:
        return Quantile(0.5).best_constant(targets, weights)


class Huber(Loss):
    """Quadratic within `delta` of the target, and linear beyond."""

    delta: Positive = 1.0

    def value(self, o: Values, t: Values) -> Values:
        slope = Huber.gradient(self, o, t)
        return slope * (o - t - 0.5 * slope)

    def gradient(self, o: Values, t: Values) -> Values:
        return np.minimum(np.maximum(o - t, -self.delta), self.delta)

    def best_constant(self, targets: Array, weights: Array | None) -> Array:
        o = Absolute().best_constant(targets, weights)
        for _ in range(10):  # there is no closed form, so descend from the median
            o = o - np.average(self.gradient(o, targets), axis=0, weights=weights)
        return o


class Quantile(Loss):
    """The pinball loss, which is least when the share `level` of targets lies below o.

    Several levels, such as [0.1, 0.5, 0.9], get an output each.
    """

    level: _Level | tuple[_Level, ...] = 0.5

    def __post_init__(self) -> None:
        if isinstance(self.level, tuple) and (not self.level or (np.diff(self.level) <= 0).any()):
            raise InputError(f"Give levels in rising order, such as [0.1, 0.9], not {self.level}.")

    def value(self, o: Values, t: Values) -> Values:
        return pinball(o, t, self._levels)[0]

    def gradient(self, o: Values, t: Values) -> Values:
        return pinball(o, t, self._levels)[1]

    def best_constant(self, targets: Array, weights: Array | None) -> Array:
        found = np.quantile(targets, self.level, axis=0, weights=weights, method="inverted_cdf")
        return found[:, 0] if isinstance(self.level, tuple) else found

    @property
    def _levels(self) -> Values:
        return np.array(self.level) if isinstance(self.level, tuple) else self.level


def pinball(o: Values, t: Values, level: Values) -> tuple[Values, Values]:
    """The value of `Quantile`, and its gradient."""
    slope = np.where(o > t, 1 - level, -level)
    return (o - t) * slope, slope


def quantile_levels(loss: Loss | None) -> tuple[float, ...]:
    """Those of a loss that gives each of several quantiles an output."""
    return loss.level if isinstance(loss, Quantile) and isinstance(loss.level, tuple) else ()


def natural_loss(output: Activation) -> Loss:
    """The loss whose gradient at this output's pre-activation is o - t, or else the quadratic."""
    losses = (CrossEntropy, BinaryCrossEntropy, Poisson)
    return next((loss for loss in losses if loss.partner is type(output)), Quadratic)()
