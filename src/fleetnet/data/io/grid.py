"""Assembling a table from the rows of a text file or a sheet."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import polars as pl

from fleetnet.data.columns.packing import Stored, pack
from fleetnet.data.columns.table import Table, counted, unique_names
from fleetnet.data.io import row_filter
from fleetnet.data.io.layout import Row, Start
from fleetnet.errors import InputError
from fleetnet.threads import map_lazily


def assemble(top: Sequence[Row], start: Start, batches: Iterable[pl.DataFrame]) -> Table:
    """`top` holds the grid's first rows, and `batches` all those below the header."""
    header = top[start.row] if start.has_header else None
    body = _Body(batches, header)
    columns = _stored(iter(body))
    positions = [str(place) for place in range(len(columns))]
    headings = [*(header or ()), *[""] * len(columns)][: len(columns)]
    named = header is not None and headings != positions
    names = unique_names(headings) if named else positions
    titles = [next(filter(None, row)) for row in top[: start.row] if any(row)]
    notes = (*row_filter.skipped(titles, "above"), *row_filter.skipped(body.footers, "below"))
    if body.filler:
        notes += (f"Skipped {counted(body.filler, 'row')} of empty cells or repeated headings.",)
    stored = dict(zip(names, columns, strict=True))
    table = Table(stored, body.height, tuple(names), named, notes=notes)
    if not named:
        return table
    table = table.drop(n for at, n in enumerate(names) if not (headings[at] or at in body.filled))
    return replace(table, layout=tuple(table.names))


class _Body:
    """The batches without the rows that are not data, and what was seen of them on the way."""

    def __init__(self, batches: Iterable[pl.DataFrame], header: Row | None) -> None:
        self.batches, self.header = batches, header
        self.height = self.filler = 0
        self.filled: set[int] = set()
        self.footers: list[str] = []

    def _without_filler(self) -> Iterator[pl.DataFrame]:
        for batch in self.batches:
            rows = row_filter.without_filler(batch, self.header)
            self.filler += batch.height - rows.height
            if rows.height:
                yield rows

    def __iter__(self) -> Iterator[pl.DataFrame]:
        batches = self._without_filler()
        batch = next(batches, None)
        if batch is None:
            raise InputError("It has a header but no rows. If that is a row, pass `header=False`.")
        while batch is not None:
            following = next(batches, None)
            if following is None:
                self.footers = row_filter.footers(batch)
                batch = batch.head(batch.height - len(self.footers))
            self.height += batch.height
            self.filled.update(place for place, cells in enumerate(batch) if cells.count())
            yield batch
            batch = following


def _stored(batches: Iterator[pl.DataFrame]) -> Sequence[Stored]:
    opening = list(islice(batches, 2))
    if len(opening) == 1:
        return opening[0].get_columns()
    packed = map_lazily(pack, chain(opening, batches))
    return [list(pieces) for pieces in zip(*packed, strict=True)]
