"""Finding the columns that cannot help with a new row: constants, identifiers and row numbers."""

from statistics import fmean

import numpy as np

from fleetnet.data.columns.cells import WORD, Coded, missing
from fleetnet.data.columns.types import Column, Values
from fleetnet.data.task_rule import words_of
from fleetnet.engine import Array

_CODE_WORDS = frozenset({"id", "code", "zip", "zipcode", "postcode"})
_KEY_WORDS = _CODE_WORDS | {"key", "no", "nr", "number", "#", "row", "rownames", "unnamed"}
_MEASURE_WORDS = frozenset({"x", "t", "time", "year", "month", "week", "day", "hour", "age"})
_ROWS_TO_JUDGE = 10
_ROWS_OF_A_COUNTER = 50
_FEW_PHRASES, _MANY_PHRASES, _CELLS_TO_JUDGE = 32, 100, 1000
_WORDS_OF_A_PHRASE, _WORDS_OF_A_NAME, _WORDS_OF_A_SENTENCE = 2.3, 3.5, 8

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


def is_text(values: Values) -> bool:
    """Whether the cells are sentences, or phrases that are too many to be learnt one by one."""
    if not isinstance(values, Coded):
        return False
    counts = values.counts()
    del counts[None]
    if len(counts) < _ROWS_TO_JUDGE or len(counts) <= min(_FEW_PHRASES, counts.total() / 2):
        return False
    length = fmean(map(_count_words, list(counts)[:: 1 + len(counts) // _CELLS_TO_JUDGE]))
    if len(counts) > 0.9 * counts.total():  # a shorter one is a name, and so an identifier
        return length >= _WORDS_OF_A_NAME
    is_varied = len(counts) > min(_MANY_PHRASES, counts.total() / 10)
    return length >= (_WORDS_OF_A_PHRASE if is_varied else _WORDS_OF_A_SENTENCE)


def _count_words(cell: str) -> int:
    """The parts of a code or a web address, with digits or without spaces, are not words."""
    words = [word for word in WORD.findall(cell) if not any(map(str.isdigit, word))]
    return len(words) if " " in cell else sum(len(x) == 1 and not x.isascii() for x in words)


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
