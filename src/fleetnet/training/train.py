"""`train`: from a recipe and data to a model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from statistics import fmean
from threading import Lock
from typing import Any, get_args

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Executor
from fleetnet.engine.batches import Backend
from fleetnet.errors import InputError
from fleetnet.files import PathLike
from fleetnet.model.history import History
from fleetnet.model.leaks import check_for_target_copies
from fleetnet.model.member import Member
from fleetnet.model.model import Model, as_model
from fleetnet.model.recipe import Recipe, as_recipe
from fleetnet.threads import checked_threads, map_on_threads, threads_for_job
from fleetnet.training.baseline import warn_if_constant
from fleetnet.training.calibration import scale_logits
from fleetnet.training.finishing import finished
from fleetnet.training.fit import fit_network
from fleetnet.training.frozen import Bodies
from fleetnet.training.loop import Callback, Run
from fleetnet.training.migration import task_if_begun_in_format_1
from fleetnet.training.objective import Objective
from fleetnet.training.out_of_fold import OutOfFold, out_of_fold
from fleetnet.training.problem import Problem, prepare_problem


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
    run = partial(_train, backend=backend, progress=progress, callbacks=_listed(callbacks))
    if weights is None or isinstance(weights, Sequence | Iterator | np.ndarray):
        member, held_out = _train_member(recipe, data, held, weights, checkpoint, run)
        return finished(Model([member]), data, held_out, backend.threads)
    start, members, passes = as_model(weights), [], []
    for number, member in enumerate(start.members):
        own = recipe if len(start.members) == 1 else _recipe_for(member, recipe, start)
        path = checkpoint and (f"{checkpoint}-member-{number + 1}" if number else checkpoint)
        trained, held_out = _train_member(own, data, held, member, path, run)
        members.append(replace(trained, weight=member.weight))
        passes.append(held_out)
    return finished(Model(members), data, passes[0], backend.threads)


def _recipe_for(member: Member, recipe: Recipe, model: Model) -> Recipe:
    """Each member of an average trains on with its own networks, and any layers of its own."""
    layers = recipe.layers if member.recipe.layers == model.recipe.layers else member.recipe.layers
    return replace(recipe, layers=layers, bags=len(member.networks))


def _train_member(
    recipe: Recipe,
    data: Dataset,
    valid: Dataset | None,
    start: Any,
    checkpoint: PathLike | None,
    run: Callable[[Problem, Any, PathLike | None], Member],
) -> tuple[Member, Callable[[], OutOfFold | None]]:
    earlier = start if isinstance(start, Member) else None
    if old_task := task_if_begun_in_format_1(checkpoint):
        recipe = replace(recipe, task=recipe.task or old_task)
    problem = prepare_problem(recipe, data, valid, earlier, as_in_format_1=bool(old_task))
    inputs, held_out = problem.inputs, problem.bags[0].valid
    if inputs.encoder or inputs.names:
        check_for_target_copies(inputs, problem.task, data.converted(is_table=bool(inputs.encoder)))
    member = run(problem, start, checkpoint)
    held = [bag.valid for bag in problem.bags if bag.valid]

    def predicted() -> OutOfFold | None:
        return out_of_fold(member, held, valid.compact() if valid else data, 1) if held else None

    if data.time is None or valid is not None or held_out is None or old_task:
        return member, predicted
    # The latest rows have chosen the length, and they say the most about what comes next.
    epochs = max(round(fmean(map(_length_to_repeat, member.histories))), 1)
    again = (
        replace(problem.recipe, stop=(), epochs=epochs) if recipe.early_stopping else problem.recipe
    )
    problem = prepare_problem(again, data, None, earlier, holds_out_rows=False)
    final = run(problem, start, checkpoint and f"{checkpoint}-all-rows")
    for network, history in zip(final.networks, member.histories, strict=True):
        scale_logits(network, history.logit_scale)
    ending = f"; then it was trained afresh on all the rows, for {final.recipe.epochs} epochs"
    histories = [replace(each, stop_reason=each.stop_reason + ending) for each in member.histories]
    recipe = replace(member.recipe, layers=final.recipe.layers)
    return replace(final, recipe=recipe, histories=histories), predicted


def _length_to_repeat(history: History) -> float:
    """An early epoch can be the best on later rows by luck alone, as when it overshoots a trend."""
    return max(history.best_epoch, len(history) / 2)


def _train(
    problem: Problem,
    start: Any,
    checkpoint: PathLike | None,
    *,
    backend: Backend,
    progress: bool,
    callbacks: list[Callback],
) -> Member:
    recipe, turn, bodies = problem.recipe, Lock(), Bodies(problem, backend.threads)

    def call_back(run: Run) -> None:
        with turn:
            for callback in callbacks:
                callback(run)

    def fit(bag: int) -> tuple[Objective, History]:
        threads = threads_for_job(bag, recipe.bags, backend.threads)
        return fit_network(
            problem, bag, start, backend._replace(threads=threads), call_back, checkpoint, bodies
        )

    with ExitStack() as stack:
        if progress:
            from fleetnet.training.progress import show_progress  # rich is slow to load

            callbacks = [
                stack.enter_context(show_progress(int(recipe.epochs), recipe.bags)),
                *callbacks,
            ]
        fitted = map_on_threads(fit, range(recipe.bags), backend.threads)
    objectives, histories = zip(*fitted, strict=True)
    warn_if_constant(objectives[0], problem.bags[0].train, histories[0], backend)
    networks = [objective.network for objective in objectives]
    return Member(recipe, problem.inputs, problem.task, networks, histories)


def _listed(callbacks: Any) -> list[Callback]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(map(callable, listed)):
        raise InputError("callbacks must be a list of functions, each of which takes the Run.")
    return listed
