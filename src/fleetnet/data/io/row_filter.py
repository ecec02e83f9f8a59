"""The rows of a file that are not data: empty ones, repeated headers, totals and remarks."""

import re
from collections.abc import Sequence

import polars as pl

from fleetnet.data.columns.cells import as_text
from fleetnet.data.columns.table import counted
from fleetnet.data.io.layout import ROWS_TO_INSPECT, Row, values_among

_MOST_FOOTERS = 10
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def without_filler(frame: pl.DataFrame, header: Row | None) -> pl.DataFrame:
    """Drops empty rows, and the header where files that were joined end to end repeat it."""
    if frame.width == 1:
        # Here an empty cell is a gap, and the heading may also be a category.
        return frame.filter(~pl.first().cast(pl.String).str.contains(r"^\s+$").fill_null(False))
    filler = _rows_like(frame, [""] * frame.width)
    if header and not all(cell.isdecimal() for cell in header):
        filler += _rows_like(frame, header)
    return frame.filter(~pl.int_range(pl.len()).is_in(filler)) if filler else frame


def _rows_like(frame: pl.DataFrame, row: Row) -> list[int]:
    # Column by column, as the first nearly always rules out every row.
    rows = pl.int_range(frame.height, eager=True)
    for cells, wanted in zip(frame, row, strict=False):
        if rows.is_empty():
            break
        text = as_text(cells.gather(rows)).str.strip_prefix("\ufeff").fill_null("")
        rows = rows.filter(text == wanted)
    return rows.to_list()


def footers(frame: pl.DataFrame) -> list[str]:
    """The first filled cells of the rows at the end that hold totals, or nothing but a remark."""
    labels: list[str] = []
    if frame.width < 2:
        return labels
    tail = frame.tail(ROWS_TO_INSPECT)
    first = as_text(tail.to_series()).fill_null("").to_list()
    above = first[: max(1, len(first) - _MOST_FOOTERS)]
    # "Ann Lee" alone in a row is a remark below numbers, but not below other names.
    are_values = 2 * len(values_among(above)) > len(set(above))
    most_spaces = 0 if are_values else 1 + max(label.count(" ") for label in above)
    for at in range(len(first) - 1, len(above) - 1, -1):
        cells = ["" if cell is None else str(cell).strip() for cell in tail.row(at)]
        place = next((place for place, cell in enumerate(cells) if cell), 0)
        label, is_alone = cells[place], not any(cells[1:])
        is_prose = label.count(" ") > most_spaces and not values_among([label])
        is_remark = is_prose or ": " in label or label.startswith("# ")
        is_total = _TOTAL.fullmatch(label) and label not in as_text(tail.to_series(place)).head(at)
        if not (is_total or (is_alone and is_remark)):
            break
        labels.insert(0, label)
    return labels


def skipped(labels: Sequence[str], where: str) -> list[str]:
    if not labels:
        return []
    return [f"Skipped {counted(len(labels), 'row')} {where} the table, from {labels[0][:40]!r}."]
