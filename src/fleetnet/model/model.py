"""A trained model: a weighted mean of members, which may differ in layers and in encoding."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fleetnet.data.arrays import require_same_length, rows_with_weight
from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import Classification, MultiLabel, Regression, Task
from fleetnet.engine import Array, copy
from fleetnet.errors import InputError, TrainingWarning
from fleetnet.files import PathLike, write_atomically
from fleetnet.methods.residual import without_contents
from fleetnet.methods.settings import own_classes
from fleetnet.methods.thresholds import deciding_at
from fleetnet.model.archive import read_file
from fleetnet.model.ensemble import Ensemble
from fleetnet.model.explanations import Explanation, explain
from fleetnet.model.exposure import Exposure, exposed
from fleetnet.model.file import can_store, read_model, write_model
from fleetnet.model.history import History
from fleetnet.model.input_gradients import input_gradients
from fleetnet.model.inputs import Inputs
from fleetnet.model.intervals import Intervals, predict_interval
from fleetnet.model.member import Member, require_alike, scorer_of_mean
from fleetnet.model.network import Network, Weights
from fleetnet.model.prediction import Predictor
from fleetnet.model.recipe import Recipe
from fleetnet.model.scoring import Score
from fleetnet.notices import muted
from fleetnet.pickling import PublicName
from fleetnet.threads import checked_threads

if TYPE_CHECKING:  # it imports Arrow, which only a table needs
    from fleetnet.data.columns.encoder import Encoder

MODEL_FILE = "model.safetensors"

Matrices: TypeAlias = Mapping[Inputs, Any]
"""Some rows, as a matrix for each way in which a model's members read them."""


