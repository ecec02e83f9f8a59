"""scikit-learn estimators that take a table as it is: gaps, categories, dates and all."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fleetnet.data.arrays import as_array
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.files import PathLike
from fleetnet.model.recipe import Encoding, Recipe, as_recipe
from fleetnet.threads import available_cores
from fleetnet.training.train import train
from fleetnet.workflow.presets import TABLE

_PARAMETERS = """
    Parameters
    ----------
    recipe : Recipe, default=None
        The network and its training; by default `fleetnet.presets.TABLE`.
    epochs, bags : int, default=None
        The length of training and the number of networks, if not the recipe's.
    categorical, ignore : list of column names or positions, default=None
        Columns to read as categories although they look like numbers, and columns to leave out.
    n_jobs : int, default=None
        The most threads to use; by default, one for each core. It does not change the result.
    random_state : int or RandomState, default=None
"""


class _Tabular(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        recipe: Recipe | None = None,
        epochs: int | None = None,
        bags: int | None = None,
        categorical: Sequence[str | int] | None = None,
        ignore: Sequence[str | int] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.recipe = recipe
        self.epochs = epochs
        self.bags = bags
        self.categorical = categorical
        self.ignore = ignore
        self.n_jobs = n_jobs
        self.random_state = random_state

    def save(self, path: PathLike) -> None:
        """Writes the file that `fleetnet.load` and the `fleetnet predict` command read."""
        check_is_fitted(self)
        self.model_.save(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(self, X: Any, y: Array, settings: dict[str, Any], **splitting: Any) -> Self:
        recipe = TABLE if self.recipe is None else as_recipe(self.recipe, Dataset.of(X, y))
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        settings |= {
            "encoding": recipe.encoding or Encoding(),
            "encoding.categorical": self.categorical,
            "encoding.ignore": self.ignore,
            "epochs": self.epochs,
            "bags": self.bags,
            "seed": int(seed),
        }
        recipe = recipe.with_settings({key: x for key, x in settings.items() if x is not None})
        self.model_ = train(recipe, X, y, threads=self._threads(), **splitting)
        return self

    def _training_data(self, X: Any, y: Any) -> tuple[Any, Array]:
        X, y = validate_data(self, _as_rows(X, least=2), y, skip_check_array=True)
        y = as_array(y, "y") if isinstance(y, list) else y
        return X, check_array(y, ensure_2d=False, dtype=None, input_name="y")

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self, "model_")
        return validate_data(self, _as_rows(X, least=1), reset=False, skip_check_array=True)

    def _threads(self) -> int | None:
        if not isinstance(self.n_jobs, Integral) or self.n_jobs >= 0:
            return self.n_jobs
        return max(1, available_cores() + 1 + self.n_jobs)


def _as_rows(X: Any, least: int) -> Any:
    """A frame keeps the types of its columns. Anything else must pass scikit-learn's checks."""
    if hasattr(X, "columns"):
        return X
    return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=least)


class TabularClassifier(ClassifierMixin, _Tabular):  # type: ignore[misc]
    __doc__ = f"""Averages several networks, with defaults that need no preparation and no tuning.
    {_PARAMETERS}"""

    def fit(self, X: Any, y: Any, *, groups: Any = None, time: Any = None) -> Self:
        """`groups` and `time` decide which rows each network validates on, as in `train`."""
        X, y = self._training_data(X, y)
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self._fit(X, y, {"task": "classification"}, groups=groups, time=time)
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X: Any) -> Array:
        rows = self._rows(X)
        shares = self.model_.predict_proba(rows, threads=self._threads()).astype(np.float64)
        # A recipe's last layer may have units for labels that y lacked.
        known: Any = self.model_.classes
        if len(known) > len(self.classes_):
            shares = np.maximum(shares[:, self.classes_], np.finfo(np.float32).tiny)
        return shares / shares.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class TabularRegressor(RegressorMixin, _Tabular):  # type: ignore[misc]
    __doc__ = TabularClassifier.__doc__

    def fit(self, X: Any, y: Any, *, groups: Any = None, time: Any = None) -> Self:
        """`groups` and `time` decide which rows each network validates on, as in `train`."""
        X, y = self._training_data(X, y)
        return self._fit(X, y, {"task": "regression"}, groups=groups, time=time)

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.predict(rows, threads=self._threads())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
