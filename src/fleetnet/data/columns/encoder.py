"""Turns a table into a matrix for a network, in a way that is learnt from training rows alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any, NamedTuple, Self, TypeAlias, get_args

import numpy as np

from fleetnet.data.arrays import chunks
from fleetnet.data.columns.cells import Coded
from fleetnet.data.columns.cross_fitting import Folds
from fleetnet.data.columns.features import Categories, Lookup, Pair, Scale, Vocabulary, learn_scales
from fleetnet.data.columns.frames import as_table
from fleetnet.data.columns.schema import Schema
from fleetnet.data.columns.table import Key, counted, listing
from fleetnet.data.columns.target_statistics import (
    cross_fit_again,
    is_many_valued,
    learn_statistics,
)
from fleetnet.data.columns.text import Words
from fleetnet.data.columns.types import Category, LeftOut, Values
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.notices import notify

Feature: TypeAlias = Scale | Categories | Lookup | Pair | Words


class Placed(NamedTuple):
    column: str
    feature: Feature
    part: slice
    """Of the matrix's columns."""


@dataclass(frozen=True, eq=False)
class Encoder:
    """Reads columns by name, with the types and conventions that they had in training."""

    schema: Schema
    columns: dict[str, list[Feature]]
    """The features of each column in use, in the order of the matrix."""
    ignored: tuple[str, ...] = ()
    rows: int = 0
    """How many it was learnt from."""

    @classmethod
    def learn(
        cls,
        X: Any,
        rows: Array,
        *,
        one_hot: bool,
        folds: Callable[[], Folds] | None = None,
        ignore: Sequence[Key] = (),
        categorical: Sequence[Key] = (),
        numeric: Sequence[Key] = (),
        text: Sequence[Key] = (),
        ordered: Mapping[str, Sequence[Any]] | None = None,
    ) -> tuple[Self, Array]:
        """Learns from some rows of X, and encodes all of them in the same pass.

        What is learnt from the targets is cross-fitted for those rows. Their `folds` are made only
        if a column needs them. Without any, the columns are encoded as they were in format 1.
        """
        table = as_table(X)
        ignored = tuple(map(table.find, ignore))
        stated = {"categorical": categorical, "numeric": numeric, "text": text}
        types = {kind: tuple(map(table.find, keys)) for kind, keys in stated.items()}
        table, folds = table.drop(ignored), folds and cache(folds)
        schema = Schema.learn(table[rows], **types, ordered=ordered, as_in_format_1=not folds)
        columns: dict[str, list[Feature]] = {column.name: [] for column in schema.used}
        parts: dict[Feature, Array] = {}
        categories: dict[str, Coded] = {}
        many_valued = []

        def add(name: str, feature: Feature, values: Any, own: Array | None = None) -> None:
            columns[name].append(feature)
            parts[feature] = feature(values).astype(np.float32)
            if own is not None:
                parts[feature][rows] = own

        for column, values, notes in schema.read(table):
            name = column.name
            for note in notes:
                if note.kind == "unreadable":  # held-out rows are bound to hold something new
                    notify(note.kind, note.message, note.column)
            if not isinstance(values, Coded):
                for scale in learn_scales(column.kind, values[rows]):
                    add(name, scale, values)
                if (
                    folds
                    and column.kind == "number"
                    and (flag := Scale.of_point_mass(values[rows]))
                ):
                    add(name, flag, values)
            elif isinstance(column, Category):
                categories[name], seen = values, values[rows]
                if folds and is_many_valued(seen):
                    many_valued.append(name)
                else:
                    add(name, Categories.learn(seen, one_hot), values)
                if column.order:
                    add(name, Lookup.of_ranks(column.order, seen), values)
            elif folds:
                words, own = Words.learn(values[rows], folds())
                add(name, words, values, own)
        if folds and many_valued:
            known = {name: values[rows] for name, values in categories.items()}
            for name, feature, fitted in learn_statistics(known, many_valued, folds(), one_hot):
                add(name, feature, _argument(name, feature, categories), fitted)
        if not parts:
            raise InputError("No column varies over the training rows: there is nothing to learn.")
        _notify_of_left_out(schema)
        encoder = cls(schema, columns, ignored, len(rows))
        matrix = np.empty((len(table), len(encoder.categories)), np.float32)
        for some in chunks(*matrix.shape):  # a piece at a time stays in the cache
            matrix[some] = np.column_stack([parts[x.feature][some] for x in encoder.placed])
        return encoder, matrix

    def transform(self, X: Any) -> Array:
        """It gives notice of cells that could not be read, or are unlike those of training."""
        table = as_table(X)
        matrix = np.empty((len(table), len(self.categories)), np.float32)
        read: dict[str, Values] = {}
        for column, values, notes in self.schema.read(table):
            for note in notes:
                notify(note.kind, note.message, note.column)
            _notify_of_new_values(column.name, column.kind, self.columns[column.name], values)
            read[column.name] = values
        for name, feature, part in self.placed:
            matrix[:, part] = feature(_argument(name, feature, read)).reshape(len(table), -1)
        if names := self.schema.newly_varying(table):
            message = "was empty or constant in training, so the model ignores its new values"
            notify("unseen", f"{'Each of ' * (len(names) > 1)}{listing(names, 10)} {message}.")
        return matrix

    def transform_to_train_on(self, X: Any, rows: Array, folds: Callable[[], Folds]) -> Array:
        """For more training. The rows may be those that it learnt from, whose targets it holds.

        So they are cross-fitted among themselves, unless they are too few to stand in for those.
        """
        matrix = self.transform(X)
        if not self.supervised.any() or 2 * len(rows) < self.rows:
            return matrix
        read, made = {x.column.name: x.values for x in self.schema.read(as_table(X)[rows])}, folds()
        for name, feature, part in self.placed:
            values = _argument(name, feature, read)
            if isinstance(feature, Words):
                matrix[rows, part] = feature.cross_fit_again(values, made)
            elif isinstance(feature, Lookup | Pair) and feature.is_supervised:
                matrix[rows, part] = cross_fit_again(feature, feature.rows(values), made)
        return matrix

    @property
    def readings(self) -> dict[str, str]:
        """How each column is read, or why it is left out."""
        return dict(self.schema.describe()) | dict.fromkeys(self.ignored, "left out, as asked")

    @cached_property
    def placed(self) -> list[Placed]:
        placed, left = [], 0
        for name, features in self.columns.items():
            for feature in features:
                placed.append(Placed(name, feature, slice(left, left := left + feature.width)))
        return placed

    @property
    def features(self) -> dict[str, slice]:
        """The part of the matrix that each column in use becomes. A pair is in its first one's."""
        ends = np.cumsum([sum(f.width for f in group) for group in self.columns.values()]).tolist()
        return dict(zip(self.columns, map(slice, [0, *ends], ends), strict=False))

    @cached_property
    def categories(self) -> tuple[int, ...]:
        """For each column of the matrix, how many categories it numbers, or 0."""
        return tuple(f.categories for _, f, _ in self.placed for _ in range(f.width))

    @property
    def supervised(self) -> Array:
        """Marks the matrix's columns in which `transform` gives away training rows' targets."""
        return np.array([f.is_supervised for _, f, _ in self.placed for _ in range(f.width)])

    def to_data(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Plain data, and the arrays that it refers to by name."""
        arrays: dict[str, Array] = {}
        vocabularies: dict[Vocabulary, int] = {}

        def stored(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                arrays[key := f"encoder.{len(arrays)}"] = value
                return key
            is_shared = isinstance(value, Vocabulary)
            return vocabularies.setdefault(value, len(vocabularies)) if is_shared else value

        def describe(feature: Feature) -> dict[str, Any]:
            own = {field.name: stored(getattr(feature, field.name)) for field in fields(feature)}
            return {"kind": type(feature).__name__, **own}

        return {
            "schema": self.schema.to_data(),
            "columns": [list(map(describe, features)) for features in self.columns.values()],
            "vocabularies": list(vocabularies),
            "ignored": self.ignored,
            "rows": self.rows,
        }, arrays

    @classmethod
    def from_data(cls, data: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        kinds = {kind.__name__: kind for kind in get_args(Feature)}
        vocabularies = list(map(Vocabulary, data.get("vocabularies", ())))

        def restore(described: Mapping[str, Any]) -> Feature:
            # Format 1 had two kinds, which it did not name, and kept their categories in place.
            kind = kinds[described.get("kind", "Categories" if "names" in described else "Scale")]
            own = {x.name: described[x.name] for x in fields(kind) if x.name in described}
            for field in fields(kind):
                if field.type is Vocabulary:
                    names = own[field.name]
                    own[field.name] = vocabularies[names] if vocabularies else Vocabulary(names)
                elif field.type is Array:
                    own[field.name] = arrays[own[field.name]]
            return kind(**own)

        schema = Schema.from_data(data["schema"])
        columns = {
            column.name: list(map(restore, features))
            for column, features in zip(schema.used, data["columns"], strict=True)
        }
        return cls(schema, columns, tuple(data["ignored"]), int(data.get("rows", 0)))


def _argument(name: str, feature: Feature, read: Mapping[str, Any]) -> Any:
    return (read[name], read[feature.other]) if isinstance(feature, Pair) else read[name]


def _notify_of_left_out(schema: Schema) -> None:
    left_out = [column for column in schema.columns if isinstance(column, LeftOut)]
    for reason in dict.fromkeys(column.reason for column in left_out):
        names = [column.name for column in left_out if column.reason == reason]
        notify(
            "skipped", f"Left out {counted(len(names), 'column')} ({reason}): {listing(names, 10)}."
        )


def _notify_of_new_values(name: str, kind: str, features: list[Feature], values: Any) -> None:
    known = [x.names.numbers for x in features if isinstance(x, Categories | Lookup)]
    if known and (new := [x for x in values.levels if x and not any(x in own for own in known)]):
        counts = values.counts()
        cells = counted(sum(counts[key] for key in new), "cell")
        message = "with a category that was unseen or rare in training, such as"
        notify("unseen", f"{cells} {message} {new[0][:40]!r}", name)
    for scale in (x for x in features if isinstance(x, Scale) and x.part == "value"):
        if count := int(scale.far_outside(values).sum()):
            ends = scale.knots[0, [0, -1]]
            low, high = (
                ends.astype("M8[s]").astype("M8[D]")
                if kind == "date"
                else map("{:.6g}".format, ends)
            )
            message = (
                f"far outside training's range of {low} to {high}, and taken as its nearest end"
            )
            notify("drift", f"{counted(count, 'value')} {message}", name)