@dataclass(frozen=True)
class Evaluation:
    loss: float
    """The mean of the recipe's loss, without penalties, as the history records it."""
    accuracy: float | None = None
    rmse: float | None = None

    @property
    def error(self) -> float:
        """The misclassified share, or the RMSE."""
        return 1 - self.accuracy if self.accuracy is not None else float(self.rmse or 0)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Its `weights`, `history` and `activations` are those of its first network."""

    members: Sequence[Member]
    portfolio_recipe: Recipe | None = None
    """The recipe whose portfolio chose the members, if one did."""
    threshold: float | None = None
    """The probability from which it predicts the second of two classes, or each label."""
    intervals: Intervals | None = None
    """Like the threshold, they hold for these members only."""

    @property
    def recipe(self) -> Recipe:
        """With the task, the last layer and the loss filled in."""
        return self.portfolio_recipe or self.members[0].recipe

    @cached_property
    def task(self) -> Task:
        task = self.members[0].task
        return task if self.threshold is None else replace(task, threshold=self.threshold)

    @property
    def inputs(self) -> Inputs:
        return self.members[0].inputs

    @property
    def encoder(self) -> "Encoder | None":
        return self.inputs.encoder

    @property
    def exposure(self) -> Exposure | None:
        return self.members[0].exposure

    @property
    def networks(self) -> list[Network]:
        return [network for member in self.members for network in member.networks]

    @property
    def histories(self) -> list[History]:
        return [history for member in self.members for history in member.histories]

    @property
    def weights(self) -> Weights:
        return self.networks[0].weights

    @property
    def history(self) -> History:
        return self.histories[0]

    @property
    def classes(self) -> Array | None:
        """The labels, in the order of the columns of `predict_proba`."""
        return self.task.classes if isinstance(self.task, Classification) else None

    @property
    def parameter_count(self) -> int:
        """The trainable parameters of all its networks. Pruned or frozen ones do not count."""
        return sum(tensor.trainable for network in self.networks for tensor in network.tensors)

    def predict(
        self, X: Any, *, threshold: float | None = None, threads: int | None = None
    ) -> Array:
        """A label or a number for each row, or a row of them for several outputs.

        A `threshold` overrules the model's own.
        """
        return self._answers(X, threads, deciding_at(self.task, threshold).decode)

    def predict_interval(
        self, X: Any, level: float = 0.9, *, threads: int | None = None
    ) -> tuple[Array, Array]:
        """`(low, high)`, between which that share of targets lies. Each is shaped as `predict`."""
        matrices = self.matrices(X)
        outputs = self.mean_outputs(matrices, threads)
        return predict_interval(self.intervals, self.task, matrices, outputs, level, threads)

    def explain(self, X: Any, *, label: Any = None, threads: int | None = None) -> Explanation:
        """Each column's share of each row's prediction or, for classes, of its log-odds.

        They are those of `label`: by default the second of two classes, or the predicted one.
        """
        outputs_for = partial(self.mean_outputs, threads=threads)
        return explain(self.task, X, self.matrices(X), outputs_for, label)

    def predict_proba(self, X: Any, *, threads: int | None = None) -> Array:
        """A row of probabilities for each row: one for each class, or for each label."""
        if not isinstance(task := self.task, Classification | MultiLabel):
            raise InputError("A regression model has no probabilities: use predict.")
        return self._answers(X, threads, task.probabilities)

    def outputs(self, X: Any, *, threads: int | None = None) -> Array:
        """The values of the output units."""
        return self._answers(X, threads, copy)

    def activations(self, X: Any, layer: int) -> Array:
        """The outputs of `recipe.layers[layer]`."""
        count = len(self.networks[0].layers)
        if not isinstance(layer, int | np.integer) or not -count <= layer < count:
            raise InputError(f"There is no layer {layer!r}: choose from 0 to {count - 1}.")
        network = self.networks[0].first_layers(layer % count + 1)
        values = Predictor([network], self.inputs)(self.inputs.matrix(X))
        return values.reshape(len(values), *network.shapes[-1])

    def input_gradients(self, X: Any, *, threads: int | None = None) -> Array:
        """The derivative of each output by each input, shaped (rows, outputs, *input shape).

        Both are in your own units: those of X, and those of `predict` in regression and of
        `outputs` otherwise. A table must be all numbers, and its columns go in training's order.
        """
        threads, matrices = checked_threads(threads), self.matrices(X)
        outputs = self.mean_outputs(matrices, threads)
        return input_gradients(self.members, X, matrices, outputs, threads)

    def evaluate(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, threads: int | None = None
    ) -> Evaluation:
        data = Dataset.of(X, y, sample_weight).compact()
        self.task.require_order(data.names.targets)
        matrices, targets = self.matrices(data.X), self.task.encode(data.y)
        require_same_length(matrices[self.inputs], targets)
        weights = data.weights
        if weights is not None and len(rows := rows_with_weight(data.rows, weights)) < len(weights):
            matrices = {inputs: matrix[rows] for inputs, matrix in matrices.items()}
            targets, weights = targets[rows], weights[rows]
        loss, error = self.score(matrices, targets, weights, checked_threads(threads))
        if isinstance(self.task, Regression):
            return Evaluation(loss, rmse=error)
        return Evaluation(loss, accuracy=1 - error)

    def matrices(self, X: Any) -> Matrices:
        """X as the networks take it: a row of numbers for each example, before any scaling."""
        first, *others = self._ensemble.inputs
        matrices = {first: first.matrix(X)}
        if others:
            with muted():  # they would give much the same notices again
                matrices |= {inputs: inputs.matrix(X) for inputs in others}
        if self.exposure is not None:
            matrices[self.exposure] = self.exposure.matrix(X)
        return matrices

    def mean_outputs(self, matrices: Matrices, threads: int | None = None) -> Array:
        """On the scale of the first member's."""
        outputs = self._ensemble(matrices, threads, copy)
        return exposed(self.task, outputs, matrices[self.exposure]) if self.exposure else outputs

    def score(
        self, matrices: Matrices, targets: Array, weights: Array | None, threads: int | None = None
    ) -> Score:
        """`targets` are as `task.encode` gives them."""
        if len(self.members) == 1 and self.exposure is None and self.inputs.trend is None:
            scorer, predictor = self.members[0].scoring
            outputs = predictor(matrices[self.inputs], threads)
        else:
            scorer, outputs = scorer_of_mean(self.members), self.mean_outputs(matrices, threads)
        return replace(scorer, task=self.task)(outputs, targets, weights)

    def summary(self) -> str:
        """A table of the layers, with their output shapes and trainable parameters."""
        rows = [("Layer", "Output", "Parameters")]
        for name, shape, count in self.networks[0].outline(without_contents):
            rows.append((name, " x ".join(map(str, shape)), f"{count:,}"))
        total = "Total" if len(self.networks) == 1 else f"Total of {len(self.networks)} networks"
        rows.append((total, "", f"{self.parameter_count:,}"))
        a, b, c = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(f"{name:<{a}}  {shape:>{b}}  {count:>{c}}" for name, shape, count in rows)

    def save(self, path: PathLike) -> None:
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """The content of the file that `save` writes."""
        return write_model(self.members, self.portfolio_recipe, self.threshold, self.intervals)

    @staticmethod
    def from_bytes(content: bytes, own_classes: Sequence[type] = (), labels: Any = None) -> "Model":
        """Reads the content of a model file.

        The other arguments are for a pickle. It brings the user's `own_classes` along, so that
        their names are known, and any `labels` of a type that a file cannot hold.
        """
        model = Model(**read_model(content, "The model"))
        return model if labels is None else model._relabelled(labels)

    def __reduce__(self) -> tuple[Any, ...]:
        own = tuple(dict.fromkeys(own_classes(tuple(member.recipe for member in self.members))))
        labels = None if self.classes is None or can_store(self.classes) else self.classes
        storable = self if labels is None else self._relabelled(np.arange(len(labels)))
        return PublicName("Model.from_bytes"), (storable.to_bytes(), own, labels)

    def __repr__(self) -> str:
        return f"<fleetnet model for {self.task.name}, with {self.parameter_count:,} parameters>"

    @cached_property
    def _ensemble(self) -> Ensemble:
        return Ensemble(self.members)

    def _answers(self, X: Any, threads: int | None, finish: Callable[[Array], Array]) -> Array:
        if (predictor := self._ensemble.direct) is not None:
            return predictor(predictor.inputs.matrix(X), threads, finish)
        if self.exposure is not None:
            return finish(self.mean_outputs(self.matrices(X), threads))
        return self._ensemble(self.matrices(X), threads, finish)

    def _relabelled(self, classes: Array) -> "Model":
        assert isinstance(self.task, Classification)
        members = [replace(m, task=replace(m.task, classes=classes)) for m in self.members]  # type: ignore[call-arg]
        return replace(self, members=members)


