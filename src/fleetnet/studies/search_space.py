"""The recipes that a sweep tries: a grid or random draws, and depths at an equal budget."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import product
from math import ceil, floor, prod, sqrt
from typing import Any

import numpy as np

from fleetnet.data.arrays import require_count
from fleetnet.errors import InputError
from fleetnet.methods import chain
from fleetnet.methods.optimizers import LBFGS
from fleetnet.methods.settings import Setting, number_types
from fleetnet.model.network import Network
from fleetnet.model.recipe import Recipe
from fleetnet.model.shorthands import hidden_sizes, reshaped

_SHAPE = ("depth", "width", "parameters")
_SHORTHAND_TYPES = dict.fromkeys((*_SHAPE, "hidden"), int) | {
    "dropout": float,
    "input_dropout": float,
}


class Between(Setting):
    """Random values, which are whole if the setting is. With `log`, each decade is as likely."""

    low: int | float
    high: int | float
    log: bool = False

    def __post_init__(self) -> None:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise InputError("Between needs low under high and, with log, above zero.")

    def suited_to(self, path: str) -> "Between":
        """With ends of the setting's type, by which `rvs` goes."""
        name = path.rpartition(".")[2]
        types = {_SHORTHAND_TYPES[name]} if name in _SHORTHAND_TYPES else number_types(name)
        if types == {int}:
            return replace(self, low=ceil(self.low), high=floor(self.high))
        if types == {float}:
            return replace(self, low=float(self.low), high=float(self.high))
        return self

    def rvs(self, random_state: np.random.RandomState) -> float:
        """One draw. The name is that of SciPy's distributions, which serve as well."""
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        low, high = self.low, self.high + whole
        share = random_state.uniform()
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        return floor(value) if whole else value


def around(recipe: Recipe) -> dict[str, Any]:
    """The usual search: the settings that matter most, some way to either side of the recipe's."""
    space: dict[str, Any] = {}
    optimizer = recipe.optimizer
    rate = getattr(optimizer, "learning_rate", None)
    path = "optimizer.learning_rate" + ".initial" * hasattr(rate, "initial")
    if isinstance(rate := getattr(rate, "initial", rate), float) and rate:
        space[path] = Between(rate / 4, rate * 6, log=True)
    if decay := getattr(optimizer, "weight_decay", 0):
        space["optimizer.weight_decay"] = Between(decay / 10, decay * 10, log=True)
    else:
        space["l2"] = Between(1e-6, 1e-2, log=True)
    if sizes := hidden_sizes(recipe.layers):
        space["depth"] = list(range(max(1, len(sizes) - 1), len(sizes) + 2))
        space["width"] = [ceil(sizes[0] / 2), sizes[0], 2 * sizes[0]]
        if not isinstance(optimizer, LBFGS):
            space["dropout"] = [0.0, 0.1, 0.25]
    return space


def needs_draws(vary: Any) -> bool:
    return isinstance(vary, Mapping) and any(hasattr(values, "rvs") for values in vary.values())


def choices(vary: Mapping[str, Any], draws: int | None, seed: int) -> list[dict[str, Any]]:
    """Every combination of the values or, with `draws`, that many taken at random."""
    if not isinstance(vary, Mapping) or not all(isinstance(path, str) for path in vary):
        raise InputError('Say what to vary, as in {"optimizer.learning_rate": [0.5, 0.1]}.')
    space = {path: _options(path, values, draws) for path, values in vary.items()}
    if draws is not None:
        require_count(draws, "draws")
    listed = all(isinstance(values, list) for values in space.values())
    if draws is None or (listed and draws >= prod(map(len, space.values()))):
        return [dict(zip(space, values, strict=True)) for values in product(*space.values())]
    from sklearn.model_selection import ParameterSampler

    drawn = ParameterSampler(space, draws, random_state=seed % 2**32)
    return [{path: _plain(choice[path]) for path in space} for choice in drawn]


def _options(path: str, values: Any, draws: int | None) -> Any:
    if hasattr(values, "rvs"):
        if draws is None:
            raise InputError(f"{path} is to be drawn at random: say how many draws to make.")
        return values.suited_to(path) if isinstance(values, Between) else values
    is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    if not is_list or not (options := [_plain(value) for value in values]):
        raise InputError(f"{path} needs a list of values to try, not {values!r}.")
    return options


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def equal_widths(inputs: int, outputs: int, depth: int, parameters: int) -> int:
    """The width at which `depth` hidden layers come nearest that many weights and biases."""
    given = {"inputs": inputs, "outputs": outputs, "depth": depth, "parameters": parameters}
    for name, value in given.items():
        require_count(value, name)
    # A width of w has (depth - 1) w² + (inputs + outputs + depth) w + outputs parameters.
    a, b, c = depth - 1, inputs + outputs + depth, max(0, parameters - outputs)
    below = max(1, floor(2 * c / (b + sqrt(b * b + 4 * a * c))))
    return min(below, below + 1, key=lambda w: abs(a * w * w + b * w - c))


def apply(recipe: Recipe, choice: Mapping[str, Any], build: Callable[[Recipe], Network]) -> Recipe:
    """The recipe with those settings. `build` makes a recipe's network for the study's data."""
    recipe = recipe.with_settings({path: x for path, x in choice.items() if path not in _SHAPE})
    depth, width, parameters = map(choice.get, _SHAPE)
    if depth is None and width is None and parameters is None:
        return recipe
    if width is not None and parameters is not None:
        raise InputError("Vary width or parameters, not both: each decides the other.")
    if not (sizes := hidden_sizes(recipe.layers)):
        raise InputError(
            "To vary depth, width or parameters, the recipe needs a hidden Dense layer."
        )
    depth = len(sizes) if depth is None else depth
    require_count(depth, "depth", least=0)
    if parameters is not None and depth:
        require_count(parameters, "parameters")
        width = _width_for(build(recipe), depth, parameters)
    return recipe.with_settings({"hidden": [sizes[0] if width is None else width] * depth})


def _width_for(network: Network, depth: int, parameters: int) -> int:
    """The width at which a network like this one comes nearest that many trainable parameters."""

    def count(width: int) -> int:
        layers = reshaped(network.layers, {"hidden": [width] * depth})
        declared = chain.parameters(layers, network.shapes[0]).values()
        return sum(prod(parameter.shape) for parameter in declared if parameter.is_trained)

    above = bisect_left(range(parameters), parameters, lo=1, key=count)
    return min(max(above - 1, 1), above, key=lambda width: abs(count(width) - parameters))
