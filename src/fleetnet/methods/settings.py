"""Settings: frozen, validated plain data, which is saved under the name of its class.

Subclassing `Setting` makes a pydantic dataclass and registers it, in the library or in a script.
"""

import ast
import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from keyword import iskeyword
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar, dataclass_transform, get_args

import pydantic
from pydantic import ConfigDict, Field, ValidationError

from fleetnet import methods
from fleetnet.errors import InputError
from fleetnet.pickling import is_public, reduce_by_name

Count: TypeAlias = Annotated[int, Field(ge=1, lt=2**63)]
Positive: TypeAlias = Annotated[float, Field(gt=0)]
NonNegative: TypeAlias = Annotated[float, Field(ge=0)]
Fraction: TypeAlias = Annotated[float, Field(ge=0, lt=1)]

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True)
_OBVIOUS = ("activation", "size")
_registry: dict[str, type["Setting"]] = {}
S = TypeVar("S", bound="Setting")


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
class _SettingType(type):
    def __call__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().__call__(*arguments, **keywords)
        except ValidationError as error:
            raise InputError(_explain(cls, error)) from None

    @property
    def __signature__(cls) -> inspect.Signature:
        """What `help()` and notebooks show, which would otherwise be that of `__call__`."""
        empty, kind = inspect.Parameter.empty, inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature(
            [
                inspect.Parameter(
                    field.name,
                    inspect.Parameter.KEYWORD_ONLY if field.kw_only is True else kind,
                    default=empty if field.default is dataclasses.MISSING else field.default,
                )
                for field in _fields(cls)
            ]
        )

    @__signature__.setter
    def __signature__(cls, ignored: Any) -> None:
        """pydantic offers one of its own, whose types are too long to read."""


def _fields(kind: Any) -> list[dataclasses.Field[Any]]:
    """In the order of the arguments."""
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return sorted(fields, key=lambda field: field.kw_only is True)


class Setting(metaclass=_SettingType):
    """A class declared with `abstract=True` is only there to be subclassed, and has no name."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if "__init__" in vars(cls):
            raise InputError(
                f"{cls.__name__} cannot have an __init__: declare each of its settings "
                "in the body of the class, such as `scale: float = 1.0`."
            )
        # cloudpickle makes an empty twin of a script's class, and drops it if it knows the class.
        is_twin = vars(cls).keys() <= {"__module__", "__doc__"} and _has_users_namesake(cls)
        # A dataclass would ignore a new default that does not repeat the field's annotation.
        inherited = [field for field in _fields(cls) if field.name in vars(cls)]
        cls.__annotations__ = {x.name: x.type for x in inherited} | inspect.get_annotations(cls)
        for field in inherited:
            default = vars(cls)[field.name]
            if field.kw_only is True and not isinstance(default, dataclasses.Field):
                setattr(cls, field.name, dataclasses.field(default=default, kw_only=True))
        pydantic.dataclasses.dataclass(cls, frozen=True, repr=False, config=_CONFIG)
        if not abstract and not is_twin:
            _register(cls)

    def __repr__(self) -> str:
        arguments = (f"{name}={x!r}" for name, x in _shown_values(self).items())
        return f"{type(self).__qualname__}({', '.join(arguments)})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return reduce_by_name(self) if is_public(type(self)) else super().__reduce_ex__(protocol)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_untagged(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            raise InputError(
                f"{dict(given)} does not say what it is. In TOML, add a line such as "
                'kind = "SGD"; in Python, call the class, as in SGD(0.1).'
            )
        return given


def _key(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("fleetnet.")


def _has_users_namesake(kind: type) -> bool:
    known = _registry.get(_key(kind.__name__))
    return known is not None and not is_built_in(known)


def _register(kind: type[Setting]) -> None:
    if not is_built_in(kind):
        _register_library()
        taken = _registry.get(_key(kind.__name__))
        if taken is not None and is_built_in(taken):
            raise InputError(f"fleetnet has its own {taken.__name__}: give yours another name.")
    _registry[_key(kind.__name__)] = kind


def _register_library() -> None:
    """Modules load on first use, but what a name means must not depend on which have."""
    for module in pkgutil.iter_modules(methods.__path__, f"{methods.__name__}."):
        importlib.import_module(module.name)


def field_values(setting: Setting) -> dict[str, Any]:
    return {field.name: getattr(setting, field.name) for field in _fields(setting)}


def _shown_values(setting: Setting) -> dict[str, Any]:
    """A field declared with `repr=False` is printed and saved only if it has been changed."""
    quiet = {field.name: field.default for field in _fields(setting) if not field.repr}
    values = field_values(setting).items()
    return {name: x for name, x in values if name not in quiet or x != quiet[name]}


def overrides_without(kind: type, method: str, partner: str) -> bool:
    """Whether the `partner` that a class has was written for an older version of `method`."""
    nearest = next(vars(x) for x in kind.__mro__ if method in vars(x) or partner in vars(x))
    return partner not in nearest


def own_classes(value: Any) -> Iterator[type[Setting]]:
    """The user's own classes among some settings, at any depth."""
    if isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from own_classes(item)
    elif isinstance(value, Setting):
        if not is_built_in(type(value)):
            yield type(value)
        yield from own_classes(tuple(field_values(value).values()))


