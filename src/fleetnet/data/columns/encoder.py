"""Turns a table into a matrix for a network, in a way that is learnt from training rows alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fleetnet.data.arrays import chunks
from fleetnet.data.columns.features import Categories, Feature, Scale, learn_features
from fleetnet.data.columns.frames import as_table
from fleetnet.data.columns.schema import Schema
from fleetnet.data.columns.table import counted, listing
from fleetnet.data.columns.types import Date, LeftOut
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.notices import notify


@dataclass(frozen=True, eq=False)
class Encoder:
    """Reads columns by name, with the types and conventions that they had in training."""

    schema: Schema
    columns: dict[str, list[Feature]]
    """The features of each column in use, in the order of the matrix."""
    ignored: tuple[str, ...] = ()

    @classmethod
    def learn(
        cls,
        X: Any,
        rows: Array,
        *,
        one_hot: bool,
        ignore: Sequence[str | int] = (),
        categorical: Sequence[str | int] = (),
        numeric: Sequence[str | int] = (),
        dates_as_in_format_1: bool = False,
    ) -> tuple[Self, Array]:
        """Learns from some rows of X, and encodes all of them in the same pass."""
        table = as_table(X)
        ignored, categorical, numeric = (
            tuple(map(table.find, given)) for given in (ignore, categorical, numeric)
        )
        table = table.drop(ignored)
        schema = Schema.learn(table[rows], categorical=categorical, numeric=numeric)
        if dates_as_in_format_1:  # their defaults: in UTC, and with years from 1970 to 2069
            plain = (
                Date(x.name, x.has_gaps, day_first=x.day_first) if isinstance(x, Date) else x
                for x in schema.columns
            )
            schema = replace(schema, columns=tuple(plain))
        columns, parts = {}, []
        for reading in schema.read(table):
            features = learn_features(reading.column.kind, reading.values[rows], one_hot)
            columns[reading.column.name] = features
            for note in reading.notes:
                if note.kind == "unreadable":  # held-out rows are bound to hold something new
                    notify(note.kind, note.message, note.column)
            parts += [feature(reading.values).astype(np.float32) for feature in features]
        if not parts:
            raise InputError("No column varies over the training rows: there is nothing to learn.")
        _notify_of_left_out(schema)
        matrix = np.empty((len(table), sum(part[0].size for part in parts)), np.float32)
        for some in chunks(*matrix.shape):  # a piece at a time stays in the cache
            matrix[some] = np.column_stack([part[some] for part in parts])
        return cls(schema, columns, ignored), matrix

    def transform(self, X: Any) -> Array:
        """It gives notice of cells that could not be read, or are unlike those of training."""
        table = as_table(X)
        matrix, left = np.empty((len(table), len(self.categories)), np.float32), 0
        for column, values, notes in self.schema.read(table):
            for note in notes:
                notify(note.kind, note.message, note.column)
            for feature in self.columns[column.name]:
                matrix[:, left : left + feature.width] = feature(values).reshape(
                    len(table), feature.width
                )
                left += feature.width
                _notify_of_new_values(column.name, column.kind, feature, values)
        if names := self.schema.newly_varying(table):
            message = "was empty or constant in training, so the model ignores its new values"
            notify("unseen", f"{'Each of ' * (len(names) > 1)}{listing(names, 10)} {message}.")
        return matrix

    @property
    def readings(self) -> dict[str, str]:
        """How each column is read, or why it is left out."""
        return dict(self.schema.describe()) | dict.fromkeys(self.ignored, "left out, as asked")

    @property
    def features(self) -> dict[str, slice]:
        """The part of the matrix that each column in use becomes."""
        ends = np.cumsum([sum(f.width for f in group) for group in self.columns.values()]).tolist()
        return dict(zip(self.columns, map(slice, [0, *ends], ends), strict=False))

    @property
    def categories(self) -> tuple[int, ...]:
        """For each column of the matrix, how many categories it numbers, or 0."""
        features = (feature for group in self.columns.values() for feature in group)
        return tuple(f.categories for f in features for _ in range(f.width))

    def to_data(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Plain data, and the arrays that it refers to by name."""
        arrays: dict[str, Array] = {}

        def describe(feature: Feature) -> dict[str, Any]:
            if isinstance(feature, Categories):
                return {"names": feature.names, "one_hot": feature.one_hot}
            arrays[key := f"encoder.{len(arrays)}"] = feature.knots
            return {"part": feature.part, "knots": key}

        columns = [list(map(describe, features)) for features in self.columns.values()]
        return {
            "schema": self.schema.to_data(),
            "columns": columns,
            "ignored": self.ignored,
        }, arrays

    @classmethod
    def from_data(cls, data: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        def restore(kind: str, described: Mapping[str, Any]) -> Feature:
            if kind == "category":
                return Categories(tuple(described["names"]), described["one_hot"])
            return Scale(described["part"], arrays[described["knots"]])

        schema = Schema.from_data(data["schema"])
        columns = {
            column.name: [restore(column.kind, feature) for feature in features]
            for column, features in zip(schema.used, data["columns"], strict=True)
        }
        return cls(schema, columns, tuple(data["ignored"]))


def _notify_of_left_out(schema: Schema) -> None:
    left_out = [column for column in schema.columns if isinstance(column, LeftOut)]
    for reason in dict.fromkeys(column.reason for column in left_out):
        names = [column.name for column in left_out if column.reason == reason]
        notify(
            "skipped", f"Left out {counted(len(names), 'column')} ({reason}): {listing(names, 10)}."
        )


def _notify_of_new_values(name: str, kind: str, feature: Feature, values: Any) -> None:
    if isinstance(feature, Categories):
        if new := [key for key in values.levels if key is not None and key not in feature.numbers]:
            counts = values.counts()
            cells = counted(sum(counts[key] for key in new), "cell")
            message = "with a category that was unseen or rare in training, such as"
            notify("unseen", f"{cells} {message} {new[0][:40]!r}", name)
    elif feature.part == "value" and (count := int(feature.far_outside(values).sum())):
        ends = feature.knots[0, [0, -1]]
        low, high = (
            ends.astype("M8[s]").astype("M8[D]") if kind == "date" else map("{:.6g}".format, ends)
        )
        message = f"far outside training's range of {low} to {high}, and taken as its nearest end"
        notify("drift", f"{counted(count, 'value')} {message}", name)
