"""Finding the columns that cannot help with a new row: constants, identifiers and free text."""

import polars as pl

from fleetnet.data.columns.types import Column
from fleetnet.data.task_rule import words_of

_CODE_WORDS = frozenset({"id", "code", "zip", "zipcode", "postcode"})
_KEY_WORDS = _CODE_WORDS | {"key", "no", "nr", "number", "#", "row", "rownames", "unnamed"}
_MEASURE_WORDS = frozenset({"x", "t", "time", "year", "month", "week", "day", "hour", "age"})
_ROWS_TO_JUDGE = 10
_ROWS_OF_A_COUNTER = 50

ROW_NUMBER = "row number"


def reason_to_leave_out(column: Column, values: pl.Series) -> str | None:
    """`values` are those of all the training rows."""
    filled = values.drop_nulls()
    if filled.is_empty():
        return "empty"
    if not values.has_nulls() and (filled == filled[0]).all():
        return "constant"
    if len(filled) < _ROWS_TO_JUDGE:
        return None
    if column.kind == "category":
        share = filled.n_unique() / len(filled)
        if share > 0.5 and filled.str.count_matches(" ").sum() >= 3 * len(filled):
            return "free text"
        return "identifier" if share > 0.9 else None
    if column.kind == "number" and _are_whole(filled):
        if _last_word(column.name) in _KEY_WORDS and filled.n_unique() > 0.9 * len(filled):
            return "identifier"
        if _last_word(column.name) not in _MEASURE_WORDS and _counts_rows(filled):
            return ROW_NUMBER
    return None


def is_code(column: Column, values: pl.Series) -> bool:
    """Whether a column's numbers only name things, as those of store_id and zip do."""
    is_named_so = column.kind == "number" and _last_word(column.name) in _CODE_WORDS
    return is_named_so and _are_whole(values)


def _are_whole(values: pl.Series) -> bool:
    return (values == values.round()).all()


def _counts_rows(values: pl.Series) -> bool:
    """Each number occurs once, and few are skipped: held-out rows leave some holes."""
    numbers = values.to_numpy()
    is_dense = len(numbers) > 0.55 * (numbers.max() - numbers.min())
    return len(numbers) >= _ROWS_OF_A_COUNTER and is_dense and values.n_unique() == len(numbers)


def _last_word(name: str) -> str:
    return "".join(words_of(name)[-1:])