def find(name: str, family: type[S]) -> type[S]:
    """The class of that name, however it is spelt: `leaky_relu` finds `LeakyReLU`."""
    if _key(name) not in _registry:
        _register_library()
    found = _registry.get(_key(name))
    if found is not None and issubclass(found, family):
        return found
    known = [kind.__name__ for kind in _registry.values() if issubclass(kind, family)]
    raise InputError(
        f"There is no {family.__name__.lower()} named {name!r}. {suggestion(name, known)} "
        "If it is your own, define or import its class first."
    )


def number_types(name: str) -> set[type]:
    """For each setting of that name that takes numbers: float if it takes fractions, else int."""

    def leaves(annotation: Any) -> list[Any]:
        return [x for part in get_args(annotation) for x in leaves(part)] or [annotation]

    _register_library()
    taken = [leaves(x.type) for kind in _registry.values() for x in _fields(kind) if x.name == name]
    return {float if float in types else int for types in taken if float in types or int in types}


def suggestion(name: str, known: list[str]) -> str:
    spellings = {_key(choice): choice for choice in known}
    if close := get_close_matches(_key(name), spellings, n=1, cutoff=0.7):
        return f"Did you mean {spellings[close[0]]}?"
    return f"The choices are {', '.join(known)}." if known else "There are none to choose from."


def to_data(value: Any) -> Any:
    """A setting as dictionaries and lists, tagged with `kind`. None fields are left out."""
    if isinstance(value, Setting):
        given = {name: x for name, x in _shown_values(value).items() if x is not None}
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
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        message = f"Cannot read {text!r}: write a number, a word, or a setting such as SGD(0.1)."
        raise InputError(message) from None


def replace_at(owner: Any, path: str, value: Any) -> Any:
    """A copy with one value changed, at a path such as `layers.0.units`."""
    head, _, rest = path.partition(".")
    if isinstance(owner, tuple):
        if not head.removeprefix("-").isdecimal() or not -len(owner) <= int(head) < len(owner):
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
    names = [field.name for field in _fields(kind)]
    return f"{kind.__name__} has no setting {name!r}. {suggestion(name, names)}"


def _explain(kind: Any, error: ValidationError) -> str:
    problems = error.errors()
    for problem in problems:
        if problem["type"] == "unexpected_keyword_argument":
            return _no_such_field(kind, str(problem["loc"][-1]))
        if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
            return str(cause)
    names = [field.name for field in _fields(kind)]
    if any(problem["type"] == "unexpected_positional_argument" for problem in problems):
        return (
            f"{kind.__name__} got too many values. Name them: it has {', '.join(names) or 'none'}."
        )
    problem = problems[0]
    place = problem["loc"][0] if problem["loc"] else "settings"
    name = names[place] if isinstance(place, int) else place
    if problem["type"].startswith("missing"):
        return f"{kind.__name__} needs a value for {name}."
    wanted = problem["msg"].replace("Input should", "it should").replace("a dictionary or ", "")
    return f"{kind.__name__}'s {name} cannot be {problem['input']!r}: {wanted}."


def written(value: Any) -> str:
    """Text that `settings.parse` reads back, such as `SGD(0.5, momentum=0.9)`."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(written, value))}]"
    if not isinstance(value, Setting):
        is_word = isinstance(value, str) and value.isidentifier() and not iskeyword(value)
        is_word = is_word and parse(value) == value
        return value if is_word else repr(value)
    names, arguments = [x.name for x in _fields(value) if x.kw_only is not True], []
    for place, (name, x) in enumerate(changed_fields(value).items()):
        is_obvious = names[place : place + 1] == [name] and (place == 0 or name in _OBVIOUS)
        arguments.append(written(x) if is_obvious else f"{name}={written(x)}")
    return f"{type(value).__name__}({', '.join(arguments)})"


def changed_fields(setting: Setting) -> dict[str, Any]:
    defaults = {field.name: field.default for field in dataclasses.fields(setting)}
    return {name: x for name, x in field_values(setting).items() if x != defaults[name]}
