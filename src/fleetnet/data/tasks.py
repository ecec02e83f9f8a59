"""What a network is asked to predict: how targets become numbers, and outputs become answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from fleetnet.data.arrays import (
    as_labels,
    as_numbers,
    as_targets,
    by_columns,
    distinct,
    require_finite,
    require_targets,
)
from fleetnet.data.gaps import gap_factors, has_gaps
from fleetnet.data.scaling import Scaling
from fleetnet.engine import Array, Values, row_max, row_sum
from fleetnet.errors import InputError

TaskName: TypeAlias = Literal["classification", "multilabel", "regression"]


@dataclass(frozen=True, eq=False)
class Task:
    name: ClassVar[TaskName]
    outputs: int
    threshold: float | None = field(default=None, kw_only=True)
    """The probability from which the second of two classes, or a label, is predicted."""
    names: tuple[str, ...] | None = field(default=None, kw_only=True)
    """Those of several targets, if they came from a table or a frame."""

    def encode(self, y: Any, name: str = "y") -> Array:
        """A matrix with a row for each target: the outputs wanted, or one class number."""
        raise NotImplementedError

    def decode(self, outputs: Array) -> Array:
        raise NotImplementedError

    def row_error(self, o: Values, t: Values, per_output: Values) -> Values:
        """A formula for each row's error. `per_output` holds the values of `self.per_output()`."""
        raise NotImplementedError

    def as_predicted(self, outputs: Array) -> Array:
        """Outputs with the corrections that `decode` makes, but still on their own scale."""
        return outputs

    def per_output(self) -> Array:
        return np.arange(self.outputs)

    @property
    def is_exclusive(self) -> bool:
        """Whether each output stands for one class, of which a row has one."""
        return self.name == "classification" and self.outputs > 1

    def error_terms(self, targets: Array, weights: Array | None) -> Array:
        """`per_output` for the errors of rows with these targets, which may have gaps."""
        is_gappy = self.name == "regression" and has_gaps(targets)
        return self.per_output() * gap_factors(targets, weights) if is_gappy else self.per_output()

    def wanted_outputs(self, targets: Array) -> Array:
        """Encoded targets with a column for each output: class numbers become one-hot."""
        is_numbered = targets.shape[1] != self.outputs
        return by_columns(targets == self.per_output() if is_numbered else targets)

    def error(self, mean_row_error: float) -> float:
        return mean_row_error

    @property
    def output_names(self) -> list[str]:
        """Those of the targets or the quantiles, or else numbers."""
        return list(self.names or map(str, range(self.outputs)))

    def require_order(self, names: Sequence[str] | None) -> None:
        """Targets are read by position, so a frame in another order would be scored wrongly."""
        if names and self.names and set(names) == set(self.names) and names != self.names:
            raise InputError(f"Give the targets in training's order: {', '.join(self.names)}.")

    def _matrix(self, y: Any, name: str) -> Array:
        y = as_targets(y, name)
        matrix: Array = as_numbers(y[:, None] if y.ndim == 1 else y, name)
        if matrix.shape[1:] != (self.outputs,):
            raise InputError(
                f"The last layer has {self.outputs} units, but {name} has the shape {y.shape}. "
                "Give it one unit for each column of targets."
            )
        require_targets(matrix, name)  # text and None have only now become numbers
        return matrix


