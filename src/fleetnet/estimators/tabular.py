"""scikit-learn estimators that take a table as it is: gaps, categories, dates and all."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from inspect import Parameter, Signature, signature
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fleetnet.data.arrays import as_array
from fleetnet.data.dataset import Dataset, Parts
from fleetnet.data.gaps import has_gaps
from fleetnet.data.tasks import TaskName
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.estimators.base import Estimator, threads_for
from fleetnet.evaluation.assessment import assess
from fleetnet.evaluation.estimates import Estimate
from fleetnet.files import PathLike
from fleetnet.model.encoding import Encoding
from fleetnet.model.explanations import Explanation
from fleetnet.model.recipe import Recipe, as_recipe
from fleetnet.model.shorthands import SHORTHANDS
from fleetnet.threads import checked_threads, deadline_after
from fleetnet.training.train import train
from fleetnet.workflow import presets
from fleetnet.workflow.time_limit import fitted_to_time

F = TypeVar("F", bound=Callable[..., None])

# The task is the estimator's own.
_SETTINGS = (*(field.name for field in fields(Recipe) if field.name != "task"), *SHORTHANDS)

_DOCSTRING = """Combines unlike networks, with defaults that need no preparation and no tuning.

    Args:
        recipe: The network and its training, or a preset. By default, `fleetnet.presets.TABLE`.
        time_limit: Seconds for `fit`, which then finds the best model that they allow.
        categorical: Columns to read as categories although they look like numbers.
        ignore: Columns to leave out. Both take names or positions.
        n_jobs: The most threads to use; by default, one for each core. It changes no result.
        random_state: An integer or a `RandomState`, which decides the `seed` unless that is given.
        set: Changes to the recipe by path, such as `{"optimizer.weight_decay": 0.3}`.
        settings: Any field of `Recipe`, or a shorthand of `Recipe.with_settings`, such as
            `epochs=50`, `hidden=[64, 64]` or `dropout=0.2`. None leaves the recipe's own value.
    """


def _naming_the_settings(init: F) -> F:
    """scikit-learn finds an estimator's parameters in this signature, as `help()` does."""
    *own, _ = signature(init).parameters.values()
    settings = (Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in _SETTINGS)
    init.__signature__ = Signature([*own, *settings])  # type: ignore[attr-defined]
    return init


