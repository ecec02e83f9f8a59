"""How a model's table was read in training, so that every later table is read in the same way."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any, NamedTuple, Self

import polars as pl
from pydantic import TypeAdapter
from pydantic.dataclasses import dataclass

from fleetnet.data.columns import column_filter, guessing
from fleetnet.data.columns.cells import as_text, is_gap, sample
from fleetnet.data.columns.conventions import Evidence
from fleetnet.data.columns.frames import as_table
from fleetnet.data.columns.table import Key, Table, counted, listing
from fleetnet.data.columns.types import Column, LeftOut, Peers
from fleetnet.errors import InputError


class Reading(NamedTuple):
    column: Column
    values: pl.Series
    """Finite floats with NaN for gaps or, for a category, strings with nulls."""
    notes: list[str]
    """What could not be read, or is newly empty. `Encoder` makes notices of them."""


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    layout: tuple[str, ...]
    """Every column of training's file, the target and the ignored ones too."""
    target: str | None = None
    named: bool = True
    sparse: bool = False

    @classmethod
    def learn(
        cls, data: Any, *, categorical: Iterable[Key] = (), numeric: Iterable[Key] = ()
    ) -> Self:
        """Give it the training rows only. A column whose type is stated is never left out."""
        table = as_table(data)
        categories, numbers = table.find_all(categorical), table.find_all(numeric)
        if both := categories & numbers:
            raise InputError(f"{listing(sorted(both))} cannot be both categorical and numeric.")

        def survey(name: str) -> _Survey:
            stated = guessing.as_category if name in categories else guessing.as_number
            return _survey(table.column(name), stated if name in categories | numbers else None)

        surveys = list(table.each(survey, table.names))
        columns = guessing.with_conventions(
            _choose(surveys), {survey.column.name: survey.sample for survey in surveys}, table
        )
        return cls(tuple(columns), table.layout, table.target, table.named, table.sparse)

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if not isinstance(column, LeftOut)]

    @property
    def layouts(self) -> dict[int, list[str]]:
        """What the columns of a table without a header are taken to be, by their number."""
        layouts = [
            list(self.layout),
            [name for name in self.layout if name != self.target],
            [column.name for column in self.columns],
            [column.name for column in self.used],
        ]
        return {len(names): names for names in layouts}

    def describe(self) -> list[tuple[str, str]]:
        return [(column.name, column.describe()) for column in self.columns]

    def read(self, data: Any) -> Iterator[Reading]:
        """The used columns, one at a time so that a large table is never in memory twice."""
        table = self.align(as_table(data))
        missing = [column.name for column in self.used if table.match(column.name) is None]
        if missing and not table.sparse:
            raise InputError(
                f"The model needs {listing(missing)}, which this table lacks. "
                f"Its columns are {listing(table.names)}."
            )

        def cells(column: Column) -> pl.Series:
            name = table.match(column.name)
            return table.column(name) if name else pl.zeros(len(table), eager=True)

        @cache
        def peers(convention: Hashable) -> Evidence[Any]:
            alike = (column for column in self.used if column.convention == convention)
            return Evidence.pool(column.evidence(cells(column)) for column in alike)

        def read(column: Column) -> Reading:
            return _read(column, cells(column), table, partial(peers, column.convention))

        return table.each(read, self.used)

    def apply(self, data: Any) -> tuple[pl.DataFrame, list[str]]:
        """All that `read` gives, at once."""
        readings = list(self.read(data))
        frame = pl.DataFrame([reading.values for reading in readings])
        return frame, [f"{r.column.name}: {note}" for r in readings for note in r.notes]

    def align(self, table: Table) -> Table:
        """Gives training's names to a table that must be matched by position."""
        if table.sparse and not self.sparse:
            raise InputError("The model was not trained on a LIBSVM file, so it cannot read one.")
        if table.sparse or (table.named and self.named):
            return table
        if table.named and all(column.name in table.stored for column in self.used):
            return table
        if not (table.named or self.named) and table.layout == self.layout:
            return table
        width = table.shape[1]
        if width not in self.layouts:
            raise InputError(
                f"The table has {counted(width, 'column')}, but the model takes "
                f"{' or '.join(map(str, sorted(self.layouts)))}. "
                "Columns are matched by position, as this table or training's has no header."
            )
        return table.renamed(self.layouts[width])

    def to_data(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_data(cls, data: Any) -> Self:
        return TypeAdapter(cls).validate_python(data)


class _Survey(NamedTuple):
    column: Column
    sample: pl.Series
    objection: str | None
    """Why the column would be left out."""


def _survey(cells: pl.Series, stated: Callable[[pl.Series], Column] | None) -> _Survey:
    some = sample(cells)
    column = (stated or guessing.guess_type)(some)
    # Gaps and repeats are the same by either convention, but the likely one parses faster.
    values = guessing.with_likely_mark(column, some).parse(cells)
    objection = None if stated else column_filter.reason_to_leave_out(column, values)
    if not stated and column_filter.is_code(column, values):
        column = guessing.as_category(some)
    return _Survey(replace(column, has_gaps=values.has_nulls()), some, objection)


def _choose(surveys: list[_Survey]) -> list[Column]:
    # With nothing else to learn from, evenly spaced numbers are a measurement after all.
    for allowed in ({None}, {column_filter.ROW_NUMBER}):
        if any(survey.objection in allowed for survey in surveys):
            return [
                column if objection in allowed else LeftOut(column.name, reason=str(objection))
                for column, _, objection in surveys
            ]
    reasons = ", ".join(f"{column.name!r}: {objection}" for column, _, objection in surveys[:20])
    raise InputError(
        f"No column is left to learn from ({reasons}). "
        "To keep one, name it with `categorical=` or `numeric=`."
    )


def _read(learnt: Column, cells: pl.Series, table: Table, peers: Peers) -> Reading:
    column = learnt.suited_to(cells, table, peers)
    values = column.parse(cells).alias(column.name)
    notes = []
    if column.describe() != learnt.describe():
        notes.append(f"read as '{column.describe()}', where training had '{learnt.describe()}'")
    if values.has_nulls():
        lost = cells.filter(values.is_null())
        unread = as_text(lost.filter(~is_gap(lost)))
        if len(unread):
            notes.append(
                f"{counted(len(unread), 'cell')} could not be read as a {column.kind}, such as "
                f"{unread[0][:40]!r}, and went in as empty"
            )
        if len(lost) > len(unread) and not column.has_gaps:
            notes.append(f"{counted(len(lost) - len(unread), 'empty cell')}; training had none")
        elif len(lost) == len(cells) > 1 and not len(unread):
            notes.append("every cell is empty")
    if column.kind != "category":
        values = values.fill_null(float("nan"))
    return Reading(learnt, values, notes)
