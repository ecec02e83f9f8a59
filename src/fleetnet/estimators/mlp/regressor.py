"""The regressor: one output or many."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import InstanceOf
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from fleetnet.data.tasks import Regression
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.estimators.base import threads_for
from fleetnet.estimators.mlp.estimator import DOCSTRING, MLP, is_stochastic
from fleetnet.estimators.mlp.parameters import Activations
from fleetnet.methods.losses import Absolute, Huber, Loss, Poisson, Quadratic, Quantile

_LossName = Literal["squared_error", "poisson", "absolute_error", "huber", "quantile"]
_LOSSES: dict[_LossName, type[Loss]] = {
    "squared_error": Quadratic,
    "poisson": Poisson,
    "absolute_error": Absolute,
    "huber": Huber,
    "quantile": Quantile,
}


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, MLP):  # type: ignore[misc]
    __doc__ = DOCSTRING.format(
        name="MLPRegressor",
        own='loss: Also "absolute_error", "huber", "quantile", or a `Loss` such as Quantile(0.9).',
    )

    loss: _LossName | InstanceOf[Loss] = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: Activations = "relu"

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains for one epoch more."""
        return self._learn(X, y, sample_weight, incremental=True)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Array, Array]:
        """`(low, high)`, between which that share of targets lies. All rows get one width."""
        model = self.model_
        if model.intervals is None:
            raise InputError(
                "Intervals need rows that the network never trained on: fit it afresh with "
                "early_stopping=True or with X_val, or give fresh rows to fleetnet.fit_intervals."
            )
        return model.predict_interval(self._matrix(X), level, threads=threads_for(self.n_jobs))

    def _learn_targets(self, y: Any, fresh: bool, incremental: bool, classes: Any) -> None:
        if fresh:
            self.n_outputs_ = y.shape[1] if y.ndim == 2 else 1
        self.out_activation_ = "exp" if isinstance(self._loss(), Poisson) else "identity"

    def _encode(self, y: Any) -> Array:
        targets = self._task().encode(y)
        if self.out_activation_ == "exp" and targets.min() < 0:
            raise InputError("The Poisson loss needs targets that are not negative.")
        return targets

    def _task(self) -> Regression:
        return Regression(self.n_outputs_, flat=self.n_outputs_ == 1)

    def _loss(self) -> Loss:
        return _LOSSES[self.loss]() if isinstance(self.loss, str) else self.loss

    def _loss_scale(self) -> float:
        return 1 / self.n_outputs_ if self.loss == "squared_error" else 1.0
