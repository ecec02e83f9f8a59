"""After each epoch: scikit-learn's curves, its learning rate modes and its rule for stopping."""

import math
from typing import TYPE_CHECKING

from fleetnet.estimators.mlp.validation import Validation
from fleetnet.model.history import History
from fleetnet.training.descent import Descent
from fleetnet.training.loop import Run

if TYPE_CHECKING:
    from fleetnet.estimators.mlp.training import Trainable

_SMALLEST_RATE = 1e-6
_ADAPTIVE_SLOWDOWN = 5
_CURVES = "train_loss", "train_error", "valid_loss", "valid_error", "penalty", "learning_rate"
RECORDS = (
    "loss_curve_",
    "best_loss_",
    "validation_scores_",
    "validation_loss_curve_",
    "best_validation_score_",
    "_no_improvement_count",
    "_optimizer",
    "_history",
)
"""The attributes that carry over to the next call, unless that starts afresh."""


class Progress:
    """The callback that keeps an estimator's records, and steers its run by them."""

    def __init__(self, mlp: "Trainable", validation: Validation | None) -> None:
        self._mlp, self._validation, self._scale = mlp, validation, mlp._loss_scale()
        self._stops_early = validation is not None and mlp.early_stopping
        self.has_stalled = False
        if mlp.solver == "lbfgs" and validation is None:
            return
        records = mlp.__dict__
        for name in RECORDS[1:5]:
            records.setdefault(name, None)
        if mlp.solver != "lbfgs":
            records.setdefault("loss_curve_", [])
        if validation is not None and mlp.validation_scores_ is None:
            mlp.validation_scores_, mlp.validation_loss_curve_ = [], []
            mlp.best_validation_score_ = -math.inf
        # Epochs without improvement count only while the same figure is watched.
        if (mlp.best_loss_ is None) != self._stops_early or "_no_improvement_count" not in records:
            mlp.best_loss_ = None if self._stops_early else math.inf
            mlp._no_improvement_count = 0

    def __call__(self, run: Run) -> None:
        mlp, history = self._mlp, run.history
        mlp.n_iter_ = run.epoch
        mlp.loss_ = loss = self._scale * history.train_loss[-1] + history.penalty[-1]
        if mlp.verbose:
            print(f"Iteration {mlp.n_iter_}, loss = {loss:.8f}")
        if self._validation is not None:
            self._watch_validation(run, self._validation)
        if isinstance(run.method, Descent):
            mlp.t_ += len(run.method.examples.rows)
            mlp.loss_curve_.append(loss)
            if not self._stops_early:
                self._count(stalled=loss > mlp.best_loss_ - mlp.tol)
                mlp.best_loss_ = min(mlp.best_loss_, loss)
            if mlp.solver == "sgd" and mlp.learning_rate == "invscaling":
                self._slow_down(run, (mlp.t_ + 1) ** mlp.power_t)
        elif not self._stops_early:
            return
        if mlp._no_improvement_count > mlp.n_iter_no_change:
            self._on_stall(run)

    def _watch_validation(self, run: Run, validation: Validation) -> None:
        mlp, loss = self._mlp, self._scale * run.history.valid_loss[-1]
        score = -loss if mlp.scoring == "loss" else validation.score()
        mlp.validation_loss_curve_.append(loss)
        mlp.validation_scores_.append(score)
        if mlp.verbose:
            print(f"Validation score: {score:f}")
        if self._stops_early:
            self._count(stalled=score < mlp.best_validation_score_ + mlp.tol)
        if score > mlp.best_validation_score_:
            mlp.best_validation_score_ = score
            if self._stops_early:
                run.keep_best()

    def _count(self, stalled: bool) -> None:
        self._mlp._no_improvement_count = self._mlp._no_improvement_count + 1 if stalled else 0

    def _on_stall(self, run: Run) -> None:
        mlp = self._mlp
        figure = "Validation score" if self._stops_early else "Training loss"
        news = (
            f"{figure} did not improve more than tol={mlp.tol:f} "
            f"for {mlp.n_iter_no_change} consecutive epochs."
        )
        adapts = mlp.solver == "sgd" and mlp.learning_rate == "adaptive"
        if adapts and mlp._optimizer.learning_rate > _SMALLEST_RATE:
            self._slow_down(run, mlp._optimizer.slowdown * _ADAPTIVE_SLOWDOWN)
            mlp._no_improvement_count = 0
            news += f" Setting learning rate to {mlp._optimizer.learning_rate:f}"
        else:
            self.has_stalled = True
            run.history.stop_reason = f"the {figure.lower()} stopped improving"
            news += " Learning rate too small. Stopping." if adapts else " Stopping."
        if mlp.verbose:
            print(news)

    def _slow_down(self, run: Run, slowdown: float) -> None:
        self._mlp._optimizer.slowdown = slowdown
        run.set_learning_rate(self._mlp._optimizer.learning_rate)


def joined(earlier: History | None, later: History) -> History:
    """One history for successive calls, as long as all or none of them had validation rows."""
    if earlier is None or bool(earlier.valid_loss) != bool(later.valid_loss):
        return later
    earlier.best_epoch, earlier.stop_reason = len(earlier) + later.best_epoch, later.stop_reason
    for name in _CURVES:
        getattr(earlier, name).extend(getattr(later, name))
    return earlier
