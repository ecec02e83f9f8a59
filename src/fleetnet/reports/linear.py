"""A linear model on the same rows: what a network has to beat to be worth its complexity."""

import warnings
from contextlib import suppress
from dataclasses import replace
from math import sqrt

import numpy as np

from fleetnet.data.arrays import is_sparse
from fleetnet.data.dataset import Dataset
from fleetnet.errors import DivergenceError, InputError, TrainingWarning
from fleetnet.evaluation.assessment import assess
from fleetnet.evaluation.estimates import Assessment, Estimate
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.layers import Output
from fleetnet.methods.losses import Quantile
from fleetnet.methods.optimizers import Adam
from fleetnet.methods.schedules import Cosine
from fleetnet.model.model import Model
from fleetnet.model.recipe import Recipe
from fleetnet.training.train import train

_STEPS, _BATCH, _LEAST_EPOCHS = 1000, 256, 5
_MOST_WEIGHTS, _MOST_ROWS, _MOST_ONE_HOT = 200_000, 100_000, 1 << 24


def linear_estimates(
    model: Model, training: Dataset | None, held: Dataset | None, found: Assessment | None
) -> dict[str, Estimate]:
    """Its scores on the `held` rows, by the metrics of `found`. Empty if it cannot be trained."""
    shape = model.inputs.shape
    if training is None or held is None or found is None:
        return {}
    if len(shape) > 1 or shape[0] * model.task.outputs > _MOST_WEIGHTS:
        return {}
    # The report is on the caller's model, and must not be lost for the sake of this one.
    with (
        suppress(InputError, DivergenceError),
        warnings.catch_warnings(action="ignore", category=TrainingWarning),
    ):
        recipe = _recipe(model, sample := _sampled(training))
        if _would_be_large(model, sample.count + held.count):
            # As linear as one-hot columns, in the memory of the model's own matrix.
            recipe = replace(recipe, layers=(Embedding(model.task.outputs, bins=0), Output()))
        linear = train(recipe, sample)
        with suppress(InputError):  # a caller's own scorer cannot be found by its name
            return assess(linear, held, metric=found.headline.metric).estimates
        return assess(linear, held).estimates
    return {}


def _sampled(training: Dataset) -> Dataset:
    if training.count <= _MOST_ROWS:
        return training
    rows = np.random.default_rng(0).choice(training.rows, _MOST_ROWS, replace=False)
    return training.subset(np.sort(rows)).compact()


def _would_be_large(model: Model, rows: int) -> bool:
    """With a column for each category."""
    return model.encoder is not None and rows * sum(model.encoder.categories) > _MOST_ONE_HOT


def _recipe(model: Model, training: Dataset) -> Recipe:
    """The targets choose its link and its loss. Its penalty is scikit-learn's default."""
    asked, batches = model.recipe, -(-training.count // _BATCH)
    return Recipe(
        (Output(),),
        loss=asked.loss if isinstance(asked.loss, Quantile) else None,
        optimizer=Adam(Cosine(0.3 / sqrt(model.inputs.shape[0]))),
        batch_size=-(-training.count // batches),
        epochs=max(_LEAST_EPOCHS, _STEPS // batches),
        l2=1 / training.count,
        standardize=None if model.encoder or is_sparse(training.X) else True,
        task=model.task.name,
        class_weight=asked.class_weight,
        encoding=asked.encoding,
        exposure=asked.exposure,
        threshold=model.threshold,
    )
