"""Update rules: from a weight w, its gradient g and some state, the next weight and state."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypeAlias

import numpy as np
from pydantic import Field

from fleetnet.engine import Values
from fleetnet.errors import InputError
from fleetnet.methods.schedules import Clock, Scheduled, tabulate, value_during
from fleetnet.methods.settings import Count, Fraction, NonNegative, Positive, Setting, field_values

if TYPE_CHECKING:  # inside `update`, a schedule has given way to its present value
    Rate: TypeAlias = Any
    Momentum: TypeAlias = Any
else:
    Rate, Momentum = NonNegative | Scheduled, Fraction | Scheduled


class Optimizer(Setting, abstract=True):
    """Subclass it with `update`, written as NumPy arithmetic, and name any `state` it keeps."""

    learning_rate: Rate = 0.01

    state: ClassVar[tuple[str, ...]] = ()
    """Arrays shaped like the weights that start at zero. `update` takes and returns them."""
    spares_biases: ClassVar[tuple[str, ...]] = ()
    """The settings that are zero when a bias is updated."""

    if TYPE_CHECKING:
        update: ClassVar[Any]
    else:

        def update(self, w: Values, g: Values, *state: Values) -> Values:
            """The new w, followed by the new state if there is any."""
            raise NotImplementedError

    def coefficients(self, clock: Clock) -> dict[str, Values]:
        """The numbers that `update` reads from `self`: one for the epoch, or one for each step.

        They are worked out in float64, and changing them compiles nothing.
        """
        return {
            name: value_during(value, clock)
            for name, value in field_values(self).items()
            if isinstance(value, float) or callable(value)
        }

    def tabulated(self, epochs: int) -> Self:
        """A copy that can be saved: plain functions of the epoch become lists of their values."""
        return replace(
            self, **{name: tabulate(x, epochs) for name, x in field_values(self).items()}
        )

    def with_coefficients(self, coefficients: Mapping[str, Values]) -> Self:
        """A copy whose attributes are these coefficients, to call `update` on."""
        bound = object.__new__(type(self))  # symbols would not pass validation
        vars(bound).update(vars(self), **coefficients)
        return bound


def _under_one(name: str, now: dict[str, Values], clock: Clock) -> dict[str, Values]:
    """A schedule may serve for any setting, so only here is it known to be a momentum."""
    largest = now[name].max() if isinstance(now[name], np.ndarray) else now[name]
    if largest >= 1:
        raise InputError(f"The {name} reaches {largest:g} in epoch {clock.epoch}: keep it under 1.")
    return now


class SGD(Optimizer):
    """Gradient descent. With `damped`, the gradient's share is scaled by 1 - momentum."""

    momentum: Momentum = 0.0
    nesterov: bool = False
    damped: bool = False

    @property
    def state(self) -> tuple[str, ...]:  # type: ignore[override]
        return () if self.momentum == 0 else ("velocity",)

    def coefficients(self, clock: Clock) -> dict[str, Values]:
        return _under_one("momentum", super().coefficients(clock), clock)

    def update(self, w: Values, g: Values, velocity: Values = None) -> Values:
        descent = -self.learning_rate * (1 - self.momentum if self.damped else 1) * g
        if velocity is None:
            return w + descent
        velocity = self.momentum * velocity + descent
        return w + (self.momentum * velocity + descent if self.nesterov else velocity), velocity


class Adam(Optimizer):
    learning_rate: Rate = 0.001
    beta1: Momentum = 0.9
    beta2: Fraction = 0.999
    epsilon: Positive = 1e-8

    state: ClassVar = ("mean", "square")
    mean_correction: ClassVar[Values]
    root_correction: ClassVar[Values]

    def coefficients(self, clock: Clock) -> dict[str, Values]:
        now = _under_one("beta1", super().coefficients(clock), clock)
        now["mean_correction"] = 1 / (1 - now["beta1"] ** clock.steps)
        now["root_correction"] = (1 - now["beta2"] ** clock.steps) ** -0.5
        return now

    def update(self, w: Values, g: Values, mean: Values, square: Values) -> Values:
        mean = self.beta1 * mean + (1 - self.beta1) * g
        square = self.beta2 * square + (1 - self.beta2) * g * g
        root = np.sqrt(square) * self.root_correction + self.epsilon
        return w - self.learning_rate * self.mean_correction * mean / root, mean, square


class AdamW(Adam):
    weight_decay: NonNegative = 0.01

    spares_biases: ClassVar = ("weight_decay",)

    def update(self, w: Values, g: Values, mean: Values, square: Values) -> Values:
        return super().update(w - self.learning_rate * self.weight_decay * w, g, mean, square)


class Muon(AdamW):
    """Steps along a matrix's momentum, with all of its singular values brought near 1.

    That is for the hidden layers' weights. Biases, norms, embeddings and the output layer follow
    AdamW, at the same rate.
    """

    learning_rate: Rate = 0.003
    _: KW_ONLY
    momentum: Momentum = 0.95
    gain: Positive = 0.2
    """About the root mean square of a matrix's step, over the rate. AdamW's is about 0.2."""
    iterations: Annotated[int, Field(ge=1, le=100)] = 5

    matrix_state: ClassVar = ("velocity",)

    def coefficients(self, clock: Clock) -> dict[str, Values]:
        return _under_one("momentum", super().coefficients(clock), clock)

    def direction(self, w: Values, g: Values, velocity: Values) -> Values:
        """What is to be orthogonalised, which is Nesterov's momentum; and the new state."""
        velocity = self.momentum * velocity + g
        return self.momentum * velocity + g, velocity

    def update_matrix(self, w: Values, orthogonal: Values, longer_side: Values) -> Values:
        step = self.gain * np.sqrt(longer_side) * orthogonal
        return w - self.learning_rate * (step + self.weight_decay * w)


class Adagrad(Optimizer):
    epsilon: Positive = 1e-10

    state: ClassVar = ("total",)

    def update(self, w: Values, g: Values, total: Values) -> Values:
        total = total + g * g
        return w - self.learning_rate * g / (np.sqrt(total) + self.epsilon), total


class Adadelta(Optimizer):
    learning_rate: Rate = 1.0
    rho: Fraction = 0.9
    epsilon: Positive = 1e-6

    state: ClassVar = ("square", "step_square")

    def update(self, w: Values, g: Values, square: Values, step_square: Values) -> Values:
        square = self.rho * square + (1 - self.rho) * g * g
        step = np.sqrt((step_square + self.epsilon) / (square + self.epsilon)) * g
        step_square = self.rho * step_square + (1 - self.rho) * step * step
        return w - self.learning_rate * step, square, step_square


class RMSprop(Optimizer):
    alpha: Fraction = 0.99
    epsilon: Positive = 1e-8

    state: ClassVar = ("square",)

    def update(self, w: Values, g: Values, square: Values) -> Values:
        square = self.alpha * square + (1 - self.alpha) * g * g
        return w - self.learning_rate * g / (np.sqrt(square) + self.epsilon), square


class LBFGS(Setting):
    """SciPy's L-BFGS on the gradient over all rows. An epoch is one of its iterations."""

    _: KW_ONLY  # it has no rate, so a first argument would be a mistake
    memory: Count = 10
    tolerance: NonNegative = 1e-7
    """It has converged when no component of the gradient is larger than this times the loss."""
    max_evaluations: Count = 15000
