import numpy as np

from fleetnet.data.columns.copies import number_distinct_rows
from fleetnet.data.tables import as_table


def test_copies_share_a_number_whatever_their_identifiers():
    original = np.random.default_rng(0).permutation(np.arange(120) % 30)
    columns = {
        "ticket": [f"T{row}" for row in range(120)],
        "position": np.arange(120),
        "size": [None if n % 6 == 0 else n % 6 / 2 for n in original],
        "town": [f"town {n % 5}" for n in original],
        "noise": np.random.default_rng(1).normal(size=120),
    }
    numbers = number_distinct_rows(as_table(columns), ignore=["noise"])
    assert np.array_equal(numbers[:, None] == numbers, original[:, None] == original)
    assert number_distinct_rows(as_table(columns)) is None
