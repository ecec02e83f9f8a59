"""The parameters that both estimators share, and what they mean in fleetnet's terms."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, Options, StrOptions

from fleetnet.engine.batches import Backend
from fleetnet.errors import InputError
from fleetnet.methods.activations import Activation
from fleetnet.methods.layers import Dense, Dropout, Layer
from fleetnet.methods.optimizers import LBFGS, SGD, Adam
from fleetnet.methods.penalties import Penalties
from fleetnet.threads import available_cores

_ACTIVATION_NAMES = {"identity": "linear", "logistic": "sigmoid"}
_AUTO_BATCH_SIZE = 200

_COUNT = Interval(Integral, 1, None, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")
_NON_NEGATIVE = Interval(Real, 0, None, closed="left")
_FRACTION = Interval(Real, 0, 1, closed="left")


@dataclass(eq=False, repr=False, kw_only=True)
class Parameters(BaseEstimator):  # type: ignore[misc]
    if TYPE_CHECKING:  # each estimator takes these by position, in an order of its own
        hidden_layer_sizes: Any = ()
        activation: Any = ""
        loss: Any = ""

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000

    dropout: Any = 0.0
    l1: float = 0.0
    scoring: str | None = None
    dtype: Any = None
    n_jobs: int | None = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **{name: [_COUNT] for name in ("max_iter", "max_fun")},
        **{name: [_POSITIVE] for name in ("learning_rate_init", "epsilon")},
        **{name: [_NON_NEGATIVE] for name in ("alpha", "l1", "power_t", "tol")},
        **{name: [_FRACTION] for name in ("validation_fraction", "beta_1", "beta_2")},
        **{
            name: ["boolean"]
            for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping")
        },
        "hidden_layer_sizes": [_COUNT, "array-like"],
        "activation": [str, Activation, list, tuple],
        "dropout": [_FRACTION, "array-like"],
        "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
        "batch_size": [_COUNT, StrOptions({"auto"})],
        "learning_rate": [StrOptions({"constant", "invscaling", "adaptive"})],
        "momentum": [Interval(Real, 0, 1, closed="both")],
        "n_iter_no_change": [_COUNT, Options(Real, {math.inf})],
        "scoring": [None, StrOptions({"loss"})],
        "dtype": [None, StrOptions({"float32", "float64"}), type, np.dtype],
        "n_jobs": [None, _COUNT, Interval(Integral, None, -1, closed="right")],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _hidden_sizes(self) -> list[int]:
        sizes = np.atleast_1d(self.hidden_layer_sizes).tolist()
        if not all(isinstance(size, int) and size > 0 for size in sizes):
            raise InputError(f"hidden_layer_sizes must be > 0 and whole numbers, got {sizes}.")
        return sizes

    def _per_layer(self, name: str, count: int) -> list[Any]:
        given = getattr(self, name)
        if isinstance(given, str | Activation | Real):
            return [given] * count
        if len(given) != count:
            raise InputError(f"{name} has {len(given)} values: give one, or {count} (one a layer).")
        return list(given)

    def _layers(self, units: list[int], output: str) -> list[Layer]:
        """`units` holds the size of each layer after the input."""
        *hidden, outputs = units
        activations, rates = (self._per_layer(x, len(hidden)) for x in ("activation", "dropout"))
        layers: list[Layer] = []
        for size, activation, rate in zip(hidden, activations, rates, strict=True):
            layers.append(Dense(size, _ACTIVATION_NAMES.get(activation, activation)))
            if rate:
                layers.append(Dropout(rate))
        return [*layers, Dense(outputs, _ACTIVATION_NAMES.get(output, output))]

    def _precision(self, otherwise: Any) -> np.dtype[Any]:
        if self.dtype is None:
            return np.dtype(np.float32 if otherwise == np.float32 else np.float64)
        if np.dtype(self.dtype) not in (np.float32, np.float64):
            raise InputError(f"dtype must be float32, float64 or None, not {self.dtype}.")
        return np.dtype(self.dtype)

    def _rows_per_step(self, rows: int) -> int:
        if self.solver == "lbfgs":
            return rows
        return min(rows, _AUTO_BATCH_SIZE if self.batch_size == "auto" else int(self.batch_size))

    def _penalties(self, weight: float = 1.0) -> Penalties:
        """The penalties beside the mean loss of rows whose weights sum to `weight`."""
        return Penalties(self.l1 / weight, self.alpha / weight)

    def _nearest_optimizer(self) -> SGD | Adam | LBFGS:
        if self.solver == "lbfgs":
            return LBFGS(tolerance=self.tol, max_evaluations=self.max_fun)
        if self.solver == "adam":
            return Adam(self.learning_rate_init, self.beta_1, self.beta_2, self.epsilon)
        momentum = min(self.momentum, math.nextafter(1, 0))
        return SGD(self.learning_rate_init, momentum, bool(self.nesterovs_momentum))

    def _backend(self) -> Backend:
        cores, jobs = available_cores(), self.n_jobs or -1
        return Backend(threads=min(jobs, cores) if jobs > 0 else max(1, cores + 1 + jobs))
