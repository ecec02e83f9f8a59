"""The classifier: labels in, and labels or probabilities out."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import InstanceOf
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

from fleetnet.data.arrays import as_targets, is_sparse
from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import Classification, MultiLabel
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.estimators.mlp.estimator import DOCSTRING, MLP, is_stochastic
from fleetnet.estimators.mlp.parameters import Activations
from fleetnet.methods.losses import BinaryCrossEntropy, CrossEntropy, Loss, Quadratic
from fleetnet.methods.thresholds import deciding_at
from fleetnet.training.weighting import class_factors


@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, MLP):  # type: ignore[misc]
    __doc__ = DOCSTRING.format(
        name="MLPClassifier",
        own="""loss: "log_loss", "squared_error" (of the probabilities) or a `Loss`.
        class_weight: "balanced", or a dictionary of labels' weights. It scales `sample_weight`.""",
    )

    hidden_layer_sizes: Any = (100,)
    activation: Activations = "relu"
    _: KW_ONLY
    loss: Literal["log_loss", "squared_error"] | InstanceOf[Loss] = "log_loss"
    class_weight: Literal["balanced"] | dict[Any, Any] | None = None

    @available_if(is_stochastic)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Trains for one epoch more. The first call must name all the `classes`."""
        return self._learn(X, y, sample_weight, incremental=True, classes=classes)

    def predict(self, X: Any, *, threshold: float | None = None) -> Any:
        """A label for each row or, for several labels, a row of 0 and 1.

        A `threshold` is the probability from which the second of two classes, or a label, is given.
        """
        labels = self._answers(X, deciding_at(self._current().task, threshold).decode)
        container = vars(self).get("_sparse_labels")
        return labels if container is None else container(labels)

    def predict_proba(self, X: Any) -> Array:
        """Each row's probabilities, in the order of `classes_`."""
        return self._answers(X, self._current().task.probabilities)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _learn_targets(self, y: Any, fresh: bool, incremental: bool, classes: Any) -> None:
        known: Any = getattr(self, "classes_", None) if incremental or not fresh else None
        present = unique_labels(y)
        if incremental and classes is not None:
            if known is not None and not np.array_equal(known, np.unique(classes)):
                raise InputError(f"classes must stay {known}, as in the first call, not {classes}.")
            known = unique_labels(classes) if known is None else known
        if incremental and known is None:
            raise InputError("classes must be passed on the first call to partial_fit.")
        if not incremental and known is not None and not np.array_equal(known, present):
            raise InputError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {known}, `y` has {present}"
            )
        self.classes_ = present if known is None else known
        if fresh:
            exclusive = y.ndim == 1 and len(self.classes_) > 2
            self.n_outputs_ = len(self.classes_) if exclusive or y.ndim == 2 else 1
            self.out_activation_ = "softmax" if exclusive else "logistic"
            self._sparse_labels = type(y) if is_sparse(y) else None

    def _encode(self, y: Any) -> Array:
        if self._has_several_labels():
            if y.shape[1:] != (self.n_outputs_,):
                raise InputError(f"y must have a column for each of the {self.n_outputs_} labels.")
            return (as_targets(y) != 0).astype(np.int32)
        if y.ndim != 1:
            raise InputError("y must hold one label for each row, as it did before.")
        return Classification(self.n_outputs_, self.classes_).encode(y)

    def _has_several_labels(self) -> bool:
        return self.out_activation_ == "logistic" and len(self.classes_) == self.n_outputs_ > 1

    def _task(self) -> Classification | MultiLabel:
        if self._has_several_labels():
            return MultiLabel(self.n_outputs_)
        classes = np.asarray(self.classes_)
        # A lone class is the answer on both sides of the threshold.
        return Classification(self.n_outputs_, np.resize(classes, max(2, len(classes))))

    def _loss(self) -> Loss:
        if self.loss == "log_loss":
            return CrossEntropy() if self.out_activation_ == "softmax" else BinaryCrossEntropy()
        return Quadratic() if self.loss == "squared_error" else self.loss

    def _weighted(self, parts: list[Dataset], incremental: bool) -> list[Dataset]:
        wanted = self.class_weight
        if wanted is None:
            return parts
        if self._has_several_labels():
            raise InputError("class_weight needs one label for each row: use sample_weight.")
        if wanted == "balanced" and incremental:
            raise InputError(
                "One call of partial_fit cannot tell how common the classes are: "
                "give class_weight as a dictionary."
            )
        if isinstance(wanted, dict):
            if not all(0 <= weight < np.inf for weight in wanted.values()):
                raise InputError("class_weight must hold finite numbers that are not negative.")
            factors = compute_class_weight(wanted, classes=self.classes_, y=self.classes_)
        else:
            factors = class_factors(wanted, self.classes_, parts[0].y[:, 0], parts[0].weights)
        return [
            replace(x, weights=factors[x.y[:, 0]] * (1.0 if x.weights is None else x.weights))
            for x in parts
        ]
