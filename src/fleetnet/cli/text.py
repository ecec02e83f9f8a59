"""What the commands print: results on standard output, and messages on standard error."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterable, Sequence
from keyword import iskeyword
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fleetnet.methods.settings import Setting, field_values, parse, to_data
from fleetnet.training.model import Model
from fleetnet.training.recipe import Recipe

_ALWAYS_SHOWN = ("layers", "optimizer", "batch_size", "epochs", "seed")
_UNNAMED = ("activation", "size")


def say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def print_json(results: dict[str, Any]) -> None:
    print(json.dumps(_without_nan(to_data(results)), indent=2, default=lambda x: x.tolist()))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nan(x) for name, x in value.items()}
    if isinstance(value, list):
        return [_without_nan(x) for x in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], stderr: bool = False) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in header:
        table.add_column(Text(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))  # as Text, a user's [brackets] are not markup
    console = Console(stderr=stderr)
    if not console.is_terminal:
        console.width = 1000
    console.print(table)


def print_readings(model: Model) -> None:
    if model.encoder is not None:
        print_table(["Column", "Read as"], model.encoder.readings.items(), stderr=True)


def describe_recipe(recipe: Recipe) -> list[str]:
    """A line for each setting that matters, written as its flag takes it."""
    shown = dict.fromkeys(_ALWAYS_SHOWN) | _changed(recipe)
    width = max(map(len, shown))
    return [f"  {name:<{width}}  {written(getattr(recipe, name))}" for name in shown]


def written(value: Any) -> str:
    """Text that `settings.parse` reads back, such as `SGD(0.5, momentum=0.9)`."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(written, value))}]"
    if not isinstance(value, Setting):
        is_word = isinstance(value, str) and value.isidentifier() and not iskeyword(value)
        is_word = is_word and parse(value) == value
        return value if is_word else repr(value)
    names, arguments = [field.name for field in dataclasses.fields(value)], []
    for place, (name, x) in enumerate(_changed(value).items()):
        is_obvious = names[place] == name and (place == 0 or name in _UNNAMED)
        arguments.append(written(x) if is_obvious else f"{name}={written(x)}")
    return f"{type(value).__name__}({', '.join(arguments)})"


def _changed(setting: Setting) -> dict[str, Any]:
    defaults = {field.name: field.default for field in dataclasses.fields(setting)}
    return {name: x for name, x in field_values(setting).items() if x != defaults[name]}
