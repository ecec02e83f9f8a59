"""The recipes that a sweep tries: a grid or random draws, and depths at an equal budget."""

from collections.abc import Callable, Iterable, Mapping
from itertools import product
from math import floor, prod, sqrt
from typing import Any

import numpy as np

from fleetnet.data.arrays import require_count
from fleetnet.errors import InputError
from fleetnet.methods.layers import Dense
from fleetnet.methods.settings import Setting
from fleetnet.model.network import Network
from fleetnet.model.recipe import Recipe

_SHAPE = ("depth", "width", "parameters")


class Between(Setting):
    """Random values: whole numbers if both ends are. With `log`, each decade is as likely."""

    low: int | float
    high: int | float
    log: bool = False

    def __post_init__(self) -> None:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise InputError("Between needs low under high and, with log, above zero.")

    def rvs(self, random_state: np.random.RandomState) -> float:
        """One draw. The name is that of SciPy's distributions, which serve as well."""
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        low, high = self.low, self.high + whole
        share = random_state.uniform()
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        return floor(value) if whole else value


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
        return values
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
    hidden = [place for place, layer in enumerate(recipe.layers[:-1]) if isinstance(layer, Dense)]
    if not hidden:
        raise InputError(
            "To vary depth, width or parameters, the recipe needs a hidden Dense layer."
        )
    first, depth = hidden[0], len(hidden) if depth is None else depth
    require_count(depth, "depth", least=0)
    if parameters is not None and depth:
        require_count(parameters, "parameters")
        network = build(recipe)
        before = sum(tensor.trainable for tensor in network.tensors if tensor.layer < first)
        sizes = prod(network.shapes[first]), prod(network.shapes[-1])
        width = equal_widths(*sizes, depth, max(1, parameters - before))
    elif width is None:
        (width,) = recipe.layers[first].output_shape(())
    return recipe.with_settings({"hidden": [width] * depth})
