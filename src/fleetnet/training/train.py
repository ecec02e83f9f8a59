"""`train`: from a recipe and data to a model."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Lock
from typing import Any, get_args

import numpy as np

from fleetnet.engine import Array, Executor
from fleetnet.errors import InputError
from fleetnet.files import PathLike
from fleetnet.methods.optimizers import LBFGS
from fleetnet.methods.stopping import SmallGradient
from fleetnet.training.baseline import warn_if_constant
from fleetnet.training.batches import Machine
from fleetnet.training.calibration import Calibration, can_calibrate
from fleetnet.training.checkpoint import Checkpoint, fingerprint
from fleetnet.training.descent import Descent
from fleetnet.training.history import History
from fleetnet.training.loop import Callback, Run
from fleetnet.training.model import Model
from fleetnet.training.objective import Examples, Objective
from fleetnet.training.passes import Scorer
from fleetnet.training.problem import Problem, pose
from fleetnet.training.quasi_newton import FullBatch, QuasiNewton
from fleetnet.training.recipe import Recipe
from fleetnet.training.threads import checked_threads, run_on_threads

_INIT_STREAM, _ORDER_STREAM = 0, 1


def train(
    recipe: Recipe,
    X: Any,
    y: Any,
    *,
    valid: Any = None,
    sample_weight: Any = None,
    weights: Sequence[Sequence[Any]] | Model | None = None,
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
        recipe: The network, and how to train it.
        X: An array or a SciPy sparse matrix, with a row for each example. It is not changed.
            If the recipe has an `encoding`, it may also be a pandas or Polars frame.
        y: Labels of any type, rows of probabilities, rows of 0 and 1, or numbers.
        valid: `(X, y)` to score after each epoch. Early stopping holds out rows if there is none.
        sample_weight: How much each row counts.
        weights: A start, in the form of `model.weights`; or a model to train on from, which
            also keeps its encoding, its scaling, its labels and what was pruned.
        rows: The rows to use, if not all. Unlike `X[rows]`, it copies nothing.
        groups: A label for each row. Rows that share one are held out together.
        time: A time for each row. The latest rows are the ones held out.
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
    machine = Machine(executor, checked_threads(threads))
    start = weights if isinstance(weights, Model) else None
    problem = pose(
        recipe,
        X,
        y,
        valid=valid,
        sample_weight=sample_weight,
        rows=rows,
        groups=groups,
        time=time,
        start=start,
    )
    recipe, callbacks = problem.recipe, _listed(callbacks)
    fitted: dict[int, tuple[Objective, History]] = {}
    turn = Lock()

    def call_back(run: Run) -> None:
        with turn:
            for callback in callbacks:
                callback(run)

    def fit(bag: int, threads: int) -> tuple[Objective, History]:
        return _fit(problem, bag, weights, Machine(executor, threads), call_back, checkpoint)

    with ExitStack() as stack:
        if progress:
            from fleetnet.training.progress import show_progress

            callbacks.insert(0, stack.enter_context(show_progress(int(recipe.epochs), recipe.bags)))
        run_on_threads(fit, machine.threads, range(recipe.bags), fitted.__setitem__)
    objectives, histories = zip(*(fitted[bag] for bag in range(recipe.bags)), strict=True)
    warn_if_constant(objectives[0], problem.bags[0][0], histories[0], machine)
    networks = [objective.network for objective in objectives]
    return Model(recipe, problem.inputs, problem.task, networks, list(histories), problem.encoder)


def _listed(callbacks: Any) -> list[Callback]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(map(callable, listed)):
        raise InputError("callbacks must be a list of functions, each of which takes the Run.")
    return listed


def _fit(
    problem: Problem,
    bag: int,
    weights: Any,
    machine: Machine,
    callback: Callback,
    checkpoint: PathLike | None,
) -> tuple[Objective, History]:
    """Trains one of the recipe's networks."""
    recipe, objective = problem.recipe, problem.objective()
    examples, held_out = problem.bags[bag]
    seed = int(np.random.SeedSequence([recipe.seed, bag]).generate_state(1, np.uint64)[0])
    if isinstance(weights, Model):
        objective.network.copy_from(weights.networks[bag % len(weights.networks)])
    elif weights is not None:
        objective.network.weights = weights
    else:
        objective.network.initialize(np.random.default_rng([seed, _INIT_STREAM]), recipe.init)
    validate: Scorer | Calibration | None
    if held_out is None:
        validate = None
    elif recipe.calibrate and can_calibrate(objective):
        validate = Calibration(objective, held_out, machine.threads)
    else:
        validate = Scorer(objective, held_out, machine)
    method, epochs = _method(recipe, objective, examples, seed, machine), int(recipe.epochs)
    run = Run(method, epochs, validate=validate, rules=recipe.stop, callbacks=[callback], bag=bag)
    if checkpoint is not None:
        _keep_checkpoint(run, problem, checkpoint)
    history = run.finish()
    if isinstance(validate, Calibration):
        validate.apply()
    return objective, history


def _method(
    recipe: Recipe, objective: Objective, examples: Examples, seed: int, machine: Machine
) -> Descent | QuasiNewton:
    if isinstance(recipe.optimizer, LBFGS):
        function = FullBatch(objective, examples, recipe.penalties, machine)
        return QuasiNewton(function, recipe.optimizer)
    batch_size = recipe.rows_per_batch(len(examples.rows))
    return Descent(
        objective,
        examples,
        recipe.optimizer,
        _orders(examples.rows, seed, recipe.shuffle and batch_size < len(examples.rows)),
        batch_size=batch_size,
        penalties=recipe.penalties,
        seed=seed,
        machine=machine,
        sums_gradients=any(isinstance(rule, SmallGradient) for rule in recipe.stop),
    )


def _orders(rows: Array, seed: int, shuffle: bool) -> Callable[[int], Array]:
    """Each epoch's order depends on its number alone, so a resumed run needs no random state."""
    if not shuffle:
        return lambda epoch: rows
    return lambda epoch: np.random.default_rng([seed, _ORDER_STREAM, epoch]).permutation(rows)


def _keep_checkpoint(run: Run, problem: Problem, path: PathLike) -> None:
    # SciPy does not hand out L-BFGS's memory, so that run starts again, to the same end.
    if isinstance(run.method, Descent):
        examples, held_out = problem.bags[run.bag]
        identity = {
            "settings": problem.recipe.to_data(),
            "data": fingerprint(*examples, *(held_out or ())),
            "starting weights": fingerprint(*(tensor.values for tensor in run.network.tensors)),
        }
        file = Path(path) if run.bag == 0 else Path(f"{path}.{run.bag + 1}")
        Checkpoint(file, run, run.method, identity)
