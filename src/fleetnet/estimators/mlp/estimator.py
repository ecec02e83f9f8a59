"""What the classifier and the regressor share: fitting, and the weights that it leaves."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Real
from operator import is_
from typing import Any, Self

import numpy as np
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from fleetnet.data.arrays import as_numbers, per_row
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.estimators.base import Estimator, threads_for
from fleetnet.estimators.mlp import conventions, parameters, solvers
from fleetnet.estimators.mlp.parameters import Parameters
from fleetnet.estimators.mlp.training import RECORDS, Training
from fleetnet.methods.layers import Dense
from fleetnet.methods.losses import Loss
from fleetnet.model.background import background_for
from fleetnet.model.explanations import Explanation
from fleetnet.model.history import History
from fleetnet.model.inputs import Inputs
from fleetnet.model.intervals import Intervals, Scores
from fleetnet.model.member import Member
from fleetnet.model.mixing import Mixable
from fleetnet.model.model import Model
from fleetnet.model.network import Network
from fleetnet.model.prediction import Predictor
from fleetnet.model.recipe import Recipe
from fleetnet.training.conformal import conformal_intervals
from fleetnet.training.objective import Objective
from fleetnet.training.out_of_fold import OutOfFold

_INPUT_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8))
"""What is read in place. Anything else becomes the first."""
_CHECKS = {"accept_sparse": "csr", "dtype": _INPUT_TYPES}

DOCSTRING = """A multi-layer perceptron that stands in for `sklearn.neural_network.{name}`.

    It has all of that class's parameters, methods and fitted attributes, and from the same
    `random_state` it learns the same weights. These parameters are new, or take more:

    Args:
        {own}
        activation: Also "elu", "gelu", "leaky_relu", "silu" or an `Activation`; or a list, with
            one for each hidden layer.
        dropout: The share of hidden outputs zeroed in training, or a list of one for each layer.
        l1: The strength of an L1 penalty, on the scale of `alpha`.
        scoring: What early stopping watches: None for what `score` gives, or "loss".
        dtype: "float32" or "float64". By default it follows X.
        n_jobs: The most threads to use; by default, one for each available core.

    Attributes:
        validation_loss_curve_: The loss on the validation rows after each epoch, or None.
        model_: The fleetnet model, for plots, saving and export.
    """


@dataclass(eq=False)
class _Compiled:
    """A network and the programs that run it. It can all be made again, so it is never pickled."""

    network: Network
    task: Any
    activation: Any
    """The parameter that the network was built from."""
    model: Model | None = None
    batches: solvers.MiniBatches | None = None

    def __post_init__(self) -> None:
        self.inputs = Inputs(self.network.shapes[0])
        self.predictor = Predictor([self.network], self.inputs)
        values = [tensor.values for tensor in self.network.tensors]
        self.arrays = values[::2] + values[1::2]


class MLP(Parameters, Estimator):
    """Its `coefs_` and `intercepts_` are the network's own memory."""

    coefs_: list[Array]
    intercepts_: list[Array]
    out_activation_: str
    n_outputs_: int
    _compiled: _Compiled | None = None
    _background: Array | None = None
    _residuals: Sequence[dict[str, Any]] = ()
    """The fields of each target's `Scores`. Like the rest of the state, they are plain data."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Trains on X, which may be sparse, and returns the estimator.

        `X_val` and `y_val` are scored after each epoch. With `early_stopping` they take the
        place of `validation_fraction`, so that every row of X trains.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise InputError("Validation needs both X_val and y_val: give the two, or neither.")
        valid = None if X_val is None else (X_val, y_val, sample_weight_val)
        return self._learn(X, y, sample_weight, incremental=False, valid=valid)

    def predict(self, X: Any) -> Any:
        """A label or a number for each row, or a row of them for several outputs."""
        return self._answers(X, self._current().task.decode)

    def explain(self, X: Any, *, label: Any = None) -> Explanation:
        """Each column's share of each row's prediction, as in `Model.explain`."""
        found = self.model_.explain(self._matrix(X), label=label, threads=threads_for(self.n_jobs))
        return replace(found, columns=tuple(getattr(self, "feature_names_in_", found.columns)))

    def hidden_activations(self, X: Any, layer: int = -1) -> Array:
        """The outputs of one hidden layer, counted from 0: by default, of the last."""
        layers = self._current().network.layers[:-1]
        places = [place for place, kind in enumerate(layers) if isinstance(kind, Dense)]
        if not -len(places) <= layer < len(places):
            raise InputError(f"There is no hidden layer {layer}: the network has {len(places)}.")
        return self.model_.activations(self._matrix(X), places[layer])

    @property
    def model_(self) -> Model:
        """The fleetnet model, for plots, saving and export. It shares the estimator's weights."""
        compiled = self._current()
        if compiled.model is None:
            network, rows = compiled.network, getattr(self, "_batch_rows", 1)
            penalties = parameters.penalties(self, rows)
            # The nearest recipe made of the library's own settings, so that any process loads it.
            recipe = Recipe(network.layers, self._loss()).with_settings(
                optimizer=parameters.optimizer(self, self.learning_rate_init),
                batch_size="full" if self.solver == "lbfgs" else rows,
                epochs=self.max_iter,
                shuffle=bool(self.shuffle),
                l1=penalties.l1,
                l2=penalties.l2,
                standardize=False,
                dtype=network.dtype.name,
                task=compiled.task.name,
            )
            history = getattr(self, "_history", History())
            inputs = replace(compiled.inputs, background=self._background)
            member = Member(recipe, inputs, compiled.task, [network], [history])
            scores = [Scores(**fields) for fields in self._residuals]
            compiled.model = Model([member], intervals=Intervals(scores) if scores else None)
        return compiled.model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in super().__getstate__().items() if name != "_compiled"}

    @abstractmethod
    def _learn_targets(self, y: Any, fresh: bool, incremental: bool, classes: Any) -> None:
        """Sets `n_outputs_` and `out_activation_`, or checks that y suits those in place."""

    @abstractmethod
    def _encode(self, y: Any) -> Array: ...

    @abstractmethod
    def _task(self) -> Any: ...

    @abstractmethod
    def _loss(self) -> Loss: ...

    def _weighted(self, parts: list[Dataset], incremental: bool) -> list[Dataset]:
        return parts

    def _loss_scale(self) -> float:
        """What the reported loss is multiplied by. The gradient is not."""
        return 1.0

    def _learn(
        self,
        X: Any,
        y: Any,
        weights: Any,
        incremental: bool,
        classes: Any = None,
        valid: Any = None,
    ) -> Self:
        parameters.check(self)
        if incremental and self.early_stopping:
            raise InputError("partial_fit does not support early_stopping=True: turn it off.")
        random = check_random_state(self.random_state)
        fresh = not (hasattr(self, "coefs_") and (incremental or self.warm_start))
        given = [self._checked(X, y, weights, reset=fresh)]
        self._learn_targets(given[0].y, fresh, incremental, classes)
        given += [self._checked(*valid)] if valid else []
        parts = [Dataset(part.X, self._encode(part.y), part.weights) for part in given]
        parts = self._weighted(parts, incremental)

        compiled = self._start(parts[0].X, random) if fresh else self._go_on(incremental)
        if self.early_stopping and not valid and self.solver != "lbfgs":
            is_binary = compiled.task.name == "classification" and self.n_outputs_ == 1
            parts = conventions.split(parts[0], self.validation_fraction, is_binary, random)
        if any(x.weights is not None and not x.weights[x.rows].any() for x in parts):
            raise InputError("All training or all validation rows have a weight of zero.")
        if fresh or self._background is None:
            self._background = background_for(Mixable(compiled.inputs), parts[0])
        self._residuals = ()
        self._train(compiled, random, incremental, *parts)
        # A warm start may have trained on the rows that it now holds out.
        if compiled.task.name == "regression" and len(parts) > 1 and (fresh or valid):
            self._keep_residuals(compiled, parts[1])
        return self

    def _keep_residuals(self, compiled: _Compiled, held: Dataset) -> None:
        outputs = compiled.predictor(held.compact().X, threads_for(self.n_jobs))
        intervals = conformal_intervals(self.model_, OutOfFold(held, outputs), varies=False)
        self._residuals = list(map(asdict, intervals.scores)) if intervals else ()
        compiled.model = None

    def _checked(self, X: Any, y: Any, weights: Any, reset: bool = False) -> Dataset:
        X, y = validate_data(self, X, y, reset=reset, multi_output=True, **_CHECKS)
        if weights is not None:
            weights = np.full(X.shape[0], weights) if isinstance(weights, Real) else weights
            weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        return Dataset(as_numbers(X), y, per_row(weights, X.shape[0], "sample_weight"))

    def _start(self, X: Any, random: np.random.RandomState) -> _Compiled:
        hidden = parameters.hidden_sizes(self)
        activations = parameters.per_layer(self, "activation", len(hidden))
        activations.append(activations[-1] if hidden else self.activation)
        units = [X.shape[1], *hidden, self.n_outputs_]
        compiled = self._adopt(*conventions.starting_weights(random, units, activations), X.dtype)
        for name in (*RECORDS, "_optimizer"):
            self.__dict__.pop(name, None)
        self.n_layers_ = len(units)
        return compiled

    def _go_on(self, incremental: bool) -> _Compiled:
        units = [*parameters.hidden_sizes(self), self.n_outputs_]
        if (present := [len(b) for b in self.intercepts_]) != units:
            raise InputError(
                f"The fitted layers have {present} units, but hidden_layer_sizes and y call for "
                f"{units}. Restore them, or start afresh: call fit with warm_start=False."
            )
        compiled, layers = self._current(), parameters.layers(self, units, self.out_activation_)
        dtype = compiled.network.dtype
        is_same = compiled.network.layers == layers and dtype == parameters.precision(self, dtype)
        if incremental and is_same:
            compiled.model = None
            return compiled
        return self._adopt(self.coefs_, self.intercepts_, dtype)

    def _train(
        self,
        compiled: _Compiled,
        random: np.random.RandomState,
        incremental: bool,
        examples: Dataset,
        held: Dataset | None = None,
    ) -> None:
        loss = conventions.as_reported(self._loss(), compiled.network.dtype)
        objective = Objective(compiled.network, compiled.inputs, compiled.task, loss)
        records = {name: x for name, x in vars(self).items() if name in RECORDS}
        state = self.__dict__.pop("_optimizer", None)
        self._batch_rows = parameters.rows_per_step(self, examples.count)
        method: Any
        if self.solver == "lbfgs":
            method = solvers.lbfgs(self, objective, examples, self._loss_scale())
        else:
            earlier = state, compiled.batches
            method = solvers.mini_batches(self, objective, examples, *earlier, incremental)
            self._optimizer, compiled.batches = method.state, method if method.planned_for else None
            method.random = random if self.shuffle else None
            if np.any(
                self.dropout
            ):  # an integer seed restarts at each call, but the masks must not
                method.seed = int(random.randint(2**31)) + records.get("t_", 0)
        training = Training(self, method, held, self._loss_scale(), **records)
        try:
            training.run(incremental)
        finally:
            self.__dict__.update(training.records)

    def _current(self) -> _Compiled:
        """The network, built again if the weights or the activation have been assigned to."""
        compiled = self._compiled
        if compiled is not None:
            arrays = [*self.coefs_, *self.intercepts_]
            is_same = len(arrays) == len(compiled.arrays) and all(map(is_, arrays, compiled.arrays))
            if is_same and compiled.activation is self.activation:
                return compiled
            self._residuals = ()  # they were those of another network
        check_is_fitted(self, "coefs_")
        return self._adopt(self.coefs_, self.intercepts_, np.asarray(self.coefs_[0]).dtype)

    def _adopt(self, coefs: list[Array], intercepts: list[Array], dtype: Any) -> _Compiled:
        """Copies weights into a new network. Arrays handed out earlier keep their values."""
        layers = parameters.layers(self, [len(b) for b in intercepts], self.out_activation_)
        network = Network(layers, (len(coefs[0]),), parameters.precision(self, dtype))
        network.weights = list(zip(coefs, intercepts, strict=True))
        self._compiled = compiled = _Compiled(network, self._task(), self.activation)
        self.coefs_, self.intercepts_ = compiled.arrays[: len(coefs)], compiled.arrays[len(coefs) :]
        return compiled

    def _answers(self, X: Any, finish: Callable[[Array], Array]) -> Array:
        threads = self.n_jobs and threads_for(self.n_jobs)
        return self._current().predictor(self._matrix(X), threads, finish)

    def _matrix(self, X: Any) -> Any:
        """X, checked but for its values. scikit-learn's checks cost many rows' worth of time."""
        if (
            type(X) is np.ndarray
            and X.shape[1:] == self.coefs_[0].shape[:1]
            and X.dtype in _INPUT_TYPES
            and len(X)
            and "feature_names_in_" not in vars(self)
        ):
            return X
        return as_numbers(validate_data(self, X, reset=False, ensure_all_finite=False, **_CHECKS))


def is_stochastic(mlp: MLP) -> bool:
    if mlp.solver == "lbfgs":
        raise AttributeError("partial_fit needs the solver 'adam' or 'sgd', not 'lbfgs'.")
    return True
