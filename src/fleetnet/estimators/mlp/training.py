"""`fit` and `partial_fit`: from a caller's arrays to a run of the library's training loop."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import _check_sample_weight, validate_data

from fleetnet.data.arrays import as_numbers, is_sparse
from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import Classification
from fleetnet.engine import Array
from fleetnet.errors import DivergenceError, InputError
from fleetnet.estimators.mlp import conventions
from fleetnet.estimators.mlp.fitted import INPUT_TYPES, Compiled, Fitted
from fleetnet.estimators.mlp.progress import RECORDS, Progress, joined
from fleetnet.estimators.mlp.solvers import MiniBatches, OptimizerState, ScaledFullBatch
from fleetnet.estimators.mlp.validation import Validation
from fleetnet.methods.optimizers import LBFGS, SGD
from fleetnet.methods.settings import field_values
from fleetnet.training.loop import Run
from fleetnet.training.objective import Objective
from fleetnet.training.quasi_newton import QuasiNewton

_LARGEST_KEPT_BYTES = 1 << 24
"""`partial_fit` keeps its program, with a copy of X, when planning could outlast training."""


def is_stochastic(mlp: Fitted) -> bool:
    if mlp.solver == "lbfgs":
        raise AttributeError("partial_fit needs the solver 'adam' or 'sgd', not 'lbfgs'.")
    return True


class Trainable(Fitted):
    n_iter_: int
    t_: int
    n_outputs_: int
    loss_: float
    loss_curve_: list[float]
    best_loss_: Any
    validation_scores_: Any
    validation_loss_curve_: Any
    best_validation_score_: Any
    _no_improvement_count: int
    _optimizer: OptimizerState

    def _learn_targets(self, y: Any, *, fresh: bool, incremental: bool, classes: Any) -> None:
        """Sets `n_outputs_` and `out_activation_`, or checks that y suits those in place."""
        raise NotImplementedError

    def _encode(self, y: Any) -> Array:
        raise NotImplementedError

    def _class_factors(self, examples: Dataset, incremental: bool) -> Array | None:
        return None

    def _loss_scale(self) -> float:
        """What the reported loss is multiplied by. The gradient is not."""
        return 1.0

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
        given = None if X_val is None else (X_val, y_val, sample_weight_val)
        return self._learn(X, y, sample_weight, incremental=False, validation=given)

    def _learn(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        *,
        incremental: bool,
        classes: Any = None,
        validation: tuple[Any, Any, Any] | None = None,
    ) -> Self:
        self._check_parameters(incremental)
        fresh = not (hasattr(self, "coefs_") and (incremental or self.warm_start))
        X, y = self._checked(X, y, reset=fresh)
        self._learn_targets(y, fresh=fresh, incremental=incremental, classes=classes)
        examples, held = self._examples(X, y, sample_weight), None
        if validation is not None:
            held = self._examples(*self._checked(*validation[:2], reset=False), validation[2])
        if (factors := self._class_factors(examples, incremental)) is not None:
            examples, held = _weighted(examples, factors), held and _weighted(held, factors)

        random = check_random_state(self.random_state)
        compiled = self._start(X, random) if fresh else self._go_on(X, incremental)
        if self.early_stopping and held is None and self.solver != "lbfgs":
            binary = isinstance(compiled.task, Classification) and self.n_outputs_ == 1
            positive = examples.y[:, 0] if binary else None
            rows = conventions.validation_split(
                random, X.shape[0], self.validation_fraction, positive
            )
            examples, held = (examples.subset(part) for part in rows)
        for part in (examples, held):
            if part and part.weights is not None and not part.weights[part.rows].any():
                raise InputError("All training or all validation rows have a weight of zero.")
        self._train(compiled, examples, held, random, incremental)
        return self

    def _check_parameters(self, incremental: bool) -> None:
        self._validate_params()
        if incremental and self.early_stopping:
            raise InputError("partial_fit does not support early_stopping=True: turn it off.")
        if self.solver == "lbfgs" and np.any(self.dropout):
            raise InputError("lbfgs needs a fixed loss: remove dropout, or use 'adam' or 'sgd'.")

    def _checked(self, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
        options = {"accept_sparse": "csr", "dtype": INPUT_TYPES, "multi_output": True}
        X, y = validate_data(self, X, y, reset=reset, **options)
        return as_numbers(X), column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y

    def _examples(self, X: Any, y: Any, sample_weight: Any) -> Dataset:
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, X, dtype=np.float64)
        return Dataset(X, self._encode(y), sample_weight)

    def _start(self, X: Any, random: np.random.RandomState) -> Compiled:
        hidden = self._hidden_sizes()
        activations = self._per_layer("activation", len(hidden))
        activations.append(activations[-1] if hidden else self.activation)
        units = [X.shape[1], *hidden, self.n_outputs_]
        compiled = self._adopt(*conventions.starting_weights(random, units, activations), X.dtype)
        for name in RECORDS:
            self.__dict__.pop(name, None)
        self.n_layers_, self.t_ = len(units), 0
        return compiled

    def _go_on(self, X: Any, incremental: bool) -> Compiled:
        units = [*self._hidden_sizes(), self.n_outputs_]
        if (present := [len(b) for b in self.intercepts_]) != units:
            raise InputError(
                f"The fitted layers have {present} units, but hidden_layer_sizes and y call for "
                f"{units}. Restore them, or start afresh: call fit with warm_start=False."
            )
        compiled, layers = self._current(), tuple(self._layers(units, self.out_activation_))
        network = compiled.network
        same = network.layers == layers and network.dtype == self._precision(network.dtype)
        if incremental and same:
            compiled.model = None
            return compiled
        return self._adopt(self.coefs_, self.intercepts_, network.dtype)

    def _train(
        self,
        compiled: Compiled,
        examples: Dataset,
        held: Dataset | None,
        random: np.random.RandomState,
        incremental: bool,
    ) -> None:
        loss = conventions.as_reported(self._loss(), compiled.network.dtype)
        objective = Objective(compiled.network, compiled.inputs, compiled.task, loss)
        self._batch_rows = self._rows_per_step(len(examples.rows))
        method: QuasiNewton | MiniBatches
        if self.solver == "lbfgs":
            method = self._quasi_newton(objective, examples)
        else:
            method = self._descent(compiled, objective, examples, random, incremental)
        validation = None if held is None else Validation(objective, held, self._backend())
        progress, epochs = Progress(self, validation), 1 if incremental else self.max_iter
        run = Run(method, epochs, validate=validation, callbacks=[progress], may_diverge=True)
        self.n_iter_ = 0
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
            warnings.warn("Training interrupted by user.", stacklevel=4)
        else:
            self._conclude(method, settled=incremental or progress.has_stalled)
        finally:
            self._history = joined(vars(self).get("_history"), run.history)
            if isinstance(method, MiniBatches):
                self._optimizer.steps = method.steps_taken

    def _quasi_newton(self, objective: Objective, examples: Dataset) -> QuasiNewton:
        total = float(len(examples.rows))
        if examples.weights is not None:
            total = float(examples.weights.sum())
            examples = replace(examples, weights=examples.weights / examples.weights.mean())
        parts = objective, examples, self._penalties(total), self._backend()
        settings = self._nearest_optimizer()
        assert isinstance(settings, LBFGS)
        self.__dict__.pop("_optimizer", None)
        return QuasiNewton(ScaledFullBatch(self._loss_scale(), *parts), settings)

    def _descent(
        self,
        compiled: Compiled,
        objective: Objective,
        examples: Dataset,
        random: np.random.RandomState,
        incremental: bool,
    ) -> MiniBatches:
        if self.batch_size not in ("auto", self._batch_rows):
            warnings.warn(
                "Got `batch_size` less than 1 or larger than sample size. "
                f"It is going to be clipped to {self._batch_rows}.",
                stacklevel=5,
            )
        state = vars(self).get("_optimizer")
        if not incremental or state is None or state.solver != self.solver:
            state = self._optimizer = OptimizerState(self.solver, self.learning_rate_init)
        state.initial_rate = self.learning_rate_init
        if self.learning_rate == "constant":
            state.slowdown = 1.0
        settings = field_values(self._nearest_optimizer())
        settings["learning_rate"] = state.learning_rate
        rule = (SGD if self.solver == "sgd" else conventions.UncorrectedAdam)(**settings)

        X, y, weights = examples.X, examples.y, examples.weights
        options = self._batch_rows, self._penalties(), self._backend()
        if incremental and not is_sparse(X) and X.nbytes <= _LARGEST_KEPT_BYTES:
            data = X.shape, X.dtype, y.dtype, weights is None
            key = data, options, objective.loss, rule.state, self.nesterovs_momentum
            if compiled.batches is None or compiled.batches[0] != key:
                own = replace(examples, X=X.copy(), y=y.copy())
                compiled.batches = key, MiniBatches(objective, own, rule, *options)
            batches = compiled.batches[1]
            batches.refill(examples)
        else:
            compiled.batches, batches = None, MiniBatches(objective, examples, rule, *options)
        batches.resume(state, rule)
        batches.random = random if self.shuffle else None
        if np.any(self.dropout):  # an integer seed restarts at every call, but the masks must not
            batches.seed = int(random.randint(2**31)) + self.t_
        return batches

    def _conclude(self, method: QuasiNewton | MiniBatches, settled: bool) -> None:
        message = (
            f"Stochastic Optimizer: Maximum iterations ({self.max_iter}) reached "
            "and the optimization hasn't converged yet."
        )
        if isinstance(method, QuasiNewton):
            result = method.result
            self.n_iter_, self.loss_, settled = result.nit, result.fun, settled or result.success
            cause = "it reached max_iter" if result.nit >= self.max_iter else result.message
            message = (
                f"lbfgs failed to converge after {result.nit} iteration(s): {cause}. "
                "Raise max_iter or max_fun, or scale the data."
            )
        if not settled:
            warnings.warn(message, ConvergenceWarning, stacklevel=5)


def _weighted(examples: Dataset, factors: Array) -> Dataset:
    given = 1.0 if examples.weights is None else examples.weights
    return replace(examples, weights=factors[examples.y[:, 0]] * given)
