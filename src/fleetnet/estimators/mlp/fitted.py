"""What a fitted estimator holds. Its `coefs_` and `intercepts_` are the network's own memory."""

from dataclasses import dataclass
from functools import cached_property
from operator import is_
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from fleetnet.data.arrays import as_numbers
from fleetnet.data.tasks import Task
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.estimators.mlp.parameters import Parameters
from fleetnet.methods.layers import Dense
from fleetnet.methods.losses import Loss
from fleetnet.model.history import History
from fleetnet.model.inputs import Inputs
from fleetnet.model.member import Member
from fleetnet.model.model import Model
from fleetnet.model.network import Network
from fleetnet.model.prediction import Predictor
from fleetnet.model.recipe import Recipe

if TYPE_CHECKING:
    from fleetnet.estimators.mlp.solvers import MiniBatches

INPUT_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.uint8))
"""What is read in place. Anything else becomes the first."""


@dataclass(eq=False)
class Compiled:
    """A network and the programs that run it. It can all be made again, so it is never pickled."""

    network: Network
    task: Task
    activation: Any
    """The parameter that the network was built from."""
    model: Model | None = None
    batches: "tuple[Any, MiniBatches] | None" = None
    """The last `partial_fit`'s program, after all that its plan depends on."""

    def __post_init__(self) -> None:
        self.inputs = Inputs(self.network.shapes[0])
        values = [tensor.values for tensor in self.network.tensors]
        self.arrays = values[::2] + values[1::2]

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor([self.network], self.inputs)


class Fitted(Parameters):
    coefs_: list[Array]
    intercepts_: list[Array]
    out_activation_: str
    _compiled: Compiled | None = None

    def _task(self) -> Task:
        raise NotImplementedError

    def _loss(self) -> Loss:
        raise NotImplementedError

    @property
    def model_(self) -> Model:
        """The fleetnet model, for plots, saving and export. It shares the estimator's weights."""
        compiled = self._current()
        if compiled.model is None:
            history = getattr(self, "_history", History())
            recipe = self._recipe(compiled)
            parts = compiled.inputs, compiled.task, [compiled.network], [history]
            compiled.model = Model([Member(recipe, *parts)])
        return compiled.model

    def hidden_activations(self, X: Any, layer: int = -1) -> Array:
        """The outputs of one hidden layer, counted from 0: by default, of the last."""
        compiled = self._current()
        network = compiled.network
        depths = [at for at, kind in enumerate(network.layers[:-1], 1) if isinstance(kind, Dense)]
        if not -len(depths) <= layer < len(depths):
            raise InputError(f"There is no hidden layer {layer}: the network has {len(depths)}.")
        predictor = Predictor([network.first_layers(depths[layer])], compiled.inputs)
        return predictor(self._matrix(X), self._threads())

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in super().__getstate__().items() if name != "_compiled"}

    def _current(self) -> Compiled:
        """The network, built again if the weights or the activation have been assigned to."""
        compiled = self._compiled
        if compiled is not None and compiled.activation is self.activation:
            arrays = [*self.coefs_, *self.intercepts_]
            if len(arrays) == len(compiled.arrays) and all(map(is_, arrays, compiled.arrays)):
                return compiled
        check_is_fitted(self, "coefs_")
        return self._adopt(self.coefs_, self.intercepts_, np.asarray(self.coefs_[0]).dtype)

    def _adopt(self, coefs: list[Array], intercepts: list[Array], dtype: Any) -> Compiled:
        """Copies weights into a new network. Arrays handed out earlier keep their values."""
        layers = self._layers([len(b) for b in intercepts], self.out_activation_)
        network = Network(layers, (len(coefs[0]),), self._precision(dtype))
        network.weights = list(zip(coefs, intercepts, strict=True))
        self._compiled = compiled = Compiled(network, self._task(), self.activation)
        self.coefs_, self.intercepts_ = compiled.arrays[: len(coefs)], compiled.arrays[len(coefs) :]
        return compiled

    def _matrix(self, X: Any) -> Any:
        """X, checked but for its values. scikit-learn's checks cost many rows' worth of time."""
        if (
            type(X) is np.ndarray
            and X.shape[1:] == self.coefs_[0].shape[:1]
            and X.dtype in INPUT_TYPES
            and len(X)
            and "feature_names_in_" not in vars(self)
        ):
            return X
        options = {"accept_sparse": "csr", "dtype": INPUT_TYPES, "ensure_all_finite": False}
        return as_numbers(validate_data(self, X, reset=False, **options))

    def _threads(self) -> int | None:
        return None if self.n_jobs is None else self._backend().threads

    def _recipe(self, compiled: Compiled) -> Recipe:
        """The nearest recipe made of the library's own settings, so that any process loads it."""
        rows = getattr(self, "_batch_rows", 1)
        penalties = self._penalties(rows)
        return Recipe.from_data(
            {
                "layers": compiled.network.layers,
                "loss": self._loss(),
                "optimizer": self._nearest_optimizer(),
                "batch_size": "full" if self.solver == "lbfgs" else rows,
                "epochs": self.max_iter,
                "shuffle": bool(self.shuffle),
                "l1": penalties.l1,
                "l2": penalties.l2,
                "standardize": False,
                "dtype": compiled.network.dtype.name,
                "task": compiled.task.name,
            }
        )
