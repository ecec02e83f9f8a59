"""How a model's table was read in training, so that every later table is read in the same way."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, cached_property, partial
from itertools import combinations
from math import nan
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter
from pydantic.dataclasses import dataclass

from fleetnet.data.columns import column_filter, guessing
from fleetnet.data.columns.cells import Cells, Coded, is_gap, missing, spell
from fleetnet.data.columns.conventions import Evidence
from fleetnet.data.columns.dates import read_date
from fleetnet.data.columns.frames import as_table, plain_cell
from fleetnet.data.columns.numbers import read_number
from fleetnet.data.columns.table import Key, Table, counted, listing
from fleetnet.data.columns.types import (
    Boolean,
    Category,
    Column,
    Date,
    LeftOut,
    Number,
    Peers,
    Text,
    Values,
)
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.notices import Notice, NoticeKind


class Reading(NamedTuple):
    column: Column
    values: Values
    notes: list[Notice]
    """What could not be read, is newly empty, or has changed its convention."""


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
        cls,
        data: Any,
        *,
        categorical: Iterable[Key] = (),
        numeric: Iterable[Key] = (),
        text: Iterable[Key] = (),
        ordered: Mapping[str, Sequence[Any]] | None = None,
        as_in_format_1: bool = False,
    ) -> Self:
        """Give it the training rows only. A column whose type is stated is never left out."""
        table = as_table(data)
        orders = {table.find(key): levels for key, levels in (ordered or {}).items()}
        stated = {
            "categorical": table.find_all(categorical) | orders.keys(),
            "numeric": table.find_all(numeric),
            "text": table.find_all(text),
        }
        for one, other in combinations(stated, 2):
            if both := stated[one] & stated[other]:
                raise InputError(f"{listing(sorted(both))} cannot be both {one} and {other}.")

        def examine(name: str) -> Survey:
            cells, kind = table.column(name), next((x for x in stated if name in stated[x]), None)
            found, _ = survey(cells, kind, reads_text=not as_in_format_1)
            if isinstance(found.column, Category) and not (found.objection or as_in_format_1):
                column = guessing.with_order(found.column, cells, orders.get(name, ()))
                return found._replace(column=column)
            return found

        surveys = list(table.each(examine, table.names))
        columns = guessing.with_conventions(
            _choose(surveys), {column.name: sample for column, sample, _ in surveys}, table
        )
        if as_in_format_1:  # its dates were in UTC, and had years from 1970 to 2069
            columns = [
                Date(x.name, x.has_gaps, day_first=x.day_first) if isinstance(x, Date) else x
                for x in columns
            ]
        return cls(tuple(columns), table.layout, table.target, table.named, table.sparse)

    @cached_property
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

    def read(self, data: Any, then: Callable[[Reading], Any] = lambda x: x) -> Iterator[Any]:
        """A `Reading` of each used column, or what `then` makes of it in the thread that read it.

        They come one at a time, so that a large table is never in memory twice.
        """
        table = self.align(as_table(data))
        lacking = [column.name for column in self.used if table.match(column.name) is None]
        if lacking and not table.sparse:
            raise InputError(
                f"The model needs {listing(lacking)}, which this table lacks. "
                f"Its columns are {listing(table.names)}."
            )

        def cells(column: Column) -> Cells:
            name = table.match(column.name)
            return table.column(name) if name else Cells(column.name, np.zeros(len(table)))

        @cache
        def peers(convention: Hashable) -> Evidence[Any]:
            alike = (column for column in self.used if column.convention == convention)
            return Evidence(Evidence[Any].pool(x.evidence(cells(x)) for x in alike).votes)

        def read(column: Column) -> Any:
            return then(_read(column, cells(column), table, partial(peers, column.convention)))

        return table.each(read, self.used)

    def apply(self, data: Any) -> tuple[dict[str, Array], list[str]]:
        """All that `read` gives, at once: an array for each column, and the notes."""
        arrays, notes = {}, list[str]()
        for column, values, own in self.read(data):
            arrays[column.name] = (
                values.map(lambda key: key, object) if isinstance(values, Coded) else values
            )
            notes += map(str, own)
        return arrays, notes

    def read_record(self, record: Mapping[Any, Any]) -> dict[str, Any] | None:
        """The values that `read` gives for one row, far sooner; or None, if it might add a note."""
        if self.sparse or not self.named:
            return None
        values = {}
        for column in self.used:
            if (name := column.name) not in record:
                return None
            if (cell := plain_cell(record[name])) is None:
                value = None if column.kind in ("category", "text") else nan
            elif (value := column.read_alone(cell)) != value:
                return None
            if (cell is None or value is None) and not column.has_gaps:
                return None
            values[name] = value
        for column in self._unvarying:
            if column.name in record:
                if _varies(column, [plain_cell(record[column.name])]):
                    return None
            elif not record.keys() <= set(self.layout):  # it may be there in another spelling
                return None
        return values

    def newly_varying(self, table: Table) -> list[str]:
        """The columns that were left out as empty or constant, and now hold something else."""
        table = self.align(table)
        return [
            column.name
            for column in self._unvarying
            if (name := table.match(column.name))
            and _varies(column, table.column(name).sample().coded().levels)
        ]

    @cached_property
    def _unvarying(self) -> list[LeftOut]:
        left_out = (column for column in self.columns if isinstance(column, LeftOut))
        return [column for column in left_out if column.reason in ("empty", "constant")]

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


class Survey(NamedTuple):
    column: Column
    sample: Cells
    objection: str | None
    """Why the column would be left out."""


def survey(
    cells: Cells, stated: str | None = None, *, reads_text: bool = True
) -> tuple[Survey, Values]:
    """What a column holds, and its values as far as they can be told without the other columns."""
    sample = cells.sample()
    column = guessing.as_number(sample) if stated else guessing.guess_type(sample)
    if stated == "text":
        column = Text(cells.name)
    elif stated == "categorical" or column.kind == "category":
        column = guessing.as_category(cells)
    # Gaps and repeats are the same by either convention, but the likely one parses faster.
    if isinstance(column, Number):
        column = replace(column, decimal=column.evidence(sample).verdict)
    values = column.parse(cells)
    objection = None if stated else column_filter.reason_to_leave_out(column, values)
    is_open = reads_text and not stated and (objection or not cells.is_nominal)
    if is_open and column_filter.is_text(values):
        column, objection = Text(cells.name), None
    if not (stated or objection) and column_filter.is_code(column, values):
        column = guessing.as_category(cells)
    return Survey(replace(column, has_gaps=bool(missing(values).any())), sample, objection), values


def _choose(surveys: list[Survey]) -> list[Column]:
    def left_out(name: str, sample: Cells, reason: str) -> LeftOut:
        return LeftOut(
            name, reason=reason, cell=spell(sample.to_list()[0]) if reason == "constant" else None
        )

    # With nothing else to learn from, evenly spaced numbers are a measurement after all.
    for allowed in ({None}, {column_filter.ROW_NUMBER}):
        if any(objection in allowed for *_, objection in surveys):
            return [
                column if objection in allowed else left_out(column.name, sample, str(objection))
                for column, sample, objection in surveys
            ]
    reasons = ", ".join(f"{column.name!r}: {objection}" for column, _, objection in surveys[:20])
    raise InputError(
        f"No column is left to learn from ({reasons}). "
        "To keep one, name it with `categorical=`, `numeric=` or `text=`."
    )


def _varies(column: LeftOut, cells: list[Any]) -> bool:
    others = [cell for cell in cells if not is_gap(cell) and spell(cell) != column.cell]
    return any(column.cell is None or _key(cell) != _key(column.cell) for cell in others)


def _key(cell: Any) -> Any:
    """It is the same for the spellings of one value."""
    numbers = (read_number(cell), Boolean.read(cell), read_date(cell, True)[0])
    return next((number for number in numbers if number == number), Category("").read(cell))


def _read(learnt: Column, cells: Cells, table: Table, peers: Peers) -> Reading:
    column = learnt.suited_to(cells, table, peers)
    values = column.parse(cells)
    notes: dict[NoticeKind, str] = {}
    if column.describe() != learnt.describe():
        notes["guessed"] = (
            f"read as '{column.describe()}', where training had '{learnt.describe()}'"
        )
    if (is_lost := missing(values)).any():
        lost = cells[is_lost]
        if unread := lost.without_gaps().to_list():
            notes["unreadable"] = (
                f"{counted(len(unread), 'cell')} could not be read as a {column.kind}, such as "
                f"{spell(unread[0])[:40]!r}, and went in as empty"
            )
        if len(lost) > len(unread) and not column.has_gaps:
            notes["unseen"] = f"{counted(len(lost) - len(unread), 'empty cell')}; training had none"
        elif len(lost) == len(cells) > 1 and not unread:
            notes["unseen"] = "every cell is empty"
    return Reading(learnt, values, [Notice(kind, x, column.name) for kind, x in notes.items()])
