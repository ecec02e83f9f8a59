"""Schedules for a learning rate or a momentum, as functions of the epoch t, counted from 1."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fleetnet.engine import Array, Values
from fleetnet.errors import InputError
from fleetnet.methods.settings import Count, NonNegative, Positive, Setting


class Clock(NamedTuple):
    """Where an epoch stands in its run."""

    epoch: int
    epochs: int
    steps: Array
    """The number of each of its updates, counted from 1 over the whole run."""


class Schedule(Setting, abstract=True):
    def __call__(self, t: int) -> float:
        raise NotImplementedError

    def during(self, clock: Clock) -> Values:
        """The value for a whole epoch, or one for each of its steps."""
        return self(clock.epoch)


Scheduled: TypeAlias = Schedule | Callable[[int], float]


def value_during(setting: float | Scheduled, clock: Clock) -> Values:
    if isinstance(setting, Schedule):
        return setting.during(clock)
    return setting(clock.epoch) if callable(setting) else setting


class StepDecay(Schedule):
    initial: NonNegative
    factor: Positive
    every: Count

    def __call__(self, t: int) -> float:
        return self.initial * self.factor ** ((t - 1) // self.every)


class HoldThenInverse(Schedule):
    initial: NonNegative
    hold: Count

    def __call__(self, t: int) -> float:
        return self.initial * self.hold / max(t, self.hold)


class HoldThenExponential(Schedule):
    initial: NonNegative
    hold: NonNegative
    factor: Positive

    def __call__(self, t: int) -> float:
        return float(self.initial * self.factor ** max(0, t - self.hold))


class InverseTime(Schedule):
    initial: NonNegative
    half_life: Positive

    def __call__(self, t: int) -> float:
        return self.initial / (1 + t / self.half_life)


class LinearRamp(Schedule):
    initial: NonNegative
    final: NonNegative
    start: NonNegative
    end: NonNegative

    def __post_init__(self) -> None:
        if self.end <= self.start:
            raise InputError(f"LinearRamp's end ({self.end:g}) must come after its start.")

    def __call__(self, t: int) -> float:
        return float(np.interp(t, [self.start, self.end], [self.initial, self.final]))


class Cosine(Schedule):
    """Climbs to `initial` over `warmup` epochs, then falls to zero, changing at every step."""

    initial: NonNegative
    warmup: NonNegative = 0

    def __call__(self, t: int) -> float:
        raise InputError(
            "This schedule depends on a run's length: read history.learning_rate instead."
        )

    def during(self, clock: Clock) -> Values:
        per_epoch = len(clock.steps)
        done = np.arange(per_epoch) + (clock.epoch - 1) * per_epoch
        climb = round(self.warmup * per_epoch)
        fallen = (done - climb) / max(1, clock.epochs * per_epoch - climb)
        share = np.where(done < climb, (done + 1) / (climb + 1), self._share(fallen))
        return self.initial * share

    def _share(self, fallen: Array) -> Array:
        return (1 + np.cos(np.pi * fallen)) / 2


class LinearDecay(Cosine):
    """Like `Cosine`, but it falls along a straight line."""

    def _share(self, fallen: Array) -> Array:
        return 1 - fallen


class PerEpoch(Schedule):
    """A value for each epoch, the last of which then holds. Plain functions are saved as this."""

    values: tuple[NonNegative, ...]

    def __post_init__(self) -> None:
        if not self.values:
            raise InputError("PerEpoch needs at least one value.")

    def __call__(self, t: int) -> float:
        return self.values[min(t, len(self.values)) - 1]


def tabulate(setting: Any, epochs: int) -> Any:
    """A plain function of the epoch as a `PerEpoch`, and anything else as it is."""
    if isinstance(setting, Schedule) or not callable(setting):
        return setting
    return PerEpoch(tuple(setting(t) for t in range(1, epochs + 1)))
