"""A table whose cells are still as their author wrote them."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from fleetnet.data.columns.arrow import Packed, unpack
from fleetnet.data.columns.cells import Cells
from fleetnet.errors import InputError
from fleetnet.threads import Answer, Item, map_lazily

Key: TypeAlias = str | int
"""A column's name, or its position from 0."""
DecimalMark: TypeAlias = Literal[".", ","]

_ROWS_FOR_THREADS = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    stored: Mapping[str, Cells | Sequence[Packed]]
    height: int
    layout: tuple[str, ...]
    """The names of all the source's columns, the dropped ones too."""
    named: bool = True
    """False if the source had no header, so that the names are "0", "1" and so on."""
    target: str | None = None
    """The column that holds the targets, or held them, if that is known."""
    sparse: bool = False
    """Whether a column that the source does not mention is all zeros, as in LIBSVM."""
    separator: str | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    """These two are None unless the user stated them."""
    groups: np.ndarray | None = None
    weights: np.ndarray | None = None
    """These two hold what the source declares for each row of `stored`."""
    loose_lines: int = 0
    """How many lines at the end of a text file have no separator, as remarks have none."""
    rows: np.ndarray | None = None
    """The rows of `stored` that are selected, or None for all."""

    is_table: ClassVar = True
    """Lets `Dataset` tell a table without loading PyArrow."""

    @classmethod
    def of(cls, columns: Iterable[Cells], **facts: Any) -> Self:
        columns = list(columns)
        names = unique_names(column.name for column in columns)
        stored = dict(zip(names, columns, strict=True))
        return cls(stored, len(columns[0]) if columns else 0, tuple(names), **facts)

    def __len__(self) -> int:
        return self.height

    def __repr__(self) -> str:
        return f"<Table of {self.height:,} rows: {listing(self.names)}>"

    @property
    def names(self) -> list[str]:
        return list(self.stored)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, len(self.stored)

    def __getitem__(self, rows: Any) -> Self:
        """The rows at an array of positions, a mask or a slice. No cells are copied."""
        chosen = np.atleast_1d((np.arange(self.height) if self.rows is None else self.rows)[rows])
        return replace(self, rows=chosen, height=len(chosen))

    def column(self, name: str) -> Cells:
        stored = self.stored[name]
        cells = stored if isinstance(stored, Cells) else Cells(name, unpack(stored))
        return self.of_rows(cells if cells.name == name else replace(cells, name=name))

    def of_rows(self, values: Any) -> Any:
        """The selected ones of some values, which are given for each row of `stored`."""
        return values if values is None or self.rows is None else values[self.rows]

    def each(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
        """`map` for work on the columns, on several threads if they are long enough to repay it."""
        return (map_lazily if self.height >= _ROWS_FOR_THREADS else map)(work, items)

    def drop(self, names: Iterable[str]) -> Self:
        dropped = set(names)
        kept = {name: stored for name, stored in self.stored.items() if name not in dropped}
        return replace(self, stored=kept)

    def renamed(self, names: Sequence[str]) -> Self:
        stored = dict(zip(names, self.stored.values(), strict=True))
        return replace(self, stored=stored, layout=tuple(names), named=True)

    def match(self, name: str) -> str | None:
        """The column of that name, or the only one that differs from it in case or spacing."""
        if name in self.stored:
            return name
        alike = [own for own in self.stored if plain_name(own) == plain_name(name)]
        return alike[0] if len(alike) == 1 else None

    def find_all(self, keys: Iterable[Key]) -> set[str]:
        return set(map(self.find, [keys] if isinstance(keys, str) else keys))

    def find(self, key: Key) -> str:
        """The name of a column. Positions count the source's columns, dropped ones included."""
        if isinstance(key, str) and (name := self.match(key)):
            return name
        width = len(self.layout)
        if str(key).removeprefix("-").isdecimal() and -width <= int(key) < width:
            key = self.layout[int(key)]
            if key in self.stored:
                return key
        if not self.named:
            raise InputError(
                f"There is no column {key!r}. The table has no header, so give a position from 0 "
                f"to {width - 1}, or pass `header=True` if its first row does hold names."
            )
        close = difflib.get_close_matches(str(key), self.names, n=1)
        raise InputError(
            f"There is no column {key!r}.{f' Did you mean {close[0]!r}?' if close else ''} "
            f"The columns are {listing(self.names)}."
        )


def plain_name(name: str) -> str:
    return " ".join(name.casefold().split())


def unique_names(headings: Iterable[str]) -> list[str]:
    """Blank and repeated headings get the names that pandas gives them, so that both match."""
    names: dict[str, None] = {}
    for position, heading in enumerate(headings):
        name = stem = " ".join(heading.split()) or f"Unnamed: {position}"
        repeats = 0
        while name in names:
            repeats += 1
            name = f"{stem}.{repeats}"
        names[name] = None
    return list(names)


def listing(names: Sequence[str], most: int = 60) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