def load(path: PathLike) -> Model:
    """Reads a model file, or the model in the folder of a run."""
    return Model(**read_model(read_file(model_file(path), "model"), str(model_file(path))))


def model_file(path: PathLike) -> Path:
    return Path(path, MODEL_FILE) if Path(path).is_dir() else Path(path)


def as_model(given: Any) -> Model:
    """Whatever takes a model takes a fitted estimator too, or the result of `autofit`."""
    for found in (given, getattr(given, "model_", None), getattr(given, "model", None)):
        if isinstance(found, Model):
            return found
    raise InputError(f"Give a trained model or a fitted estimator, not {type(given).__name__}.")


def average(models: Iterable[Any], weights: Any = None) -> Model:
    """One model that predicts the mean of these models' outputs, or their weighted mean."""
    listed = list(map(as_model, models)) if isinstance(models, Iterable) else []
    if not listed:
        raise InputError("Give a list of trained models to average.")
    shares = np.ones(len(listed)) if weights is None else np.asarray(weights, float)
    if shares.shape != (len(listed),) or not (shares.min() >= 0 and 0 < shares.sum() < np.inf):
        raise InputError("Give each model one weight that is not negative, and one above zero.")
    members = [
        replace(member, weight=member.weight * share)
        for model, share in zip(listed, (shares / shares.sum()).tolist(), strict=True)
        for member in model.members
        if share
    ]
    require_alike(members)
    thresholds = {model.threshold for model in listed}
    if len(thresholds) > 1:
        message = (
            "These models' thresholds differ, so their average has none: use choose_threshold."
        )
        warnings.warn(message, TrainingWarning, stacklevel=2)
    return Model(members, threshold=thresholds.pop() if len(thresholds) == 1 else None)
