"""Turns data of any kind into data sets, and fits them to a model if there is one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from fleetnet.data.arrays import as_targets, checked_weights, distinct, require_count
from fleetnet.data.dataset import PART_WORDS, Dataset, PartName, Parts
from fleetnet.data.io.npz import standard_images
from fleetnet.data.io.sources import read_arrays
from fleetnet.data.tasks import TaskName
from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.files import PathLike
from fleetnet.model.inputs import Inputs
from fleetnet.model.model import Model, as_model, load
from fleetnet.notices import notify
from fleetnet.workflow.messages import log
from fleetnet.workflow.options import FileOptions, ReadOptions, ScoreOptions

if TYPE_CHECKING:
    from fleetnet.data.columns.schema import Schema


T = TypeVar("T")

_OF_TABLES = ("target", "ignore", "categorical", "numeric", "text", "group", "time", "weight")


@dataclass(frozen=True, eq=False)
class Expected:
    """What a model, or the training rows, have fixed about the data that follows."""

    task: TaskName | None = None
    classes: Array | None = None
    inputs: Inputs | None = None
    """For arrays."""
    schema: "Schema | None" = None
    most_side: int | None = None
    """The longest side of a picture that a pretrained network has a use for."""
    targets: tuple[str, ...] | None = None
    """The names of several."""

    @property
    def shape(self) -> Shape | None:
        return self.inputs.shape if self.inputs else None

    @classmethod
    def by(cls, model: Model) -> Self:
        known = cls(model.task.name, model.classes, targets=model.task.names)
        if model.encoder is not None:
            return replace(known, schema=model.encoder.schema)
        return replace(known, inputs=model.inputs)


@dataclass(frozen=True, eq=False)
class Source:
    """Data as it was read."""

    given: Any
    parts: Parts[Dataset]
    encoding: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns to ignore, and those to read as categories, numbers or text."""
    rows_without_target: int = 0


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def names_columns(target: Any, data: Any) -> bool:
    """Whether `target` picks columns of the data, rather than holding the targets themselves."""
    if not isinstance(target, list | tuple):
        return isinstance(target, str | Integral | None)
    are_names = all(isinstance(key, str) for key in target) and len(set(target)) == len(target)
    return is_path(data) or (_is_table(data) and are_names)


def load_labelled(
    given: Any, read: ReadOptions, scoring: ScoreOptions, expected: Expected
) -> Source:
    """`given` is a name, a path, a table, a pair `(X, y)`, or the parts of a data set."""
    if read.image_size is not None:
        require_count(read.image_size, "`image_size=`")
    of_source = f" of {given}" if is_path(given) else ""
    parts = _load_arrays(given, expected, read.image_size)
    if parts is None:
        from fleetnet.workflow import table_loading  # Arrow is slow to load

        like = expected.schema
        pair = Dataset.of_pair(given, "train").compact() if _is_pair(given) else None
        table = table_loading.load_table(given if pair is None else pair.X, read, like)
        if pair is None:
            as_before = expected.targets or (like.target if like else None)
            wanted = as_before if read.target is None else read.target
            data = table_loading.with_targets(
                table, wanted, read, scoring, expected.task, expected.classes
            )
        else:
            data = replace(pair, X=table, source_rows=None).converted(is_table=True)
        data, encoding = table_loading.with_roles(data, len(table), read, scoring)
        if expected.shape is not None:
            X = table_loading.as_matrix(data.X.drop(encoding["ignore"]), expected.shape)
            data = replace(data, X=X)
        data = replace(data, origin=f"rows{of_source}")
        return Source(given, Parts(data), encoding, len(table) - data.count)

    for name, value in (vars(read) | vars(scoring)).items():
        is_name = isinstance(value, str | int) or (name in vars(read) and bool(value))
        if name in _OF_TABLES and is_name:
            raise InputError(
                f"`{name}=` names a table's column, but the data{of_source} is not a table."
            )
    labelled: dict[PartName, Dataset] = {}
    for name, data in parts.by_name.items():
        origin = f"{PART_WORDS[name]} " * (len(parts.by_name) > 1) + f"rows{of_source}"
        if data.y is not None:
            data = replace(data, y=_spelt_as(expected.classes, data.y), origin=origin)
            weights = checked_weights(scoring.weight, len(data.y), "`weight=`")
            labelled[name] = Dataset.of(data, None, weights, scoring.group, scoring.time)
        elif name == "train":
            raise InputError(
                f"The data{of_source} has no targets. Pictures need a subfolder for each class, "
                "IDX images a file of labels beside them, and a NumPy archive an array named y."
            )
        else:
            notify("skipped", f"The {origin} have no targets, and are left out.")
    return Source(given, Parts(**labelled))


