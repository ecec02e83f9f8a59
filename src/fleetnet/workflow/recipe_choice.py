"""Chooses the recipe of a run, from its options and its data."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import fleetnet.workflow.presets as presets
from fleetnet.data.arrays import is_sparse
from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import TaskName
from fleetnet.data.traits import are_signals
from fleetnet.errors import InputError
from fleetnet.methods.layers import Output
from fleetnet.methods.optimizers import LBFGS
from fleetnet.model.encoding import Encoding
from fleetnet.model.model import Model
from fleetnet.model.portfolio import OF_ONE_NETWORK, heads_of
from fleetnet.model.recipe import Recipe
from fleetnet.model.timm import Config
from fleetnet.training.inference import task_name
from fleetnet.training.variants import WIDE_COLUMNS, is_wide
from fleetnet.workflow.loading import Expected, Source, is_path, load_labelled
from fleetnet.workflow.messages import log
from fleetnet.workflow.options import PresetName, ReadOptions, RecipeChoice, ScoreOptions
from fleetnet.workflow.pretrained import pretrained, suggest_pretrained

_LEADING = ("task", "layers", "loss", "optimizer", "pretrained", "exposure")
_OF_DENSE_NETWORKS = ("hidden", "depth", "width", "parameters", "units")
_FOR_ARRAYS = OF_ONE_NETWORK | {"augment", "standardize", "dtype", "encoding"}
"""Whoever sets one of these for an array has one dense network in mind."""
_MOST_TARGETS = 32


@dataclass(frozen=True, eq=False)
class Setup:
    """The data of a run, with the recipe that was chosen for it."""

    source: Source
    recipe: Recipe
    task: TaskName
    origin: str
    """Where the recipe started: a preset, a file or a model."""

    def announce(self, counts: Mapping[str, int]) -> None:
        data = self.source.parts.train
        each = " x ".join(map(str, data.X.shape[1:])) + (
            " values" if data.is_images else " columns"
        )
        rows = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        log.info(f"Task: {self.task}, from {each}. Rows: {rows}.")
        log.info(f"Recipe, from {self.origin}:\n{self.recipe.describe()}")
        if self.origin.endswith(" preset") and not self.recipe.pretrained:
            suggest_pretrained(data)


def set_up(
    data: Any,
    choice: RecipeChoice,
    read: ReadOptions,
    scoring: ScoreOptions,
    *,
    start: Model | None = None,
    unfinished: Recipe | None = None,
    varied: Iterable[str] = (),
) -> Setup:
    """Reads the data, and applies the settings to a preset, a recipe, or that of earlier work."""
    preset, base, origin = choice.preset, None, ""
    if preset and choice.recipe:
        raise InputError("Give `preset=` or `recipe=`, not both.")
    if preset not in (None, *presets.BY_NAME):
        raise InputError(f"There is no preset {preset!r}. Use {', '.join(presets.BY_NAME)}.")
    if choice.settings.get("pretrained") and (preset or start):
        raise InputError("`pretrained=` chooses the network: give no preset or model beside it.")
    if choice.recipe:
        base, origin = (
            read_recipe(choice.recipe),
            str(choice.recipe if is_path(choice.recipe) else "the caller"),
        )
    elif unfinished and not preset:
        base, origin = unfinished, "the interrupted run"
    elif start and not preset:
        base, origin = start.recipe, "the model"
    # These come first: the task decides how a table's target is read, and which preset fits.
    leading = {name: x for name, x in choice.settings.items() if name in _LEADING}
    kept = {"task": base.task, "pretrained": base.pretrained} if base else {}
    asked = Recipe((Output(),)).with_settings(kept | leading)
    source = load_labelled(data, read, scoring, Expected.by(start) if start else _expected(asked))
    if base is None:
        rows = source.parts.train
        rule: Callable[[Dataset], Recipe]
        if asked.pretrained:
            rule, origin = pretrained(asked.pretrained), "the pretrained preset"
        else:
            preset = preset or _usual_preset(rows, asked, [*choice.settings, *varied])
            rule, origin = presets.BY_NAME[preset], f"the {preset} preset"
        base = rule(replace(rows, task=task_name(asked, rows)))
    recipe = base.with_settings(choice.settings)
    if start is not None:
        if recipe.task not in (None, start.task.name):
            raise InputError(f"The model is for {start.task.name}, and its task cannot change.")
        return Setup(source, recipe, start.task.name, origin)
    recipe = adapted_to(source, recipe)
    return Setup(source, recipe, task_name(recipe, source.parts.train), origin)


def _expected(asked: Recipe) -> Expected:
    side = Config.read(asked.pretrained).side if asked.pretrained else None
    return Expected(asked.task, most_side=side)


def read_recipe(given: Any) -> Recipe:
    if not isinstance(given, Recipe) and not is_path(given):
        raise InputError(f"Give a Recipe or its file, not {given!r}. A preset goes by its name.")
    return given if isinstance(given, Recipe) else Recipe.load(given)


def adapted_to(source: Source, recipe: Recipe) -> Recipe:
    """Fills in what a recipe leaves open and the data decides: its task, encoding and scaling."""
    data = source.parts.train
    if data.is_table:
        encoding = recipe.encoding or Encoding()
        asked = {
            f"encoding.{name}": tuple(dict.fromkeys((*getattr(encoding, name), *columns)))
            for name, columns in source.encoding.items()
        }
        return recipe.with_settings(asked, encoding=encoding, task=task_name(recipe, data))
    is_open = recipe.standardize is None and recipe.encoding is None and not recipe.pretrained
    return (
        replace(recipe, standardize=True)
        if is_open and presets.needs_standardizing(data)
        else recipe
    )


def _usual_preset(data: Dataset, asked: Recipe, paths: list[str]) -> PresetName:
    if isinstance(asked.optimizer, LBFGS):  # it can use neither dropout nor augmentation
        return "plain"
    if data.is_table:
        return "table"
    is_dense = any(path.rpartition(".")[2] in _OF_DENSE_NETWORKS for path in paths)
    if is_dense:
        return "dense"
    if are_signals(data) or data.is_images:
        return "signals" if are_signals(data) else "convnet"
    return "table" if _are_columns(data) and _FOR_ARRAYS.isdisjoint(heads_of(paths)) else "dense"


def _are_columns(data: Dataset) -> bool:
    """Not pixels or embeddings: hundreds of alike values, with rows enough to learn them."""
    if is_sparse(data.X) or data.X.ndim != 2:
        return False
    outputs = prod(data.y.shape[1:])
    is_few = data.X.shape[1] <= WIDE_COLUMNS or is_wide(data.count, data.X.shape[1])
    return is_few and outputs <= _MOST_TARGETS
