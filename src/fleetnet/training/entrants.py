"""Trains single networks of a portfolio's variants, on one encoding and one set of folds."""

import zlib
from dataclasses import dataclass, field, replace

from fleetnet.data.dataset import Dataset, Parts
from fleetnet.data.tasks import Regression
from fleetnet.engine.batches import Backend
from fleetnet.errors import DivergenceError, InputError
from fleetnet.files import PathLike
from fleetnet.methods.embedding import Embedding
from fleetnet.model.network import count_parameters
from fleetnet.model.portfolio import Variant
from fleetnet.model.recipe import Recipe
from fleetnet.training.fit import fit_network
from fleetnet.training.inference import complete_like
from fleetnet.training.loop import Callback
from fleetnet.training.out_of_fold import outputs_for, rescaled
from fleetnet.training.problem import Problem, with_categories
from fleetnet.training.race import Trained
from fleetnet.training.sizing import sized, work_of
from fleetnet.training.targets import learn_task

_WORK_WORTH_KEEPING = 1.0
"""A quicker network gets no checkpoint: to train it again costs less than to save them all."""


@dataclass(frozen=True, eq=False)
class Entrants:
    recipe: Recipe
    """As it was given, so that each variant can fill in what it leaves open."""
    problem: Problem
    """That recipe's own."""
    targets: Dataset
    """The caller's rows, without their inputs."""
    backend: Backend
    callback: Callback
    checkpoint: PathLike | None
    _problems: dict[int, Problem] = field(default_factory=dict)

    def problem_of(self, variant: Variant) -> Problem:
        if (key := _digest(variant)) not in self._problems:
            changes = {path: x for path, x in variant.items() if path != "bags"}
            # One temperature for all of a variant's folds is steadier than one for each.
            fixed = {
                "portfolio": None,
                "calibrate": False,
                "threshold": None,
                "task": self.problem.task.name,
            }
            recipe = self.recipe.with_settings(changes | fixed, seed=self.recipe.seed ^ key)
            self._problems[key] = varied(self.problem, recipe, self.targets)
        return self._problems[key]

    def work_of(self, variant: Variant) -> float:
        problem = self.problem_of(variant)
        return work_of(problem.recipe, problem.bags[0].train.count, problem.inputs.shape)

    def fit(self, job: tuple[Variant, int], threads: int) -> Trained | DivergenceError:
        variant, bag = job
        problem, backend = self.problem_of(variant), self.backend._replace(threads=threads)
        is_kept = self.checkpoint is not None and self.work_of(variant) > _WORK_WORTH_KEEPING
        path = f"{self.checkpoint}-{_digest(variant):08x}" if is_kept else None
        try:
            objective, history = fit_network(problem, bag, None, backend, self.callback, path)
        except DivergenceError as error:
            return error.with_traceback(None)
        held_out = problem.bags[bag].valid
        assert held_out is not None
        outputs = outputs_for(held_out, objective.network, problem.inputs, threads)
        return Trained(objective.network.weights, history, outputs)


def varied(problem: Problem, recipe: Recipe, data: Dataset) -> Problem:
    """The same rows, read and divided as they are, for another recipe."""
    inputs, task = problem.inputs, problem.task
    if len({isinstance(x.layers[0], Embedding) for x in (recipe, problem.recipe)}) > 1:
        raise InputError(
            "The variants of a portfolio share one encoding: begin the layers of all of them, "
            "and of the recipe, with Embedding(), or those of none."
        )
    recipe = with_categories(recipe, inputs)
    parameters = count_parameters(recipe.layers, inputs.shape)
    recipe = sized(recipe, problem.bags[0].train.count, parameters)
    if not isinstance(task, Regression):
        return replace(problem, recipe=complete_like(recipe, problem.recipe))
    recipe, own = learn_task(recipe, task.name, data, data, inputs.shape, as_in_format_1=False)
    if (recipe.loss, recipe.layers[-1]) == (problem.recipe.loss, problem.recipe.layers[-1]):
        return replace(problem, recipe=recipe)
    shared = {id(part.y): part.y for bag in problem.bags for part in bag.by_name.values()}
    shared = {key: rescaled(y, task, own) for key, y in shared.items()}
    bags = [
        Parts(**{name: replace(part, y=shared[id(part.y)]) for name, part in bag.by_name.items()})
        for bag in problem.bags
    ]
    return replace(problem, recipe=recipe, task=own, bags=bags)


def _digest(variant: Variant) -> int:
    """It seeds the variant, so that its networks do not depend on which others were tried."""
    return zlib.crc32(repr(sorted(x for x in variant.items() if x[0] != "bags")).encode())
