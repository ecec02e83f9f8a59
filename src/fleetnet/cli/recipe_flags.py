"""A flag for each field of `Recipe`, made from the field itself, and one for each shorthand."""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin, get_type_hints

import docstring_parser
from cyclopts import Parameter

from fleetnet.cli.options import RECIPE, SETTINGS
from fleetnet.errors import InputError
from fleetnet.methods import settings
from fleetnet.model.recipe import Recipe
from fleetnet.model.shorthands import SHORTHANDS
from fleetnet.workflow.options import PresetName, RecipeChoice

_FIELDS = [field.name for field in dataclasses.fields(Recipe)]
_TYPES = get_type_hints(Recipe)
_RENAMED = {"encoding": "--column-encoding"}  # --encoding is that of a text file


def _flag(name: str, description: str) -> tuple[str, Any, None]:
    is_switch = bool in (_TYPES[name], *get_args(_TYPES[name]))
    flag = Parameter(_RENAMED.get(name), help=description, group=SETTINGS, metavar="VALUE")
    return name, Annotated[(bool if is_switch else str) | None, flag], None


if TYPE_CHECKING:

    class _Fields: ...

else:
    _HELP = {p.arg_name: p.description for p in docstring_parser.parse_from_object(Recipe).params}
    _Fields = dataclasses.make_dataclass(
        "_Fields",
        [_flag(name, _HELP.get(name, "")) for name in _FIELDS],
        frozen=True,
    )


@Parameter(name="*")
@dataclass(frozen=True)
class RecipeFlags(_Fields):
    preset: Annotated[PresetName | None, Parameter(group=RECIPE)] = None
    """The tuned defaults to start from. By default, those that suit the data."""
    recipe: Annotated[Path | None, Parameter(group=RECIPE)] = None
    """A TOML recipe to start from instead."""
    hidden: Annotated[str | None, Parameter(group=RECIPE, metavar="WIDTHS")] = None
    """The widths of the hidden dense layers, such as 100,100; or none."""
    activation: Annotated[str | None, Parameter(group=RECIPE)] = None
    """Of every hidden layer: relu, sigmoid, tanh, leaky_relu, elu, gelu, silu or linear."""
    dropout: Annotated[float | None, Parameter(group=RECIPE)] = None
    """The share dropped after each hidden dense layer."""
    input_dropout: Annotated[float | None, Parameter(group=RECIPE)] = None
    """The share dropped before the first dense layer."""
    learning_rate: Annotated[str | None, Parameter(group=RECIPE, metavar="RATE")] = None
    """A constant such as 0.1, or a schedule such as "Cosine(0.1)"."""
    momentum: Annotated[str | None, Parameter(group=RECIPE, metavar="RATE")] = None
    """Of SGD: a constant or a schedule."""
    set: Annotated[
        tuple[str, ...], Parameter(group=RECIPE, metavar="PATH=VALUE", show_default=False)
    ] = ()
    """Any one setting, such as optimizer.nesterov=true or layers.0.units=50. It may be repeated."""

    @property
    def choice(self) -> RecipeChoice:
        given = {name: getattr(self, name) for name in (*_FIELDS, *SHORTHANDS)}
        changes = {
            name: as_setting(name, settings.parse(x)) if _is_written(name, x) else x
            for name, x in given.items()
            if x is not None
        }
        return RecipeChoice(self.preset, self.recipe, changes | assignments(self.set))


def _is_written(name: str, value: Any) -> bool:
    """Whether it is written as in Python. Models, columns and metrics are named as they are."""
    if name == "threshold" and isinstance(value, str) and value[:1].isalpha():
        return value.lower() == "none"
    return isinstance(value, str) and (
        name not in ("pretrained", "exposure") or value.lower() == "none"
    )


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    pairs = (split_assignment(text, "--set optimizer.learning_rate=0.1") for text in texts)
    return {path: as_setting(path, value) for path, value in pairs}


def split_assignment(text: str, example: str) -> tuple[str, Any]:
    path, _, value = text.partition("=")
    if not value.strip():
        raise InputError(f"Cannot read {text!r}: write a setting and its value, as in {example}.")
    return re.sub(r"(?<=\w)-", "_", path.strip()), settings.parse(value)


def as_setting(path: str, value: Any) -> Any:
    """Where a recipe holds a list, one item will do, `none` is no items, and `flip` is `Flip()`."""
    if get_origin(_TYPES.get(path)) is not tuple:
        return value
    family = get_args(_TYPES[path])[0]
    items = value if isinstance(value, list) else [] if value is None else [value]
    return [settings.find(x, family)() if isinstance(x, str) else x for x in items]
