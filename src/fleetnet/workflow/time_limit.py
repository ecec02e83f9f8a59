"""Fits a recipe to the seconds given. A portfolio races against the clock, and any other recipe
is sized by timing a few of its steps on this machine.

Either way the model's recipe says what ran, so it can be repeated whatever the clock says then.
"""

from dataclasses import replace
from statistics import median
from time import perf_counter

import numpy as np

from fleetnet.data.dataset import Dataset, Parts
from fleetnet.engine.batches import Backend
from fleetnet.methods.augmentation import Augmentation, Shift
from fleetnet.methods.layers import Layer
from fleetnet.methods.settings import replace_at
from fleetnet.model.recipe import Recipe
from fleetnet.notices import muted
from fleetnet.training.fit import fit_network
from fleetnet.training.frozen import Bodies
from fleetnet.training.loop import Run
from fleetnet.training.problem import prepare_problem

_PROBED_STEPS = 6
_PROBE_SHARE, _LEAST_PROBE_SECONDS = 0.005, 0.15
_SAFETY = 0.93
_LEAST_HEAD_SHARE = 0.1
_NARROWEST, _WIDEST = 0.25, 4.0
_MOST_LENGTHENING = 8
"""More epochs than this many times the usual would only wear a small data set out."""


def fitted_to_time(
    recipe: Recipe, parts: Parts[Dataset], deadline: float, threads: int, *, may_resize: bool
) -> Recipe:
    """`deadline` is on `perf_counter`. Half of a change in cost goes to width, half to length."""
    if recipe.portfolio and recipe.is_portfolio:
        seconds = max(round(deadline - perf_counter(), 2), 0.01)
        return replace(recipe, portfolio=replace(recipe.portfolio, weights=(), seconds=seconds))
    usual, affordable = _epochs(recipe, parts, deadline, threads)
    factor = float(np.clip((affordable / usual) ** 0.25, _NARROWEST, _WIDEST))
    if may_resize and (layers := _widened(recipe.layers, factor)) != recipe.layers:
        recipe = replace(recipe, layers=layers)
        _, affordable = _epochs(recipe, parts, deadline, threads)
    epochs = max(1, min(int(affordable), _MOST_LENGTHENING * usual))
    if may_resize and epochs >= 2 * usual:  # longer training needs more variety
        recipe = replace(recipe, augment=tuple(map(_strengthened, recipe.augment)))
    return replace(recipe, epochs=epochs)


def _strengthened(change: Augmentation) -> Augmentation:
    return replace(change, pixels=2 * change.pixels) if isinstance(change, Shift) else change


def _widened(layers: tuple[Layer, ...], factor: float) -> tuple[Layer, ...]:
    def widened(layer: Layer) -> Layer:
        name = next((x for x in ("filters", "units") if hasattr(layer, x)), None)
        if name is None or layer.frozen:
            return layer
        # Whole vectors keep the kernels at their best.
        return replace_at(layer, name, 16 * max(1, round(getattr(layer, name) * factor / 16)))

    return (*map(widened, layers[:-1]), layers[-1])


def _epochs(
    recipe: Recipe, parts: Parts[Dataset], deadline: float, threads: int
) -> tuple[int, float]:
    """How many epochs the recipe has, and how many there is time for."""
    data = parts.train
    with muted():
        problem = prepare_problem(recipe, data, parts.valid)
    examples, held_out, _ = problem.bags[0]
    rows = min(examples.count, _PROBED_STEPS * problem.recipe.rows_per_batch(examples.count))
    probe = replace(
        problem,
        recipe=replace(problem.recipe, epochs=10**4, stop=(), calibrate=False),
        bags=[Parts(examples.subset(examples.rows[:rows]))],
    )
    ends: list[float] = []
    enough = max(_PROBE_SHARE * (deadline - perf_counter()), _LEAST_PROBE_SECONDS)

    def watch(run: Run) -> None:
        ends.append(perf_counter())
        if len(ends) > 2 and ends[-1] - ends[0] > enough:  # the first epoch includes compiling
            run.stop()

    side_by_side, bodies = min(recipe.bags, threads), Bodies(probe, threads)
    fit_network(probe, 0, None, Backend(threads=threads // side_by_side), watch, None, bodies)
    # Scoring a row takes about a third of the time of training on it.
    rows_per_epoch = examples.count + (held_out.count / 3 if held_out else 0)
    rounds = -(-recipe.bags // side_by_side)
    if data.time is not None and parts.valid is None and recipe.holds_out_rows:
        rounds *= 2  # it is trained again, on the latest rows too
    seconds = median(np.diff(ends)) / rows * rows_per_epoch * rounds
    # A frozen body runs once in any case. Having paid for that, the head gets a little time too.
    once = bodies.seconds / rows * data.count
    left = max(_SAFETY * (deadline - perf_counter()) - once, _LEAST_HEAD_SHARE * once)
    return int(problem.recipe.epochs), left / seconds
