"""What a network is asked to predict: how targets become numbers, and outputs become answers."""

from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from fleetnet.engine import Array, Values, row_max, row_sum
from fleetnet.errors import InputError
from fleetnet.training.inputs import Scaling, as_numbers, require_finite
from fleetnet.training.recipe import TaskName


@dataclass(frozen=True, eq=False)
class Task:
    name: ClassVar[TaskName]
    outputs: int

    def encode(self, y: Any, name: str = "y") -> Array:
        """A matrix with a row for each target: the outputs wanted, or one class number."""
        raise NotImplementedError

    def decode(self, outputs: Array) -> Array:
        raise NotImplementedError

    def row_error(self, o: Values, t: Values, per_output: Values) -> Values:
        """A formula for each row's error. `per_output` holds the values of `self.per_output()`."""
        raise NotImplementedError

    def per_output(self) -> Array:
        return np.arange(self.outputs)

    def error(self, mean_row_error: float) -> float:
        return mean_row_error

    def _matrix(self, y: Any, name: str) -> Array:
        y = as_targets(y, name)
        matrix: Array = as_numbers(y[:, None] if y.ndim == 1 else y, name)
        if matrix.shape[1:] != (self.outputs,):
            raise InputError(
                f"The last layer has {self.outputs} units, but {name} has the shape {y.shape}. "
                "Give it one unit for each column of targets."
            )
        require_finite(matrix, name)  # text and None have only now become numbers
        return matrix


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """One class out of several. Two classes may share a single output."""

    name: ClassVar = "classification"
    classes: Array
    normalizes: bool = False
    """Whether the outputs are mere scores, such as linear ones, to be made into probabilities."""

    def encode(self, y: Any, name: str = "y") -> Array:
        y = as_labels(y, name)
        if y.ndim == 2:
            shares = self._matrix(y, name)
            totals = shares.sum(axis=1, keepdims=True, dtype=np.float64)
            if shares.min() < 0 or np.abs(totals - 1).max() > 1e-3:
                raise InputError(
                    f"The rows of {name} must be probabilities that sum to 1. "
                    "For several labels in a row, use a sigmoid output."
                )
            return shares / totals
        present, numbers = distinct(y, name)
        places = {label: place for place, label in enumerate(self.classes.tolist())}
        if unknown := [label for label in present.tolist() if label not in places]:
            raise InputError(
                f"{name} has the label {unknown[0]!r}, which is not among the model's classes: "
                f"{', '.join(map(repr, list(places)[:20]))}."
            )
        return np.array([places[label] for label in present.tolist()], np.int32)[numbers, None]

    def probabilities(self, outputs: Array) -> Array:
        scores = self._scores(outputs)
        if not self.normalizes:
            return scores
        positive = np.maximum(scores, np.finfo(np.float32).tiny)
        return positive / positive.sum(axis=1, keepdims=True)

    def decode(self, outputs: Array) -> Array:
        return self.classes[self._scores(outputs).argmax(axis=1)]

    def _scores(self, outputs: Array) -> Array:
        return np.concatenate((1 - outputs, outputs), 1) if self.outputs == 1 else outputs

    def row_error(self, o: Values, t: Values, per_output: Values) -> Values:
        if self.outputs == 1:
            return _any_wrong(o, t)

        def first_largest(x: Values) -> Values:
            return row_max(np.where(x == row_max(x), -per_output, -np.inf))

        return first_largest(o) != first_largest(t)


@dataclass(frozen=True, eq=False)
class MultiLabel(Task):
    """A yes or no for each output. A row is in error if any of them is wrong."""

    name: ClassVar = "multilabel"
    flat: bool = False

    def encode(self, y: Any, name: str = "y") -> Array:
        matrix = self._matrix(y, name)
        if matrix.min() < 0 or matrix.max() > 1:
            raise InputError(f"For several labels in a row, {name} must lie between 0 and 1.")
        return matrix

    def probabilities(self, outputs: Array) -> Array:
        return outputs

    def decode(self, outputs: Array) -> Array:
        return ((outputs[:, 0] if self.flat else outputs) > 0.5).astype(np.int64)

    def row_error(self, o: Values, t: Values, per_output: Values) -> Values:
        return _any_wrong(o, t)


def _any_wrong(o: Values, t: Values) -> Values:
    return row_max((o > 0.5) != (t > 0.5))


@dataclass(frozen=True, eq=False)
class Regression(Task):
    """Real numbers. The error is the root mean square, in the targets' own units."""

    name: ClassVar = "regression"
    flat: bool = True
    """Whether the targets came as a vector, and so go back as one."""
    scaling: Scaling | None = None

    def encode(self, y: Any, name: str = "y") -> Array:
        matrix = self._matrix(y, name)
        if self.scaling is None:
            return matrix
        return (matrix - self.scaling.centre) / self.scaling.spread

    def decode(self, outputs: Array) -> Array:
        if self.scaling is not None:
            outputs = outputs * self.scaling.spread + self.scaling.centre
        return outputs[:, 0] if self.flat else outputs

    def per_output(self) -> Array:
        # Relative to the largest spread, whose square might not fit in float32.
        spread = np.ones(self.outputs) if self.scaling is None else self.scaling.spread
        return (spread / spread.max()) ** 2 / self.outputs

    def row_error(self, o: Values, t: Values, per_output: Values) -> Values:
        return row_sum(per_output * (o - t) ** 2)

    def error(self, mean_row_error: float) -> float:
        unit = 1 if self.scaling is None else self.scaling.spread.max()
        return float(unit * mean_row_error**0.5)


def as_array(values: Any, name: str) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} must all have the same length.") from None
    if isinstance(values, list | tuple) and array.dtype.kind in "SU":
        # Beside text, NumPy writes numbers as text too, and so would make a label of a NaN.
        cells = np.asarray(values, object)
        return array if all(isinstance(cell, str | bytes) for cell in cells.flat) else cells
    return array


def as_targets(y: Any, name: str = "y") -> Array:
    array = as_array(y.toarray() if hasattr(y, "toarray") else y, name)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InputError(
            f"{name} must hold a target for each row, but has the shape {array.shape}."
        )
    # Data frames hand over numbers as objects, such as the decimals of a database.
    if array.dtype == object and all(isinstance(x, Real | Decimal) for x in array.flat):
        typed = np.array(array.tolist())
        array = typed.astype(np.float64) if typed.dtype == object else typed
    require_finite(array, name)
    return array


def as_labels(y: Any, name: str = "y") -> Array:
    """Targets as a vector or, if they have several columns, a matrix."""
    array = as_targets(y, name)
    return array[:, 0] if array.shape[1:] == (1,) else array


def distinct(labels: Array, name: str = "y") -> tuple[Array, Array]:
    """The labels that occur, in order, and the position of each row's label among them."""
    try:
        present, numbers = np.unique(labels, return_inverse=True)
        complete = all(label is not None and label == label for label in present)
    except TypeError:
        complete = False
    if not complete:
        raise InputError(f"{name} has missing labels, or labels of mixed types: drop or mend them.")
    return present, numbers