@dataclass(frozen=True, eq=False)
class Classification(Task):
    """One class out of several. Two classes may share a single output."""

    name: ClassVar = "classification"
    classes: Array
    normalizes: bool = False
    """Whether the outputs are mere scores, such as linear ones, to be made into probabilities."""
    class_weights: Array | None = None
    """Those of training. They raise a class's outputs, and so the decisions for it, but they are
    divided out of its probabilities."""

    def encode(self, y: Any, name: str = "y") -> Array:
        y = as_labels(y, name)
        if y.ndim == 2:
            require_finite(shares := self._matrix(y, name), name)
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
        if not self.normalizes and self.class_weights is None:
            return scores
        positive = np.maximum(scores, np.finfo(np.float32).tiny)
        if self.class_weights is not None:
            positive *= self.unweighting
        return positive / positive.sum(axis=1, keepdims=True)

    @property
    def unweighting(self) -> Array:
        """Factors that undo the class weights. A class of weight zero was never learnt."""
        weights = np.ones(len(self.classes)) if self.class_weights is None else self.class_weights
        return np.divide(weights.max(), weights, np.zeros(len(weights)), where=weights > 0)

    def weighted(self, probabilities: Array) -> Array:
        """The scores that decide: the inverse of `probabilities`."""
        if self.class_weights is None:
            return probabilities
        scores = probabilities * self.class_weights
        return scores / scores.sum(axis=1, keepdims=True)

    def decisions(self, probabilities: Array) -> Array:
        """By the threshold: 1 in the column of each row's class, and 0 in the other."""
        is_second = probabilities[:, 1] >= self.threshold
        return np.stack([~is_second, is_second], axis=1).astype(np.float32)

    def decode(self, outputs: Array) -> Array:
        if self.threshold is not None:
            outputs = self.decisions(self.probabilities(outputs))[:, -self.outputs :]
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
        if ((matrix < 0) | (matrix > 1)).any():
            raise InputError(f"For several labels in a row, {name} must lie between 0 and 1.")
        return matrix

    def probabilities(self, outputs: Array) -> Array:
        return outputs

    def decisions(self, probabilities: Array) -> Array:
        """By the threshold: 1 for each label that a row has, and 0 for the others."""
        return (probabilities >= self.threshold).astype(np.float32)

    def decode(self, outputs: Array) -> Array:
        outputs = outputs if self.threshold is None else self.decisions(outputs)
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
    floor: Array | None = None
    """The least prediction for each output, in the targets' units: zero, or minus infinity."""
    levels: tuple[float, ...] = ()
    """If the outputs are several quantiles of one target, their levels, in rising order."""

    def encode(self, y: Any, name: str = "y") -> Array:
        if self.levels:  # each output is compared with the one target
            return self.scaled(Regression(1).encode(y, name).repeat(self.outputs, axis=1))
        return self.scaled(self._matrix(y, name))

    @property
    def output_names(self) -> list[str]:
        return [f"q{level}" for level in self.levels] or super().output_names

    @property
    def middle(self) -> int:
        """Of several quantiles, the one nearest the median. Errors such as the RMSE are its."""
        return int(np.abs(np.subtract(self.levels, 0.5)).argmin())

    def scaled(self, values: Array) -> Array:
        """From the targets' own units to those of the outputs."""
        if self.scaling is None:
            return values
        return (values - self.scaling.centre) / self.scaling.spread

    def decode(self, outputs: Array) -> Array:
        if self.scaling is not None:
            outputs = outputs * self.scaling.spread + self.scaling.centre
        outputs = np.sort(outputs) if self.levels else outputs  # so that quantiles never cross
        if self.floor is not None:
            outputs = np.maximum(outputs, self.floor, dtype=outputs.dtype)
        return outputs[:, 0] if self.flat else outputs

    def as_predicted(self, outputs: Array) -> Array:
        outputs = np.sort(outputs) if self.levels else outputs
        return outputs if self.floor is None else np.maximum(outputs, self.scaled(self.floor))

    def per_output(self) -> Array:
        if self.levels:
            return np.eye(self.outputs)[self.middle]
        # Relative to the largest spread, whose square might not fit in float32.
        spread = np.ones(self.outputs) if self.scaling is None else self.scaling.spread
        return (spread / spread.max()) ** 2 / self.outputs

    def row_error(self, o: Values, t: Values, per_output: Values) -> Values:
        return row_sum(per_output * (o - t) ** 2)

    def error(self, mean_row_error: float) -> float:
        unit = 1 if self.scaling is None else self.scaling.spread.max()
        return float(unit * mean_row_error**0.5)


def class_numbers(targets: Array) -> Array:
    """Each row's class, from encoded targets: the likeliest one, if they are soft."""
    return targets[:, 0] if targets.shape[1] == 1 else targets.argmax(axis=1)
