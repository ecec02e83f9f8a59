"""Pickles that hold public names only, and so outlive any move of the modules behind them."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any


@dataclass(frozen=True)
class PublicName:
    """Stands for `fleetnet.<name>` in what `__reduce__` returns, and is pickled as that name."""

    name: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return resolve_name(f"fleetnet:{self.name}")(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (f"fleetnet:{self.name}",)


def is_public(kind: type) -> bool:
    return getattr(resolve_name("fleetnet"), kind.__name__, None) is kind


def reduce_by_name(instance: Any) -> tuple[Any, ...]:
    """What `__reduce__` returns for a public dataclass: a call of its name, with its fields."""
    values = {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}
    return partial(PublicName(type(instance).__name__), **values), ()
