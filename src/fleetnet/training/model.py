"""A trained model: how it reads its inputs, one or more networks, and how it gives its answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.files import PathLike
from fleetnet.methods.layers import Dropout
from fleetnet.training.batches import Machine
from fleetnet.training.history import History
from fleetnet.training.inputs import Inputs, require_finite
from fleetnet.training.network import Network, Weights
from fleetnet.training.objective import Examples, Objective, Score
from fleetnet.training.passes import Scorer
from fleetnet.training.prediction import Predictor
from fleetnet.training.recipe import Recipe
from fleetnet.training.tasks import Classification, MultiLabel, Regression, Task
from fleetnet.training.threads import checked_threads
from fleetnet.training.weighting import checked_weights, weighty_rows

if TYPE_CHECKING:  # it imports Polars, which only a table needs
    from fleetnet.data.encoding import Encoder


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


@dataclass(eq=False, repr=False)
class Model:
    """The outputs of its networks are averaged. `weights` and `history` are the first one's."""

    recipe: Recipe
    """The recipe that made it, with the task, the last layer and the loss filled in."""
    inputs: Inputs
    task: Task
    networks: list[Network]
    histories: list[History]
    encoder: "Encoder | None" = None
    """How a model of a table reads its columns. Without it, the model takes encoded rows."""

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

    def predict(self, X: Any, *, threads: int | None = None) -> Array:
        """A label or a number for each row, or a row of them for several outputs."""
        return self._predictor(self.matrix(X), threads, self.task.decode)

    def predict_proba(self, X: Any, *, threads: int | None = None) -> Array:
        """A row of probabilities for each row: one for each class, or for each label."""
        if not isinstance(self.task, (Classification, MultiLabel)):
            raise InputError("A regression model has no probabilities: use predict.")
        return self._predictor(self.matrix(X), threads, self.task.probabilities)

    def outputs(self, X: Any, *, threads: int | None = None) -> Array:
        """The values of the output units."""
        return self._predictor(self.matrix(X), threads)

    def matrix(self, X: Any) -> Any:
        """X as the networks take it: a row of numbers for each example, before any scaling."""
        return self.inputs.matrix(X if self.encoder is None else self.encoder.transform(X))

    def activations(self, X: Any, layer: int) -> Array:
        """The outputs of `recipe.layers[layer]`, in the first network."""
        network = self.networks[0]
        count = len(network.layers)
        if not isinstance(layer, int | np.integer) or not -count <= layer < count:
            raise InputError(f"There is no layer {layer!r}: choose from 0 to {count - 1}.")
        depth = layer % count + 1
        values = Predictor([network], self.inputs, depth)(self.matrix(X))
        return values.reshape(len(values), *network.shapes[depth])

    def evaluate(
        self, X: Any, y: Any, *, sample_weight: Any = None, threads: int | None = None
    ) -> Evaluation:
        matrix, targets = self.matrix(X), self.task.encode(y)
        require_same_length(matrix, targets)
        require_finite(matrix)
        weights = checked_weights(sample_weight, len(targets))
        examples = Examples(
            matrix, targets, weighty_rows(np.arange(len(targets)), weights), weights
        )
        loss, error = self._score(examples, checked_threads(threads))
        if isinstance(self.task, Regression):
            return Evaluation(loss, rmse=error)
        return Evaluation(loss, accuracy=1 - error)

    def summary(self) -> str:
        """A table of the layers, with their output shapes and trainable parameters."""
        network = self.networks[0]
        rows = [("Layer", "Output", "Parameters")]
        for index, layer in enumerate(network.layers):
            shape = " x ".join(map(str, network.shapes[index + 1]))
            count = sum(tensor.trainable for tensor in network.of_layer(index))
            rows.append((repr(layer), shape, f"{count:,}"))
        total = "Total" if len(self.networks) == 1 else f"Total of {len(self.networks)} networks"
        rows.append((total, "", f"{self.parameter_count:,}"))
        a, b, c = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(f"{name:<{a}}  {shape:>{b}}  {count:>{c}}" for name, shape, count in rows)

    @property
    def parameter_count(self) -> int:
        """The trainable parameters of all its networks. Pruned weights do not count."""
        return sum(tensor.trainable for network in self.networks for tensor in network.tensors)

    def save(self, path: PathLike) -> None:
        from fleetnet.training.model_file import save

        save(self, path)

    def __repr__(self) -> str:
        return f"<fleetnet model for {self.task.name}, with {self.parameter_count:,} parameters>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_predictor"}

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.networks, self.inputs, len(self.networks[0].layers))

    def _score(self, examples: Examples, threads: int) -> Score:
        network, inputs, loss = self.networks[0], self.inputs, self.recipe.loss
        assert loss is not None
        if len(self.networks) > 1:
            # A mean of outputs has no logits, so it passes through a layer that does nothing.
            outputs = self._predictor(examples.inputs, threads)
            examples, inputs = examples._replace(inputs=outputs), Inputs(outputs.shape[1:])
            network = Network([Dropout(0)], inputs.shape, network.dtype)
        objective = Objective(network, inputs, self.task, loss)
        return Scorer(objective, examples, Machine(threads=threads))()


def require_same_length(matrix: Any, targets: Array, names: str = "X and y") -> None:
    if matrix.shape[0] != len(targets):
        raise InputError(
            f"{names} must have the same number of rows, not {matrix.shape[0]} and {len(targets)}."
        )
