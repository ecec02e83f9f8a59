"""The one training loop: what happens after each epoch, whichever optimiser made it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import DivergenceError, InputError
from fleetnet.methods.settings import is_built_in
from fleetnet.methods.stopping import EarlyStopping, SmallUpdate, StoppingRule
from fleetnet.model.history import History
from fleetnet.model.network import Weights
from fleetnet.model.scoring import Score
from fleetnet.training.descent import Descent
from fleetnet.training.quasi_newton import QuasiNewton

Callback: TypeAlias = Callable[["Run"], Any]

_EXPLOSION = 1e6
"""A loss this many times the first batch's has diverged, even if dead units keep it finite."""


class Run:
    """A training run. After each epoch it is handed to the callbacks, which may steer it.

    `rescore` gives the training figures to record, in place of the method's running means.
    A run that `may_diverge` goes on whatever its loss, and fails only if its final weights do.
    """

    def __init__(
        self,
        method: Descent | QuasiNewton,
        epochs: int,
        *,
        validate: Callable[[], Score] | None = None,
        rescore: Callable[[], Score] | None = None,
        rules: Sequence[StoppingRule] = (),
        callbacks: Sequence[Callback] = (),
        bag: int = 0,
        may_diverge: bool = False,
    ) -> None:
        self.method, self.epochs, self.callbacks = method, epochs, list(callbacks)
        self.bag = bag
        """Which of the recipe's networks this is, from 0."""
        self.network = method.objective.network
        self.history = History()
        self.best: list[Array] = []
        """With early stopping, all of the network's tensors after the best epoch so far."""
        self.loss_limit = math.inf
        self._may_diverge, self._kept_epoch = may_diverge, 0
        self._validate, self._rescore, self._rules = validate, rescore, rules
        self._early = next((rule for rule in rules if isinstance(rule, EarlyStopping)), None)
        self._tracks_change = any(
            isinstance(x, SmallUpdate) or not is_built_in(type(x)) for x in rules
        )
        self._before: list[Array] = []

    @property
    def epoch(self) -> int:
        """How many epochs have ended."""
        return len(self.history.train_loss)

    @property
    def stopped(self) -> bool:
        return bool(self.history.stop_reason)

    @property
    def weights(self) -> Weights:
        return self.network.weights

    def stop(self, reason: str = "a callback stopped it") -> None:
        self.history.stop_reason = self.history.stop_reason or reason

    def keep_best(self) -> None:
        """Makes this epoch the best so far: the run will end with these weights."""
        self._kept_epoch, self.best = self.epoch, self._snapshot()

    def restore_best(self) -> None:
        self.history.best_epoch = self._kept_epoch or self.history.best_epoch
        for tensor, values in zip(self.network.tensors, self.best, strict=False):
            tensor.values[...] = values

    def set_learning_rate(self, rate: Any) -> None:
        """From the next epoch on, uses this number or schedule."""
        if not isinstance(self.method, Descent):
            raise InputError(
                "L-BFGS has no learning rate: it searches for the length of each step."
            )
        updates = self.method.updates
        updates.optimizer = replace(updates.optimizer, learning_rate=rate)

    def finish(self) -> History:
        """Trains until something stops it. With early stopping, restores the best weights."""
        self._before = self._snapshot() if self._tracks_change else []
        self.method.minimize(self)
        self.restore_best()
        if not all(np.isfinite(tensor.values).all() for tensor in self.network.tensors):
            raise self._divergence()
        return self.history

    def end_epoch(self, score: Score, learning_rate: float) -> None:
        history, score = self.history, self._rescore() if self._rescore else score
        history.train_loss.append(score.loss)
        history.train_error.append(score.error)
        history.learning_rate.append(learning_rate)
        if self.epoch == 1:
            self.loss_limit = _EXPLOSION * max(1.0, abs(self.method.starting_loss()))
        if not (self._may_diverge or (math.isfinite(score.loss) and score.loss <= self.loss_limit)):
            raise self._divergence()
        history.penalty.append(self.method.penalty())
        self._record_validation()
        for rule in self._rules:
            if reason := rule.reason(self):
                self.stop(reason)
        if self.epoch >= self.epochs:
            self.stop("it reached the epoch limit")
        if self._tracks_change:
            self._before = self._snapshot()
        for callback in self.callbacks:
            callback(self)

    @property
    def epochs_since_best(self) -> int:
        return self.epoch - self.history.best_epoch

    def largest_gradient(self) -> float:
        return self.method.largest_gradient()

    def largest_change(self) -> float:
        before = dict(zip(self.network.tensors, self._before, strict=True))
        return max(float(np.abs(t.values - before[t]).max()) for t in self.network.trained)

    def _record_validation(self) -> None:
        history = self.history
        if self._validate is None:
            history.best_epoch = self.epoch
            return
        score = self._validate()
        if math.isnan(score.loss) and not self._may_diverge:
            raise self._divergence()
        history.valid_loss.append(score.loss)
        history.valid_error.append(score.error)
        by_error = self._early is not None and self._early.monitor == "error"
        figures = history.valid_error if by_error else history.valid_loss
        if self.epoch == 1 or figures[-1] < figures[history.best_epoch - 1]:
            history.best_epoch = self.epoch
            if self._early is not None:
                self.keep_best()

    def _snapshot(self) -> list[Array]:
        return [tensor.values.copy() for tensor in self.network.tensors]

    def _divergence(self) -> DivergenceError:
        rate = self.history.learning_rate[-1]
        remedies = [] if math.isnan(rate) else [f"lower the learning rate from {rate:g}"]
        if self.method.objective.inputs.scaling is None:
            remedies.append("scale the data (standardize=True)")
        remedy = ", or ".join(remedies) or "start from smaller weights"
        return DivergenceError(f"Training diverged in epoch {self.epoch}: {remedy}.")
