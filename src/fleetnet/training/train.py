"""`train`: from a recipe and data to a model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any, get_args

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Executor
from fleetnet.engine.batches import Backend
from fleetnet.errors import InputError
from fleetnet.files import PathLike
from fleetnet.model.model import Model, as_model
from fleetnet.model.recipe import Recipe, as_recipe
from fleetnet.threads import checked_threads
from fleetnet.training.finishing import finished
from fleetnet.training.loop import Callback, Run
from fleetnet.training.migration import task_if_begun_in_format_1
from fleetnet.training.rates import as_counts, as_rates
from fleetnet.training.trainer import Trainer


def train(
    recipe: Recipe | Callable[..., Recipe],
    X: Any,
    y: Any = None,
    *,
    valid: Any = None,
    sample_weight: Any = None,
    weights: Any = None,
    rows: Any = None,
    groups: Any = None,
    time: Any = None,
    threads: int | None = None,
    cluster: Any = None,
    executor: Executor = "compiled",
    progress: bool = False,
    callbacks: Callback | Sequence[Callback] = (),
    checkpoint: PathLike | None = None,
) -> Model:
    """Trains a model. On one type of processor, a recipe gives the same bits on any threads.

    Args:
        recipe: The network, and how to train it; or a preset such as `presets.convnet`.
        X: An array or a SciPy sparse matrix, with a row for each example. It is not changed.
            If the recipe has an `encoding`, it may also be a pandas or Polars frame. A part
            of a data set, such as `mnist.train`, stands for both X and y.
        y: Labels of any type, rows of probabilities, rows of 0 and 1, or numbers.
        valid: `(X, y)` to score after each epoch. Early stopping holds out rows if there is none.
        sample_weight: How much each row counts.
        weights: A start, in the form of `model.weights`; or a model to train on from, which
            also keeps its encoding, its scaling, its labels and what was pruned.
        rows: The rows to use, if not all. Unlike `X[rows]`, it copies nothing.
        groups: A label for each row. Rows that share one are held out together.
        time: A time for each row. The latest rows are the ones held out, and once they have
            chosen the length of training, the networks are trained afresh on all the rows.
        threads: The most threads to use; by default, one for each available core.
        cluster: A Dask client or its scheduler's address, to train a portfolio's networks on.
        executor: "compiled", or "numpy" for the slow reference.
        progress: Whether to show each epoch on standard error.
        callbacks: Functions that get the `Run` after each epoch, one call at a time.
        checkpoint: A file that keeps the run's state. If it exists, the run goes on from it.
    """
    if executor not in get_args(Executor):
        raise InputError(f"executor must be 'compiled' or 'numpy', not {executor!r}.")
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise InputError(f"checkpoint must be the path of a file, not {checkpoint!r}.")
    backend = Backend(executor, checked_threads(threads))
    data = Dataset.of(X, y, sample_weight, groups, time, rows=rows)
    recipe, held = (
        as_recipe(recipe, data),
        None if valid is None else Dataset.of_pair(valid, "valid"),
    )
    if cluster is not None and not (recipe.is_portfolio and weights is None and not callbacks):
        raise InputError(
            "A cluster shares out the networks of a portfolio, which must start afresh and "
            "without callbacks. Train this recipe without one."
        )
    is_afresh = weights is None or isinstance(weights, Sequence | Iterator | np.ndarray)
    recipe, rates, held = as_rates(recipe, data, held, None if is_afresh else as_model(weights))
    trainer = Trainer(rates, held, backend, progress, _in_turn(callbacks), cluster)
    if weights is None and recipe.is_portfolio and not task_if_begun_in_format_1(checkpoint):
        model, held_out = trainer.portfolio(recipe, checkpoint)
    elif is_afresh:
        member, held_out = trainer.member(replace(recipe, portfolio=None), weights, checkpoint)
        model = Model([member])
    else:
        model, held_out = trainer.further(recipe, as_model(weights), checkpoint)
    are_unseen = weights is None or held is not None
    return finished(model, data, lambda: as_counts(model, held_out()), are_unseen=are_unseen)


def _in_turn(callbacks: Any) -> Callback:
    """One callback that calls them all, for one network at a time."""
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(map(callable, listed)):
        raise InputError("callbacks must be a list of functions, each of which takes the Run.")
    return partial(_call_all, listed, Lock() if listed else nullcontext())


def _call_all(callbacks: list[Callback], turn: AbstractContextManager[Any], run: Run) -> None:
    with turn:
        for callback in callbacks:
            callback(run)
