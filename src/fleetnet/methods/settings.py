"""Settings: frozen, validated plain data, which is saved under the name of its class.

Subclassing `Setting` makes a pydantic dataclass and registers it, in the library or in a script.
"""

import ast
import dataclasses
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar, dataclass_transform

import pydantic
from pydantic import ConfigDict, Field, ValidationError

from fleetnet.errors import InputError

Count: TypeAlias = Annotated[int, Field(ge=1)]
Positive: TypeAlias = Annotated[float, Field(gt=0)]
NonNegative: TypeAlias = Annotated[float, Field(ge=0)]
Fraction: TypeAlias = Annotated[float, Field(ge=0, lt=1)]

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
_registry: dict[str, type["Setting"]] = {}
S = TypeVar("S", bound="Setting")


@dataclass_transform(frozen_default=True)
class _SettingType(type):
    def __init__(cls, name: str, *details: Any) -> None:
        super().__init__(name, *details)
        taken = _registry.get(_key(name))
        if taken is not None and taken.__module__.startswith("fleetnet."):
            raise InputError(f"{name} is the name of one of fleetnet's settings: choose another.")
        pydantic.dataclasses.dataclass(cls, frozen=True, config=_CONFIG)  # type: ignore[arg-type]
        _registry[_key(name)] = cls  # type: ignore[assignment]

    def __call__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().__call__(*arguments, **keywords)
        except ValidationError as error:
            raise InputError(_explain(cls, error)) from None


def _key(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()


class Setting(metaclass=_SettingType):
    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]


def field_values(setting: Setting) -> dict[str, Any]:
    return {field.name: getattr(setting, field.name) for field in dataclasses.fields(setting)}


def find(name: str, family: type[S]) -> type[S]:
    """The class of that name, however it is spelt: `leaky_relu` finds `LeakyReLU`."""
    found = _registry.get(_key(name))
    if found is not None and issubclass(found, family):
        return found
    known = [kind.__name__ for kind in _registry.values() if issubclass(kind, family)]
    known.remove(family.__name__)
    hint = f"Use one of {', '.join(known)}." if len(known) < 15 else suggestion(name, known)
    raise InputError(
        f"There is no {family.__name__.lower()} named {name!r}. {hint} "
        "If it is your own, define or import its class first."
    )


def suggestion(name: str, known: list[str]) -> str:
    close = get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"The choices are {', '.join(known)}."


def to_data(value: Any) -> Any:
    """A setting as dictionaries and lists, tagged with `kind`. None fields are left out."""
    if isinstance(value, Setting):
        given = {name: x for name, x in field_values(value).items() if x is not None}
        return {"kind": type(value).__name__, **to_data(given)}
    if isinstance(value, Mapping):
        return {name: to_data(x) for name, x in value.items()}
    return [to_data(x) for x in value] if isinstance(value, list | tuple) else value


def from_data(data: Any) -> Any:
    if isinstance(data, Mapping):
        values = {name: from_data(x) for name, x in data.items()}
        if isinstance(values.get("kind"), str):
            return find(values.pop("kind"), Setting)(**values)
        return values
    return [from_data(x) for x in data] if isinstance(data, list) else data


def parse(text: str) -> Any:
    """A value written as in Python, such as `SGD(0.5, momentum=Cosine(0.9))`, without running it.

    Bare words are strings, except for true, false and none.
    """

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Call(ast.Name(name), arguments, keywords):
                named = {str(keyword.arg): value(keyword.value) for keyword in keywords}
                return find(name, Setting)(*map(value, arguments), **named)
            case ast.Name(word):
                return {"true": True, "false": False, "none": None}.get(word, word)
            case ast.List(items) | ast.Tuple(items):
                return [value(item) for item in items]
        return ast.literal_eval(node)

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError):
        message = f"Cannot read {text!r}: write a number, a word, or a setting such as SGD(0.1)."
        raise InputError(message) from None


def replace_at(owner: Any, path: str, value: Any) -> Any:
    """A copy with one value changed, at a path such as `layers.0.units`."""
    head, _, rest = path.partition(".")
    if isinstance(owner, tuple):
        if not head.lstrip("-").isdigit() or not -len(owner) <= int(head) < len(owner):
            raise InputError(f"{head!r} is not a position in a list of {len(owner)}: count from 0.")
        items = list(owner)
        items[int(head)] = replace_at(items[int(head)], rest, value) if rest else value
        return tuple(items)
    if not isinstance(owner, Setting):
        raise InputError(f"{owner!r} has no setting {head!r}: set it as a whole.")
    if head not in field_values(owner):
        raise InputError(_no_such_field(type(owner), head))
    changed = replace_at(getattr(owner, head), rest, value) if rest else value
    return dataclasses.replace(owner, **{head: changed})


def _no_such_field(kind: Any, name: str) -> str:
    names = [field.name for field in dataclasses.fields(kind)]
    return f"{kind.__name__} has no setting {name!r}. {suggestion(name, names)}"


def _explain(kind: Any, error: ValidationError) -> str:
    unknown = [p for p in error.errors() if p["type"] == "unexpected_keyword_argument"]
    if unknown:
        return _no_such_field(kind, str(unknown[0]["loc"][-1]))
    problem = error.errors()[0]
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        return str(cause)
    names = [field.name for field in dataclasses.fields(kind)]
    if problem["type"] == "unexpected_positional_argument":
        return f"{kind.__name__} takes only these settings: {', '.join(names) or 'none'}."
    place = problem["loc"][0] if problem["loc"] else ""
    name = names[place] if isinstance(place, int) else place
    if problem["type"].startswith("missing"):
        return f"{kind.__name__} needs a value for {name}."
    wanted = problem["msg"].replace("Input should", "should").replace("a dictionary or ", "")
    return f"{kind.__name__}'s {name} cannot be {problem['input']!r}: {wanted}."
