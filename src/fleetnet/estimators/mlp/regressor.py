"""The regressor: one output or many."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from fleetnet.data.tasks import Regression
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.estimators.mlp.training import Trainable, is_stochastic
from fleetnet.methods.losses import Absolute, Huber, Loss, Poisson, Quadratic, Quantile

_LOSSES: dict[str, type[Loss]] = {
    "squared_error": Quadratic,
    "poisson": Poisson,
    "absolute_error": Absolute,
    "huber": Huber,
    "quantile": Quantile,
}


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, Trainable):  # type: ignore[misc]
    """A multi-layer perceptron that stands in for `sklearn.neural_network.MLPRegressor`.

    It has all of that class's parameters, methods and fitted attributes, and from the same
    `random_state` it learns the same weights. These parameters are new, or take more:

    Args:
        loss: Also "absolute_error", "huber", "quantile", or a `Loss` such as `Quantile(0.9)`.
        activation: Also "elu", "gelu", "leaky_relu", "silu" or an `Activation`; or a list, with
            one for each hidden layer.
        dropout: The share of hidden outputs zeroed in training, or a list of one for each layer.
        l1: The strength of an L1 penalty, on the scale of `alpha`.
        scoring: What early stopping watches: None for R², or "loss".
        dtype: "float32" or "float64". By default it follows X.
        n_jobs: The most threads to use; by default, one for each available core.

    Attributes:
        validation_loss_curve_: The loss on the validation rows after each epoch, or None.
        model_: The fleetnet model, for plots, saving and export.
    """

    loss: Any = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: Any = "relu"

    _parameter_constraints: ClassVar = Trainable._parameter_constraints | {
        "loss": [StrOptions(set(_LOSSES)), Loss]
    }

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains for one epoch more."""
        return self._learn(X, y, sample_weight, incremental=True)

    def predict(self, X: Any) -> Array:
        """A number for each row, or a row of them for several outputs."""
        compiled = self._current()
        return compiled.predictor(self._matrix(X), self._threads(), compiled.task.decode)

    def _learn_targets(self, y: Any, *, fresh: bool, incremental: bool, classes: Any) -> None:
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