class _Tabular(Estimator):
    @_naming_the_settings
    def __init__(
        self,
        *,
        recipe: Recipe | Callable[..., Recipe] | None = None,
        time_limit: float | None = None,
        categorical: Sequence[str | int] | None = None,
        ignore: Sequence[str | int] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        set: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        signature(_Tabular).bind(**settings)  # a TypeError for an unknown name
        self.recipe, self.categorical, self.ignore = recipe, categorical, ignore
        self.n_jobs, self.random_state, self.set = n_jobs, random_state, set
        self.time_limit = time_limit
        self.__dict__.update(dict.fromkeys(_SETTINGS), **settings)

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.predict(rows, threads=threads_for(self.n_jobs))

    def explain(self, X: Any, *, label: Any = None) -> Explanation:
        """Each column's share of each row's prediction, as in `Model.explain`."""
        rows = self._rows(X)
        return self.model_.explain(rows, label=label, threads=threads_for(self.n_jobs))

    def save(self, path: PathLike) -> None:
        """Writes the file that `fleetnet.load` and the `fleetnet predict` command read."""
        check_is_fitted(self)
        self.model_.save(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A preset goes by its name, since a function is pickled with the name of its module."""
        names = [name for name, preset in presets.BY_NAME.items() if preset is self.recipe]
        return super().__getstate__() | ({"recipe": None, "_preset": names[0]} if names else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_preset" in state:
            self.recipe = presets.BY_NAME[self.__dict__.pop("_preset")]

    def _fit(self, X: Any, y: Any, task: TaskName, *per_row: Any) -> Self:
        deadline, threads = deadline_after(self.time_limit), threads_for(self.n_jobs)
        if self.time_limit and self.epochs is not None:
            raise InputError("Give `epochs=` or `time_limit=`, not both.")
        data = Dataset.of(X, y, *per_row)
        recipe = presets.TABLE if self.recipe is None else as_recipe(self.recipe, data)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        given = {name: getattr(self, name) for name in _SETTINGS}
        given |= {"encoding.categorical": self.categorical, "encoding.ignore": self.ignore}
        settings = {"task": task, "encoding": recipe.encoding or Encoding(), "seed": int(seed)}
        settings |= {name: x for name, x in given.items() if x is not None}
        recipe = recipe.with_settings(settings | dict(self.set or {}))
        if self.time_limit:
            cores = checked_threads(threads)
            recipe = fitted_to_time(recipe, Parts(data), deadline, cores, may_resize=False)
        self.model_ = train(recipe, data, threads=threads)
        return self

    def _training_data(self, X: Any, y: Any) -> tuple[Any, Any]:
        X, y = validate_data(self, _as_rows(X, least=2), y, skip_check_array=True)
        if _are_several(y):  # they keep their names, and may have gaps
            return X, y
        # scikit-learn would make text of a list's NaN, and floats of nullable integers.
        y = as_array(y, "y") if isinstance(y, list) or hasattr(y, "to_numpy") else y
        return X, check_array(y, ensure_2d=False, dtype=None, input_name="y")

    def _assessed(self, X: Any, y: Any, weights: Any, metric: Any = None) -> dict[str, Estimate]:
        rows, threads = self._rows(X), threads_for(self.n_jobs)
        return assess(
            self, rows, y, metric=metric, sample_weight=weights, threads=threads
        ).estimates

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self, "model_")
        return validate_data(self, _as_rows(X, least=1), reset=False, skip_check_array=True)


def _are_several(y: Any) -> bool:
    shape = y.shape if hasattr(y, "shape") else as_array(y, "y").shape
    return len(shape) == 2 and shape[1] > 1


def _as_rows(X: Any, least: int) -> Any:
    """A frame keeps the types of its columns. Anything else must pass scikit-learn's checks."""
    if hasattr(X, "columns"):
        return X
    return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=least)


class TabularClassifier(ClassifierMixin, _Tabular):  # type: ignore[misc]
    __doc__ = _DOCSTRING

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """`groups` and `time` decide which rows each network validates on, as in `train`."""
        X, y = self._training_data(X, y)
        per_row = sample_weight, groups, time
        if _are_several(y):
            self.classes_ = np.arange(self._fit(X, y, "multilabel", *per_row).model_.task.outputs)
            return self
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self._fit(X, y, "classification", *per_row)
        self.classes_ = np.unique(y)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. With several labels, a row is right if all that it has are."""
        if not _are_several(y):
            return float(super().score(X, y, sample_weight))
        return self._assessed(X, y, sample_weight)["accuracy"].value

    def predict(self, X: Any, *, threshold: float | None = None) -> Array:
        """A `threshold` overrules the fitted one, which is `model_.threshold`."""
        rows = self._rows(X)
        return self.model_.predict(rows, threshold=threshold, threads=threads_for(self.n_jobs))

    def predict_proba(self, X: Any) -> Array:
        rows = self._rows(X)
        shares = self.model_.predict_proba(rows, threads=threads_for(self.n_jobs)).astype(
            np.float64
        )
        if self.model_.classes is None:  # a probability for each of several labels
            return shares
        # A recipe's last layer may have units for labels that y lacked.
        known: Any = self.model_.classes
        if len(known) > len(self.classes_):
            shares = np.maximum(shares[:, self.classes_], np.finfo(np.float32).tiny)
        return shares / shares.sum(axis=1, keepdims=True)


class TabularRegressor(RegressorMixin, _Tabular):  # type: ignore[misc]
    __doc__ = _DOCSTRING

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None
    ) -> Self:
        """`groups` and `time` decide which rows each network validates on, as in `train`."""
        X, y = self._training_data(X, y)
        return self._fit(X, y, "regression", sample_weight, groups, time)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², over any gaps. For several quantiles, the same share of the pinball loss."""
        check_is_fitted(self, "model_")
        if getattr(self.model_.task, "levels", ()):
            pinball = self._assessed(X, y, sample_weight)["pinball"]
            return 1 - pinball.value / pinball.baseline
        if _are_several(y) and has_gaps(Dataset.of(X, y).y):
            return self._assessed(X, y, sample_weight, "r2")["r2"].value
        return float(super().score(X, y, sample_weight))

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Array, Array]:
        """`(low, high)`, between which that share of targets lies."""
        rows = self._rows(X)
        return self.model_.predict_interval(rows, level, threads=threads_for(self.n_jobs))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
