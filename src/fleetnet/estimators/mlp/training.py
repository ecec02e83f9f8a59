"""One call's training: scikit-learn's records, its learning rate modes and its stopping rule."""

import math
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fleetnet.data.dataset import Dataset
from fleetnet.data.scaling import Scaling
from fleetnet.data.tasks import Regression
from fleetnet.engine.batches import Backend
from fleetnet.errors import DivergenceError, InputError
from fleetnet.estimators.mlp.parameters import Parameters, backend
from fleetnet.estimators.mlp.solvers import MiniBatches
from fleetnet.model.history import History
from fleetnet.training.loop import Run
from fleetnet.training.objective import Objective
from fleetnet.training.passes import ScoringPass
from fleetnet.training.quasi_newton import QuasiNewton

_SMALLEST_RATE = 1e-6
_ADAPTIVE_SLOWDOWN = 5


@dataclass(eq=False)
class Training:
    """Its keyword fields are the `records`, which the estimator keeps under the same names."""

    mlp: Parameters
    method: MiniBatches | QuasiNewton
    held: Dataset | None
    loss_scale: float
    _: KW_ONLY
    t_: int = 0
    n_iter_: int = 0
    loss_: float = math.nan
    _history: History | None = None
    best_loss_: Any = None
    validation_scores_: Any = None
    validation_loss_curve_: Any = None
    best_validation_score_: Any = None
    _no_improvement_count: int = 0
    loss_curve_: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._stops_early = self.held is not None and self.mlp.early_stopping
        self.n_iter_, self._has_stalled, self._r2 = 0, False, None
        if self.held is not None and isinstance(self.method.objective.task, Regression):
            self._r2 = _r2_pass(self.method.objective, self.held, backend(self.mlp))
        if self.held is not None and self.validation_scores_ is None:
            self.validation_scores_, self.validation_loss_curve_ = [], []
            self.best_validation_score_ = -math.inf
        # Epochs without improvement count only while the same figure is watched.
        if (self.best_loss_ is None) != self._stops_early:
            self.best_loss_ = None if self._stops_early else math.inf
            self._no_improvement_count = 0

    @property
    def records(self) -> dict[str, Any]:
        """L-BFGS has no curve of losses, and without validation rows it has no best figures."""
        names = RECORDS
        if isinstance(self.method, QuasiNewton):
            names = names[: names.index("best_loss_" if self.held is None else "loss_curve_")]
        return {name: getattr(self, name) for name in names}

    def run(self, incremental: bool) -> None:
        mlp, method, held = self.mlp, self.method, self.held
        validate = None if held is None else ScoringPass(method.objective, held, backend(mlp))
        epochs = 1 if incremental else mlp.max_iter
        run = Run(method, epochs, validate=validate, callbacks=[self._end_epoch], may_diverge=True)
        try:
            with np.errstate(all="ignore"):
                run.finish()
        except DivergenceError:
            raise InputError(
                "Solver produced non-finite parameter weights. The input data may contain large "
                "values and need to be preprocessed. Scale it, or lower learning_rate_init."
            ) from None
        except KeyboardInterrupt:
            run.stop("it was interrupted")
            run.restore_best()
            warnings.warn("Training interrupted by user.", stacklevel=5)
        else:
            self._conclude(is_settled=incremental or self._has_stalled)
        finally:
            self._history = _joined(self._history, run.history)

    def _end_epoch(self, run: Run) -> None:
        mlp, method, history = self.mlp, self.method, run.history
        self.n_iter_ = run.epoch
        self.loss_ = loss = self.loss_scale * history.train_loss[-1] + history.penalty[-1]
        if mlp.verbose:
            print(f"Iteration {self.n_iter_}, loss = {loss:.8f}")
        if self.held is not None:
            self._watch_validation(run)
        if isinstance(method, MiniBatches):
            self.t_ += method.examples.count
            self.loss_curve_.append(loss)
            if not self._stops_early:
                self._count(stalled=loss > self.best_loss_ - mlp.tol)
                self.best_loss_ = min(self.best_loss_, loss)
            if mlp.solver == "sgd" and mlp.learning_rate == "invscaling":
                self._slow_down(run, method.state, (self.t_ + 1) ** mlp.power_t)
        elif not self._stops_early:
            return
        if self._no_improvement_count > mlp.n_iter_no_change:
            self._on_stall(run)

    def _watch_validation(self, run: Run) -> None:
        loss = self.loss_scale * run.history.valid_loss[-1]
        if self.mlp.scoring == "loss":
            score = -loss
        elif self._r2:
            score = self._r2() if math.isfinite(loss) else math.nan
        else:
            score = math.nan if math.isnan(loss) else 1 - run.history.valid_error[-1]
        self.validation_loss_curve_.append(loss)
        self.validation_scores_.append(score)
        if self.mlp.verbose:
            print(f"Validation score: {score:f}")
        if self._stops_early:
            self._count(stalled=score < self.best_validation_score_ + self.mlp.tol)
        if score > self.best_validation_score_:
            self.best_validation_score_ = score
            if self._stops_early:
                run.keep_best()

    def _count(self, stalled: bool) -> None:
        self._no_improvement_count = self._no_improvement_count + 1 if stalled else 0

    def _on_stall(self, run: Run) -> None:
        mlp, state = self.mlp, getattr(self.method, "state", None)
        figure = "Validation score" if self._stops_early else "Training loss"
        news = (
            f"{figure} did not improve more than tol={mlp.tol:f} "
            f"for {mlp.n_iter_no_change} consecutive epochs."
        )
        adapts = mlp.solver == "sgd" and mlp.learning_rate == "adaptive"
        if adapts and state and state.learning_rate > _SMALLEST_RATE:
            self._slow_down(run, state, state.slowdown * _ADAPTIVE_SLOWDOWN)
            self._no_improvement_count = 0
            news += f" Setting learning rate to {state.learning_rate:f}"
        else:
            self._has_stalled = True
            run.history.stop_reason = f"the {figure.lower()} stopped improving"
            news += " Learning rate too small. Stopping." if adapts else " Stopping."
        if mlp.verbose:
            print(news)

    def _slow_down(self, run: Run, state: Any, slowdown: float) -> None:
        state.slowdown, state.learning_rate = slowdown, self.mlp.learning_rate_init / slowdown
        run.set_learning_rate(state.learning_rate)

    def _conclude(self, is_settled: bool) -> None:
        message = (
            f"Stochastic Optimizer: Maximum iterations ({self.mlp.max_iter}) reached "
            "and the optimization hasn't converged yet."
        )
        if isinstance(self.method, QuasiNewton):
            result = self.method.result
            self.n_iter_, self.loss_ = result.nit, result.fun
            is_settled = is_settled or result.success
            cause = "it reached max_iter" if result.nit >= self.mlp.max_iter else result.message
            message = (
                f"lbfgs failed to converge after {result.nit} iteration(s): {cause}. "
                "Raise max_iter or max_fun, or scale the data."
            )
        if not is_settled:
            warnings.warn(message, ConvergenceWarning, stacklevel=6)


RECORDS = [field.name for field in fields(Training) if field.kw_only]


def _r2_pass(objective: Objective, held: Dataset, backend: Backend) -> Callable[[], float]:
    """R² is one less the mean squared error, with each output in units of its own spread."""
    y, weights = held.y.astype(np.float64), held.weights
    variance = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
    varies = np.ptp(y, 0) > 0  # a constant output scores zero
    units = Scaling(np.zeros_like(variance), np.where(varies, variance, 1e300) ** -0.5)
    task = Regression(len(variance), scaling=units)
    score, perfect = ScoringPass(replace(objective, task=task), held, backend), varies.mean()
    return lambda: float(perfect - np.square(score().error))


def _joined(earlier: History | None, later: History) -> History:
    """One history for successive calls, as long as all or none of them had validation rows."""
    if earlier is None or bool(earlier.valid_loss) != bool(later.valid_loss):
        return later
    earlier.best_epoch, earlier.stop_reason = len(earlier) + later.best_epoch, later.stop_reason
    for name, curve in vars(later).items():
        if isinstance(curve, list):
            getattr(earlier, name).extend(curve)
    return earlier
