"""CSV and other delimited text, a block at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from threading import Lock
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from fleetnet.data.columns.arrow import from_numpy, pack
from fleetnet.data.columns.cells import Cells
from fleetnet.data.columns.table import Table, counted
from fleetnet.data.io import layout
from fleetnet.data.io.dialect import Dialect, find_dialect
from fleetnet.errors import InputError
from fleetnet.threads import Answer, available_cores, map_on_threads, stop_if_cancelled

_BLOCK_CHARACTERS = 1 << 23
_CHARACTERS_PER_COLUMN = 100_000
"""So many repay the calls that each column of a block costs. Smaller blocks stay in the cache."""
_MOST_THREADS = 4
_COMMENT = re.compile(r"#+$|#\S*\s")


class _Block(NamedTuple):
    text: str
    """Whole rows."""
    line: int
    """The number of its first line in the file."""


def read_delimited(file: TextIO, separator: str | None, hints: layout.Hints) -> Table:
    opening = _more(file, _BLOCK_CHARACTERS)
    dialect = find_dialect(opening, separator, hints)
    opening = dialect.tidied(opening)
    top = dialect.top(opening)
    if not any(map(any, top)):
        list(_blocks(opening, 1, file, dialect, _BLOCK_CHARACTERS))
        raise InputError("It is empty.")
    start = layout.find_start(top, hints, dialect.separator)
    above = list(islice(dialect.records(opening), start.body))
    width, body = len(top[start.row]), top[start.body :]
    if not start.has_header:
        width = max(width, layout.usual_width(body))
    elif above[start.row][0] == '"' and {len(x) for x in body if x and x[-1]} == {width + 1}:
        top[start.row].insert(0, "")  # R writes no heading for its row names
        width += 1
    head = "".join(above)
    size = min(_BLOCK_CHARACTERS, width * _CHARACTERS_PER_COLUMN)
    blocks = _blocks(opening[len(head) :], 1 + head.count("\n"), file, dialect, size)
    first = list(islice(blocks, 2))

    def read(block: _Block) -> tuple[list[Any], int, int]:
        # In a file of one column, an empty line is a row with a gap.
        columns = _columns(block, dialect, width, keeps_blanks=hints.every_row and width == 1)
        stored = [pack(cells) if len(first) > 1 else Cells("", cells) for cells in columns]
        end = block.text[block.text.rfind(dialect.separator) + 1 :]
        loose = end.split("\n")[1:] if width > 1 else []
        return stored, len(columns[0]), sum(bool(line.strip()) for line in loose)

    pieces, heights, loose = zip(*_map_in_turns(read, chain(first, blocks)), strict=True)
    columns = list(zip(*pieces, strict=True)) if len(first) > 1 else pieces[0]
    table = layout.as_named(top, start, columns, sum(heights))
    return replace(table, separator=dialect.separator, loose_lines=loose[-1])


def _map_in_turns(work: Callable[[_Block], Answer], blocks: Iterator[_Block]) -> list[Answer]:
    """Each thread fetches its own next block, while the others work on theirs."""
    numbered, lock, answers = enumerate(blocks), Lock(), dict[int, Answer]()

    def fetch() -> tuple[int, _Block] | None:
        stop_if_cancelled()
        with lock:
            return next(numbered, None)

    def serve(_: int) -> None:
        for number, block in iter(fetch, None):
            answers[number] = work(block)

    map_on_threads(serve, range(min(available_cores(), _MOST_THREADS)))
    return [answers[number] for number in range(len(answers))]


def _more(file: TextIO, size: int) -> str:
    text = file.read(size) + file.readline()
    return text if not text or text.endswith("\n") else f"{text}\n"


def _blocks(text: str, line: int, file: TextIO, dialect: Dialect, size: int) -> Iterator[_Block]:
    while True:
        rows = dialect.whole_rows(text)
        yield _Block(rows, line)
        rest, line = text[len(rows) :], line + rows.count("\n")
        if not (more := _more(file, size)):
            break
        text = dialect.tidied(rest + more)
    if start := rest[:80].partition("\n")[0]:
        raise InputError(
            f"Line {line} opens a quote that is not closed: {start!r}. Close it, or remove it."
        )


def _columns(block: _Block, dialect: Dialect, width: int, keeps_blanks: bool) -> list[Any]:
    """Programs leave off the empty cells at a row's end, so short rows are filled up."""
    (places, table), *others = dialect.split(block.text, width, keeps_blanks)
    if not others:
        return [column.combine_chunks() for column in table.columns]
    has_tags = 2 * Cells("", table[0].combine_chunks()).matches("^#").sum() > len(table)
    for own, cells in others:
        firsts = cells[0].to_pylist()
        is_row = np.array([bool(x.strip() or cells.shape[1] > 1) for x in firsts])
        is_row &= [has_tags or not _COMMENT.match(first) for first in firsts]
        # Between spaces, any cell may be the missing one.
        is_misfit = np.full(len(own), dialect.aligned)
        for extra in cells.columns[width:]:
            is_misfit |= Cells("", extra.combine_chunks()).matches(r"\S")
        if len(misfits := own[is_row & is_misfit]):
            raise _misfit(block, misfits[0], cells.shape[1], dialect, width, keeps_blanks)
        blank = dialect.split("\n" * len(cells), 1)[0][1][0]
        cells = pa.Table.from_arrays([*cells.columns, *[blank] * width][:width], table.column_names)
        table = pa.concat_tables([table, cells.take(from_numpy(np.flatnonzero(is_row)))])
        places = np.r_[places, own[is_row]]
    return [column.combine_chunks() for column in table.take(from_numpy(places.argsort())).columns]


def _misfit(
    block: _Block, place: int, cells: int, dialect: Dialect, width: int, keeps_blanks: bool
) -> InputError:
    records = list(dialect.records(block.text))
    at = [at for at, text in enumerate(records) if keeps_blanks or text != "\n"][place]
    line = block.line + "".join(records[:at]).count("\n")
    fix = f"Put quotes around cells that hold {dialect.separator!r}, or name the `separator=`."
    return InputError(
        f"Line {line} has {counted(cells, 'cell')}, but the table has {counted(width, 'column')}: "
        f"{records[at].strip()[:80]!r}. {fix if cells > width else 'Write ? in the empty cells.'}"
    )
