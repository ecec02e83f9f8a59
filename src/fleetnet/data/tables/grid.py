"""Assembling a table from the rows of a text file or a sheet."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import polars as pl

from fleetnet.data.tables import layout
from fleetnet.data.tables.layout import Row, Start
from fleetnet.data.tables.table import Piece, Table, pack, unique_names
from fleetnet.errors import InputError

_CELLS_KEPT_UNPACKED = 3_000_000


def assemble(top: Sequence[Row], start: Start, batches: Iterable[pl.DataFrame]) -> Table:
    """`top` holds the grid's first rows, and `batches` all those below the header."""
    header = top[start.row] if start.has_header else None
    stored: list[Sequence[Piece]] = []
    filled: set[int] = set()
    height = 0

    def store(batch: pl.DataFrame) -> None:
        nonlocal height
        height += batch.height
        filled.update(place for place, cells in enumerate(batch) if cells.count())
        is_large = height * batch.width > _CELLS_KEPT_UNPACKED and set(batch.dtypes) == {pl.String}
        stored.append(list(pool.map(pack, batch)) if is_large else batch.get_columns())

    last = None
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        for batch in batches:
            batch = layout.without_filler(batch, header)
            if batch.height:
                if last is not None:
                    store(last)
                last = batch
        if last is None:
            raise InputError("It has a header but no rows. If that is a row, pass --no-header.")
        last, footers = layout.without_footer(last)
        store(last)

    positions = [str(place) for place in range(last.width)]
    headings = [*(header or ()), *[""] * last.width][: last.width]
    named = header is not None and list(header) != positions
    names = unique_names(headings) if named else positions
    pieces = {name: [batch[place] for batch in stored] for place, name in enumerate(names)}
    titles = [next(filter(None, row)) for row in top[: start.row] if any(row)]
    notes = (*layout.skipped(titles, "above"), *footers)
    table = Table(pieces, height, tuple(names), named, notes=notes)
    if not named:
        return table
    table = table.drop(n for at, n in enumerate(names) if at not in filled and not headings[at])
    return replace(table, layout=tuple(table.names))
