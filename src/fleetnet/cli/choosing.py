"""Chooses the recipe of a run, from its flags and its data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from fleetnet.cli.loading import load_labelled
from fleetnet.cli.options import Reading, Ties
from fleetnet.cli.presets import PRESETS, Outline, PresetName
from fleetnet.cli.recipe_flags import RecipeFlags
from fleetnet.cli.rows import Data, Expected
from fleetnet.cli.text import describe_recipe, say
from fleetnet.errors import InputError
from fleetnet.methods.layers import Output
from fleetnet.methods.optimizers import LBFGS
from fleetnet.training.inference import task_name
from fleetnet.training.model import Model
from fleetnet.training.recipe import Encoding, Recipe, TaskName
from fleetnet.training.shorthands import changed
from fleetnet.training.tasks import as_targets

_OF_DENSE_NETWORKS = ("hidden", "depth", "width", "parameters", "units")
_USUAL_BRIGHTEST = (0.25, 8.0)
"""Images whose largest value is outside this range have not been scaled for a network."""


@dataclass(frozen=True, eq=False)
class Job:
    data: Data
    recipe: Recipe
    task: TaskName
    origin: str
    """Where the recipe started: a preset, a file or a model."""

    def announce(self, counts: dict[str, int]) -> None:
        pool = self.data.parts["train"]
        shape = " x ".join(map(str, pool.X.shape[1:]))
        each = f"{shape} pixels" if self.data.kind == "images" else f"{shape} columns"
        rows = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        say(f"Task: {self.task}, from {each}. Rows: {rows}.")
        say(f"Recipe, from {self.origin}:", *describe_recipe(self.recipe))


def prepare(
    source: str,
    flags: RecipeFlags,
    reading: Reading,
    ties: Ties,
    start: Model | None = None,
    unfinished: Recipe | None = None,
    varied: Iterable[str] = (),
) -> Job:
    """Reads the data, and applies the flags to a preset, a file, or the recipe of earlier work."""
    if flags.preset and flags.recipe:
        raise InputError("Give --preset or --recipe, not both.")
    base, origin = None, ""
    if flags.recipe:
        base, origin = Recipe.load(flags.recipe), str(flags.recipe)
    elif unfinished and not flags.preset:
        base, origin = unfinished, "the interrupted run"
    elif start and not flags.preset:
        base, origin = start.recipe, "the model"
    # These come first: the task decides how a table's target is read, and which preset fits.
    changes = flags.changes
    leading = {n: x for n, x in changes.items() if n in ("task", "layers", "loss", "optimizer")}
    asked = changed(Recipe((Output(),), task=base.task if base else None), leading)
    expected = Expected.by(start) if start else Expected(task=asked.task)
    data = load_labelled(source, reading, ties, expected)
    pool = data.parts["train"]
    if base is None:
        name = flags.preset or _usual_preset(data, asked, [*changes, *varied])
        has_classes = _task(asked, data) == "classification"
        base = PRESETS[name](Outline(data.kind, len(pool), pool.X.shape[1:], has_classes))
        origin = f"the {name} preset"
    recipe = changed(base, changes)
    if start is not None:
        if recipe.task not in (None, start.task.name):
            raise InputError(f"The model is for {start.task.name}, and its task cannot change.")
        return Job(data, recipe, start.task.name, origin)
    recipe = suited_to(data, recipe)
    return Job(data, recipe, task_name(recipe, as_targets(pool.y)), origin)


def suited_to(data: Data, recipe: Recipe) -> Recipe:
    """Fills in what a recipe leaves open and the data decides: its task, encoding and scaling."""
    if data.kind == "table":
        encoding = recipe.encoding or Encoding()
        asked = {
            f"encoding.{name}": tuple(dict.fromkeys((*getattr(encoding, name), *columns)))
            for name, columns in data.columns.items()
        }
        return replace(recipe, encoding=encoding, task=_task(recipe, data)).with_settings(asked)
    if recipe.standardize is not None or recipe.encoding is not None:
        return recipe
    low, high = _USUAL_BRIGHTEST
    is_scaled = data.kind == "images" and low <= data.parts["train"].X.max() <= high
    return recipe if is_scaled else replace(recipe, standardize=True)


def _task(recipe: Recipe, data: Data) -> TaskName:
    """A table's reader has seen how the targets are spelt, so its guess outranks the usual one."""
    is_open = isinstance(recipe.layers[-1], Output) and recipe.loss is None
    guess = data.task if is_open else None
    return recipe.task or guess or task_name(recipe, as_targets(data.parts["train"].y))


def _usual_preset(data: Data, asked: Recipe, paths: list[str]) -> PresetName:
    if isinstance(asked.optimizer, LBFGS):  # it can use neither dropout nor augmentation
        return "plain"
    if data.kind == "table":
        return "table"
    is_dense = any(path.rpartition(".")[2] in _OF_DENSE_NETWORKS for path in paths)
    return "convnet" if data.kind == "images" and not is_dense else "dense"
