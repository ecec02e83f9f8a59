"""The parameters that both estimators share, and what they mean in fleetnet's terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from numbers import Real
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, InstanceOf, ValidationError, create_model

from fleetnet.engine.batches import Backend
from fleetnet.errors import InputError
from fleetnet.estimators.base import threads_for
from fleetnet.methods.activations import Activation
from fleetnet.methods.layers import Dense, Dropout, Layer
from fleetnet.methods.optimizers import LBFGS, SGD, Adam
from fleetnet.methods.penalties import Penalties
from fleetnet.methods.settings import Count, Fraction, NonNegative, Positive
from fleetnet.threads import checked_threads

_ACTIVATION_NAMES = {"identity": "linear", "logistic": "sigmoid"}
_AUTO_BATCH_SIZE = 200
_STRICT = ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)

Activations: TypeAlias = str | InstanceOf[Activation] | Sequence[str | InstanceOf[Activation]]


@dataclass(eq=False, repr=False, kw_only=True)
class Parameters:
    """scikit-learn stores them as they are given, so `check` holds them to these types later."""

    if TYPE_CHECKING:  # each estimator takes these by position, in an order of its own
        hidden_layer_sizes: Any = ()
        activation: Any = ""
        loss: Any = ""

    solver: Literal["adam", "sgd", "lbfgs"] = "adam"
    alpha: NonNegative = 0.0001
    batch_size: Count | Literal["auto"] = "auto"
    learning_rate: Literal["constant", "invscaling", "adaptive"] = "constant"
    learning_rate_init: Positive = 0.001
    power_t: NonNegative = 0.5
    max_iter: Count = 200
    shuffle: bool = True
    random_state: Any = None
    tol: NonNegative = 1e-4
    verbose: bool | Annotated[int, Field(ge=0)] = False
    warm_start: bool = False
    momentum: Annotated[float, Field(ge=0, le=1)] = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: Fraction = 0.1
    beta_1: Fraction = 0.9
    beta_2: Fraction = 0.999
    epsilon: Positive = 1e-8
    n_iter_no_change: Count | Annotated[float, Field(ge=math.inf, allow_inf_nan=True)] = 10
    max_fun: Count = 15000

    dropout: Fraction | Sequence[Fraction] = 0.0
    l1: NonNegative = 0.0
    scoring: Literal["loss"] | None = None
    dtype: Literal["float32", "float64"] | type | np.dtype | None = None
    n_jobs: Count | Annotated[int, Field(lt=0)] | None = None


def check(mlp: Any) -> None:
    names, schema = _schema(mlp.__class__)
    given = {name: getattr(mlp, name) for name in names}
    plain = {k: x.tolist() for k, x in given.items() if isinstance(x, np.generic | np.ndarray)}
    try:
        schema.model_validate(given | plain)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        wanted = " or ".join(x["msg"] for x in error.errors() if x["loc"][0] == name)
        raise InputError(
            f"The {name!r} parameter of {type(mlp).__name__} cannot be {given[name]!r}: "
            f"it should {wanted.replace('Input should ', '')}."
        ) from None
    if mlp.solver == "lbfgs" and np.any(mlp.dropout):
        raise InputError("lbfgs needs a fixed loss: remove dropout, or use 'adam' or 'sgd'.")


@cache
def _schema(kind: Any) -> tuple[list[str], type[BaseModel]]:
    """A user's subclass may add parameters, which are its own to check."""
    ours = next(base for base in kind.__mro__ if base.__module__.startswith("fleetnet."))
    types: dict[str, Any] = {field.name: (field.type, ...) for field in fields(ours)}
    return list(types), create_model(ours.__name__, __config__=_STRICT, **types)


def hidden_sizes(mlp: Parameters) -> list[int]:
    sizes = np.atleast_1d(mlp.hidden_layer_sizes).tolist()
    if not all(isinstance(size, int) and size > 0 for size in sizes):
        raise InputError(f"hidden_layer_sizes must be > 0 and whole numbers, got {sizes}.")
    return sizes


def per_layer(mlp: Parameters, name: str, count: int) -> list[Any]:
    given = getattr(mlp, name)
    if isinstance(given, str | Activation | Real):
        return [given] * count
    if len(given) != count:
        raise InputError(f"{name} has {len(given)} values: give one, or {count} (one a layer).")
    return list(given)


def layers(mlp: Parameters, units: list[int], output: str) -> tuple[Layer, ...]:
    """`units` holds the size of each layer after the input."""
    *hidden, outputs = units
    activations, rates = (per_layer(mlp, x, len(hidden)) for x in ("activation", "dropout"))
    body: list[Layer] = []
    for size, activation, rate in zip(hidden, activations, rates, strict=True):
        body.append(Dense(size, _ACTIVATION_NAMES.get(activation, activation)))
        if rate:
            body.append(Dropout(rate))
    return *body, Dense(outputs, _ACTIVATION_NAMES.get(output, output))


def precision(mlp: Parameters, otherwise: Any) -> np.dtype[Any]:
    if mlp.dtype is None:
        return np.dtype(np.float32 if otherwise == np.float32 else np.float64)
    if np.dtype(mlp.dtype) not in (np.float32, np.float64):
        raise InputError(f"dtype must be float32, float64 or None, not {mlp.dtype}.")
    return np.dtype(mlp.dtype)


def rows_per_step(mlp: Parameters, rows: int) -> int:
    wanted = _AUTO_BATCH_SIZE if mlp.batch_size == "auto" else int(mlp.batch_size)
    return rows if mlp.solver == "lbfgs" else min(rows, wanted)


def penalties(mlp: Parameters, weight: float = 1.0) -> Penalties:
    """The penalties beside the mean loss of rows whose weights sum to `weight`."""
    return Penalties(mlp.l1 / weight, mlp.alpha / weight)


def optimizer(mlp: Parameters, rate: float, adam: type[Adam] = Adam) -> Any:
    if mlp.solver == "lbfgs":
        return LBFGS(tolerance=mlp.tol, max_evaluations=mlp.max_fun)
    if mlp.solver == "adam":
        return adam(rate, mlp.beta_1, mlp.beta_2, mlp.epsilon)
    return SGD(rate, min(mlp.momentum, math.nextafter(1, 0)), bool(mlp.nesterovs_momentum))


def backend(mlp: Parameters) -> Backend:
    return Backend(threads=checked_threads(threads_for(mlp.n_jobs)))
