"""Trains one of a recipe's networks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fleetnet.data.arrays import fingerprint, is_sparse
from fleetnet.engine import Array
from fleetnet.engine.batches import Backend
from fleetnet.errors import InputError
from fleetnet.files import PathLike
from fleetnet.methods.optimizers import LBFGS
from fleetnet.methods.settings import is_built_in
from fleetnet.methods.stopping import SmallGradient, StoppingRule
from fleetnet.methods.whitening import Whitening
from fleetnet.model.history import History
from fleetnet.model.member import Member
from fleetnet.model.network import Network
from fleetnet.model.recipe import Recipe
from fleetnet.model.sharing import later_layers
from fleetnet.training.calibration import Calibration, can_calibrate, scale_logits
from fleetnet.training.checkpoint import Checkpoint
from fleetnet.training.descent import Descent
from fleetnet.training.frozen import Bodies, Head
from fleetnet.training.loop import Callback, Run
from fleetnet.training.objective import Objective
from fleetnet.training.passes import ScoringPass
from fleetnet.training.problem import Problem
from fleetnet.training.quasi_newton import FullBatch, QuasiNewton

_INIT_STREAM, _ORDER_STREAM, _MIRROR_STREAM = 0, 1, 4
_WHITENED_VALUES = 1 << 19


def fit_network(
    problem: Problem,
    bag: int,
    weights: Any,
    backend: Backend,
    callback: Callback,
    checkpoint: PathLike | None,
    bodies: Bodies | None = None,
) -> tuple[Objective, History]:
    """Calls that are given the same `bodies` share the work of their frozen first layers."""
    recipe, whole = problem.recipe, problem.objective()
    network, bodies = whole.network, bodies or Bodies(problem, backend.threads)
    seed = int(np.random.SeedSequence([recipe.seed, bag]).generate_state(1, np.uint64)[0])
    if isinstance(weights, Member):
        network.copy_from(weights.networks[bag % len(weights.networks)])
    elif weights is not None:
        network.weights = weights
    else:
        fresh = later_layers(network, bodies.start_pretrained(network) if recipe.pretrained else 0)
        fresh.initialize(np.random.default_rng([seed, _INIT_STREAM]), recipe.init)
        _whiten(network, problem)
    head = bodies.head(whole, bag)
    objective, (examples, held_out, _) = head.objective, head.parts
    validate: ScoringPass | Calibration | None
    if held_out is None:
        validate = None
    elif recipe.calibrate and can_calibrate(objective):
        validate = Calibration(objective, held_out, backend.threads)
    else:
        validate = ScoringPass(objective, held_out, backend)
    method, epochs = _method(recipe, head, seed, backend), int(recipe.epochs)
    # L-BFGS's figures are those at the end of its iterations already.
    rescores = recipe.train_scores == "epoch_end" and isinstance(method, Descent)
    rescore = ScoringPass(objective, examples, backend) if rescores else None
    run = Run(
        method,
        epochs,
        validate=validate,
        rescore=rescore,
        rules=recipe.stop,
        callbacks=[callback],
        bag=bag,
    )
    run.network = network  # callbacks see every layer, even if the epochs run only the head
    if checkpoint is not None:
        _keep_checkpoint(run, problem, checkpoint)
    history = run.finish()
    if isinstance(validate, Calibration):
        history.logit_scale = float(validate.best_factor())
        scale_logits(network, history.logit_scale)
    return whole, history


def _whiten(network: Network, problem: Problem) -> None:
    """Every bag learns its filters from the same images, so that they share the layer."""
    if not isinstance(layer := network.layers[0], Whitening):
        return
    examples, inputs = problem.bags[0].train, problem.inputs
    step = max(1, examples.count * examples.X.shape[1] // _WHITENED_VALUES)
    sample = examples.X[examples.rows[::step]]
    images = (sample.toarray() if is_sparse(sample) else sample) * inputs.unit_of(examples.X)
    if inputs.scaling is not None:
        images = (images - inputs.scaling.centre) / inputs.scaling.spread
    weights = layer.weights_for(images.reshape(-1, *inputs.shape))
    for tensor, values in zip(network.of_layer(0), weights, strict=True):
        tensor.values[...] = values


def _method(recipe: Recipe, head: Head, seed: int, backend: Backend) -> Descent | QuasiNewton:
    objective, examples = head.objective, head.parts.train
    if isinstance(recipe.optimizer, LBFGS):
        if objective.network.needs_whole_batch:
            raise InputError(
                "LBFGS cannot train BatchNorm, whose running statistics would follow every trial "
                "step of its line search: use LayerNorm, or another optimizer."
            )
        function = FullBatch(objective, examples, recipe.penalties, backend)
        return QuasiNewton(function, recipe.optimizer, stops_as_scipy=False)
    batch_size = recipe.rows_per_batch(len(examples.rows))
    shuffles = recipe.shuffle and batch_size < len(examples.rows)
    return Descent(
        objective,
        examples,
        recipe.optimizer,
        _orders(head, seed, shuffles),
        batch_size=batch_size,
        drop_last=recipe.drop_last and shuffles,
        penalties=recipe.penalties,
        weight_averaging=recipe.weight_averaging,
        precision=recipe.precision,
        seed=seed,
        backend=backend,
        sums_gradients=any(map(_may_read_gradients, recipe.stop)),
    )


def _may_read_gradients(rule: StoppingRule) -> bool:
    return isinstance(rule, SmallGradient) or not is_built_in(type(rule))


def _orders(head: Head, seed: int, shuffle: bool) -> Callable[[int], Array]:
    """Each epoch's order depends on its number alone, so a resumed run needs no random state."""

    def order(epoch: int) -> Array:
        rows = head.parts.train.rows
        if head.mirror_offset:
            flips = np.random.default_rng([seed, _MIRROR_STREAM, epoch]).integers(2, size=len(rows))
            rows = rows + head.mirror_offset * flips
        if not shuffle:
            return rows
        return np.random.default_rng([seed, _ORDER_STREAM, epoch]).permutation(rows)

    return order


def _keep_checkpoint(run: Run, problem: Problem, path: PathLike) -> None:
    # SciPy does not hand out L-BFGS's memory, so that run starts again, to the same end.
    if isinstance(run.method, Descent):
        parts = problem.bags[run.bag].by_name.values()
        identity = {
            "settings": problem.recipe.to_data(),
            "data": fingerprint(*(x for p in parts for x in (p.X, p.y, p.rows, p.weights))),
            "starting weights": fingerprint(*(tensor.values for tensor in run.network.tensors)),
        }
        file = Path(path) if run.bag == 0 else Path(f"{path}.{run.bag + 1}")
        Checkpoint(file, run, run.method, identity)
