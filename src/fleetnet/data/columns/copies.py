"""Finding the rows of a table that a model could not tell apart."""

from collections.abc import Iterable

import numpy as np

from fleetnet.data.columns.cells import Coded
from fleetnet.data.columns.schema import survey
from fleetnet.data.columns.table import Key, Table
from fleetnet.engine import Array


def number_distinct_rows(table: Table, ignore: Iterable[Key] = ()) -> Array | None:
    """A number for each row, which its copies share, or None if no row has a copy.

    Only the columns that a model would use count: an identifier does not make a row new.
    """
    numbers, is_compared = np.zeros(len(table), np.int64), False
    for name in table.drop(table.find_all(ignore)).names:
        found, values = survey(table.column(name))
        if found.objection:
            continue
        codes = (
            values.codes if isinstance(values, Coded) else np.unique(values, return_inverse=True)[1]
        )
        distinct, numbers = np.unique(numbers * (codes.max() + 1) + codes, return_inverse=True)
        if len(distinct) == len(table):
            return None
        is_compared = True
    return numbers if is_compared else None
