"""Finding the columns that cannot help with a new row: constants, identifiers and free text."""

import numpy as np

from fleetnet.data.columns.cells import Coded, missing
from fleetnet.data.columns.types import Column, Values
from fleetnet.data.task_rule import words_of
from fleetnet.engine import Array

_CODE_WORDS = frozenset({"id", "code", "zip", "zipcode", "postcode"})
_KEY_WORDS = _CODE_WORDS | {"key", "no", "nr", "number", "#", "row", "rownames", "unnamed"}
_MEASURE_WORDS = frozenset({"x", "t", "time", "year", "month", "week", "day", "hour", "age"})
_ROWS_TO_JUDGE = 10
_ROWS_OF_A_COUNTER = 50

ROW_NUMBER = "row number"


def reason_to_leave_out(column: Column, values: Values) -> str | None:
    """`values` are those of all the training rows."""
    gaps = missing(values)
    filled, count = values[~gaps], int((~gaps).sum())
    if not count:
        return "empty"
    numbers = filled.codes if isinstance(filled, Coded) else filled
    if not gaps.any() and (numbers == numbers[0]).all():
        return "constant"
    if count < _ROWS_TO_JUDGE:
        return None
    if isinstance(filled, Coded):
        counts = filled.counts()
        share = len(counts) / count
        if share > 0.5 and sum(key.count(" ") * rows for key, rows in counts.items()) >= 3 * count:
            return "free text"
        return "identifier" if share > 0.9 else None
    if column.kind == "number" and _are_whole(filled):
        if _last_word(column.name) in _KEY_WORDS and len(np.unique(filled)) > 0.9 * count:
            return "identifier"
        if _last_word(column.name) not in _MEASURE_WORDS and _counts_rows(filled):
            return ROW_NUMBER
    return None


def is_code(column: Column, values: Values) -> bool:
    """Whether a column's numbers only name things, as those of store_id and zip do."""
    is_named_so = column.kind == "number" and _last_word(column.name) in _CODE_WORDS
    return is_named_so and _are_whole(np.nan_to_num(np.asarray(values)))


def _are_whole(values: Array) -> bool:
    return bool((values == np.floor(values)).all())


def _counts_rows(values: Array) -> bool:
    """Each number occurs once, and few are skipped: held-out rows leave some holes."""
    is_dense = len(values) > 0.55 * (float(values.max()) - float(values.min()))
    return len(values) >= _ROWS_OF_A_COUNTER and is_dense and len(np.unique(values)) == len(values)


def _last_word(name: str) -> str:
    return "".join(words_of(name)[-1:])