def load_unlabelled(
    given: PathLike,
    read: FileOptions,
    keep: Sequence[str],
    part: PartName | None,
    expected: Expected,
) -> tuple[Any, dict[str, Any]]:
    """The inputs, and the columns that go before their predictions."""
    parts = _load_arrays(given, expected, labelled=False)
    if parts is not None:
        if keep:
            raise InputError(f"`keep=` names a table's columns, but {given} is not a table.")
        data = chosen_part(parts, part)
        return data.X, {} if data.files is None else {"file": data.files}
    from fleetnet.workflow import table_loading  # Arrow is slow to load

    table = chosen_part(Parts(table_loading.load_table(given, read, expected.schema)), part)
    kept = {name: table.column(name) for name in table_loading.find_columns(table, keep)}
    if expected.shape is None:
        return table, kept
    has_spare = table.shape[1] > expected.shape[0]
    return table_loading.as_matrix(table.drop(kept) if has_spare else table, expected.shape), kept


def chosen_part(parts: Parts[T], wanted: PartName | None) -> T:
    """By default the last: test rows if there are any, or else validation rows, or else all."""
    present = list(parts.by_name)
    if wanted is not None and wanted not in present:
        fix = f"choose {' or '.join(present)}" if len(present) > 1 else "leave out `part=`"
        raise InputError(f"The data has no {wanted} part: {fix}.")
    if len(present) > 1:
        log.info(f"Taking the {wanted or present[-1]} part of the data.")
    return parts.by_name[wanted or present[-1]]


def _load_arrays(
    given: Any, expected: Expected, side: int | None = None, labelled: bool = True
) -> Parts[Dataset] | None:
    """None for a table."""
    if is_path(given):
        parts = read_arrays(
            os.fspath(given),
            shape=expected.shape,
            side=side,
            labelled=labelled,
            most_side=expected.most_side,
        )
    elif isinstance(given, Parts):
        parts = Parts(**{name: _arrays_in(x, name) for name, x in given.by_name.items()})
    else:
        is_arrays = _is_pair(given) and expected.schema is None and not _is_table(given[0])
        parts = Parts(_arrays_in(given, "train")) if is_arrays else None
    if parts is None:
        return None
    if parts.train.is_images and expected.schema is not None:
        raise InputError(f"The model takes a table, but {given} holds images.")
    return Parts(
        **{name: _as_expected(x, parts.train, expected.inputs) for name, x in parts.by_name.items()}
    )


def _as_expected(data: Dataset, training: Dataset, inputs: Inputs | None) -> Dataset:
    """Images of bytes stand for 0 to 1. They stay bytes if the model can take them so."""
    if inputs and len(inputs.shape) > 1 and data.X.shape[1:] == (prod(inputs.shape),):
        data = replace(data, X=data.X.reshape(-1, *inputs.shape))
    if not data.is_images:
        return data
    takes_bytes = inputs.scales_bytes if inputs else training.X.dtype == np.uint8
    data = replace(data, scales_bytes=data.X.dtype == np.uint8)
    data = data if takes_bytes else data.with_float_pixels()
    if inputs:
        inputs.require_same_units(data.X, "the images")
    return data


def _is_pair(given: Any) -> bool:
    return isinstance(given, Dataset) or (isinstance(given, tuple) and len(given) in (2, 3))


def _is_table(X: Any) -> bool:
    is_records = isinstance(X, list) and bool(X) and isinstance(X[0], Mapping)
    return is_records or isinstance(X, Mapping) or hasattr(X, "columns") or hasattr(X, "is_table")


def _arrays_in(pair: Any, part: PartName) -> Dataset:
    """As they would be read from a file."""
    data = Dataset.of_pair(pair, part).compact()
    data = replace(data, y=as_targets(data.y), source_rows=None).converted(is_table=False)
    return replace(data, X=standard_images(data.X)) if data.is_images else data


def _spelt_as(classes: Array | None, y: Array) -> Array:
    """Makes the folder name "7" the label 7, or the reverse, to suit a model's classes."""
    if classes is None or y.ndim != 1 or (classes.dtype.kind in "UO") == (y.dtype.kind in "UO"):
        return y
    known = {str(label): label for label in classes.tolist()}
    present, numbers = distinct(y)
    return np.array([known.get(str(x), x) for x in present.tolist()], dtype=object)[numbers]


def find_model(given: Any) -> Model:
    """A model, from its file, the folder of its run, or anything that holds one."""
    return load(given) if is_path(given) else as_model(given)
