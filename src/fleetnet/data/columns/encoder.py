"""Turns a table into a matrix for a network, in a way that is learnt from training rows alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fleetnet.data.arrays import chunks
from fleetnet.data.columns.cells import Coded
from fleetnet.data.columns.cross_fitting import Folds
from fleetnet.data.columns.drift import Histogram, notify_of_drift
from fleetnet.data.columns.features import Categories, Lookup, Pair, Scale, learn_scales
from fleetnet.data.columns.frames import as_record, as_table
from fleetnet.data.columns.schema import Reading, Schema
from fleetnet.data.columns.spellings import unusual_spellings
from fleetnet.data.columns.storage import Feature, restore_features, store_features
from fleetnet.data.columns.table import Key, counted, listing
from fleetnet.data.columns.target_statistics import (
    cross_fit_again,
    is_many_valued,
    learn_statistics,
)
from fleetnet.data.columns.text import Words
from fleetnet.data.columns.types import Category, Column, LeftOut
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.notices import Notice, notify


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
    """How many it was learnt from. Format 1 did not say."""
    histograms: dict[str, Histogram] = field(default_factory=dict)
    spellings: dict[str, list[str]] = field(default_factory=dict)
    """For export: how training's rows spelt some of the categories."""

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
        many_valued, histograms = [], {}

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
            seen: Any = values[rows]
            if histogram := Histogram.learn(column, seen):
                histograms[name] = histogram
            if not isinstance(values, Coded):
                for scale in learn_scales(column.kind, seen, as_in_format_1=not folds):
                    add(name, scale, values)
            elif isinstance(column, Category):
                categories[name] = values
                if folds and is_many_valued(seen):
                    many_valued.append(name)
                else:
                    add(name, Categories.learn(seen, one_hot), values)
                if column.order:
                    add(name, Lookup.of_ranks(column.order, seen), values)
            elif folds:
                words, own = Words.learn(seen, folds())
                add(name, words, values, own)
        if folds and many_valued:
            known = {name: values[rows] for name, values in categories.items()}
            for name, feature, fitted in learn_statistics(known, many_valued, folds(), one_hot):
                add(name, feature, _argument(name, feature, categories), fitted)
        if not parts:
            raise InputError("No column varies over the training rows: there is nothing to learn.")
        _notify_of_left_out(schema)
        spellings = unusual_spellings(table[rows], schema, columns)
        encoder = cls(schema, columns, ignored, len(rows) if folds else 0, histograms, spellings)
        matrix = np.empty((len(table), len(encoder.categories)), np.float32)
        for some in chunks(*matrix.shape):  # a piece at a time stays in the cache
            matrix[some] = np.column_stack([parts[x.feature][some] for x in encoder.placed])
        return encoder, matrix

    def transform(self, X: Any) -> Array:
        """It gives notice of cells that could not be read, or are unlike those of training."""
        if (record := as_record(X)) is not None and (read := self.schema.read_record(record)):
            return self._of_record(read)
        table = as_table(X)
        # In this order, a thread that fills a column has its memory to itself.
        matrix = np.empty((len(table), len(self.categories)), np.float32, order="F")
        pairs = [x for x in self.placed if isinstance(x.feature, Pair)]
        paired = {name for x in pairs for name in (x.column, getattr(x.feature, "other", ""))}
        parts, kept, drifts = {x.feature: x.part for x in self.placed}, {}, {}

        def encode(reading: Reading) -> list[Notice]:
            (column, values, notes), name = reading, reading.column.name
            for feature in self.columns[name]:
                if not isinstance(feature, Pair):
                    matrix[:, parts[feature]] = feature(values).reshape(len(table), -1)
            if name in paired:
                kept[name] = values
            if name in self.histograms and (drift := self.histograms[name].drift(column, values)):
                drifts[name] = drift
            return notes + _new_values(column, self.columns[name], values)

        for notes in self.schema.read(table, encode):
            for note in notes:
                notify(note.kind, note.message, note.column)
        for name, feature, part in pairs:
            matrix[:, part] = feature(_argument(name, feature, kept))
        if names := self.schema.newly_varying(table):
            message = "was empty or constant in training, so the model ignores its new values"
            notify("unseen", f"{'Each of ' * (len(names) > 1)}{listing(names, 10)} {message}.")
        notify_of_drift({name: drifts[name] for name in self.columns if name in drifts})
        return matrix

    def _of_record(self, read: Mapping[str, Any]) -> Array:
        row: list[float] = []
        for name, feature, _ in self.placed:
            row += feature.of_one(_argument(name, feature, read))
        for column, is_usual in self._usual_values:
            if not is_usual(value := read[column.name]):
                values = Coded.of([value]) if column.kind == "category" else np.array([value])
                for note in _new_values(column, self.columns[column.name], values):
                    notify(note.kind, note.message, note.column)
        return np.array([row], np.float32)

    @cached_property
    def _usual_values(self) -> list[tuple[Column, Callable[[Any], bool]]]:
        """Quick tests that spare most of a record's values a closer look."""
        tests: list[tuple[Column, Callable[[Any], bool]]] = []
        for column in self.schema.used:
            for feature in self.columns[column.name][:1]:
                if isinstance(feature, Categories | Lookup):
                    tests.append((column, feature.names.numbers.__contains__))
                elif isinstance(feature, Scale) and feature.part == "value":
                    tests.append((column, feature.is_near))
        return tests

    def transform_to_train_on(self, X: Any, rows: Array, folds: Callable[[], Folds]) -> Array:
        """For more training. The rows may be those that it learnt from, whose targets it holds.

        So they are cross-fitted among themselves, unless they are too few to stand in for those.
        """
        matrix = np.ascontiguousarray(self.transform(X))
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

    @property
    def value_scales(self) -> dict[int, Scale]:
        """The scales of numbers and dates themselves, by their columns in the matrix."""
        names = {column.name for column in self.schema.used if column.kind in ("number", "date")}
        scales = ((at.start, x) for name, x, at in self.placed if name in names)
        return {at: x for at, x in scales if isinstance(x, Scale) and x.part == "value"}

    def with_slopes(self, slopes: Mapping[int, Array]) -> Self:
        """A copy in which just these of the `value_scales` go on beyond training's range."""
        new: dict[Feature, Feature] = {
            scale: replace(scale, slopes=slopes.get(at)) for at, scale in self.value_scales.items()
        }
        columns = {name: [new.get(x, x) for x in own] for name, own in self.columns.items()}
        return replace(self, columns=columns)

    @property
    def is_of_format_1(self) -> bool:
        return not self.rows

    def to_data(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Plain data, and the arrays that it refers to by name."""
        features, arrays = store_features(self.columns.values())
        return features | {
            "schema": self.schema.to_data(),
            "ignored": self.ignored,
            "rows": self.rows,
            "spellings": self.spellings,
            "histograms": {name: asdict(x) for name, x in self.histograms.items()},
        }, arrays

    @classmethod
    def from_data(cls, data: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        schema = Schema.from_data(data["schema"])
        names = (column.name for column in schema.used)
        return cls(
            schema,
            dict(zip(names, restore_features(data, arrays), strict=True)),
            tuple(data["ignored"]),
            int(data.get("rows", 0)),
            {name: Histogram(**x) for name, x in data.get("histograms", {}).items()},
            dict(data.get("spellings", {})),
        )


def _argument(name: str, feature: Feature, read: Mapping[str, Any]) -> Any:
    return (read[name], read[feature.other]) if isinstance(feature, Pair) else read[name]


def _notify_of_left_out(schema: Schema) -> None:
    left_out = [column for column in schema.columns if isinstance(column, LeftOut)]
    for reason in dict.fromkeys(column.reason for column in left_out):
        names = [column.name for column in left_out if column.reason == reason]
        notify(
            "skipped", f"Left out {counted(len(names), 'column')} ({reason}): {listing(names, 10)}."
        )


def _new_values(column: Column, features: list[Feature], values: Any) -> list[Notice]:
    known = [x.names.numbers for x in features if isinstance(x, Categories | Lookup)]
    if known and (new := [x for x in values.levels if x and not any(x in own for own in known)]):
        counts = values.counts()
        cells = counted(sum(counts[key] for key in new), "cell")
        message = "with a category that was unseen or rare in training, such as"
        return [Notice("unseen", f"{cells} {message} {new[0][:40]!r}", column.name)]
    for scale in (x for x in features if isinstance(x, Scale) and x.part == "value"):
        if count := int((~scale.is_near(values)).sum()):
            ends = scale.knots[0, [0, -1]]
            is_date = column.kind == "date"
            low, high = (
                ends.astype("M8[s]").astype("M8[D]") if is_date else map("{:.6g}".format, ends)
            )
            fate = "taken as its nearest end" if scale.slopes is None else "answered by a trend"
            message = f"far outside training's range of {low} to {high}, and {fate}"
            return [Notice("drift", f"{counted(count, 'value')} {message}", column.name)]
    return []
