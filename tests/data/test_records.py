"""One record takes a quicker way through the encoder, which must end where a table's does."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from encoders import learn

from fleetnet.data.columns.frames import as_table
from fleetnet.notices import collecting

ROWS = 600
ODD_CELLS = [
    *(None, np.nan, np.inf, pd.NA, pd.NaT, "", " ", "n/a", "?", "oops", True, b"k3"),
    *(0, 7, -1e9, 2.5, 10**30, np.int8(3), np.float32(0.1), Decimal("1.5"), timedelta(1)),
    *("7", "07", "1.5", "1,5", "1.234", "1,234", "1.234,5", "$12", "(3)", "5%", "8 kg", "1e3"),
    *("2024-02-03", "03/02/2024", "02/13/2024", "13/02/2024", "3 Feb 2024", 20240203, 45322),
    *("2024-02-03T10:00:00+05:00", "14:30", "Yes", " K3 ", "HIGH", "word3 word5"),
    *(date(1999, 1, 2), datetime(2024, 5, 6, 7), datetime(2024, 5, 6, 7, tzinfo=UTC)),
]


@pytest.fixture(scope="module")
def table():
    random, rows = np.random.default_rng(0), range(ROWS)
    moments = pd.date_range("2023-01-01", periods=ROWS, freq="31h")
    return {
        "number": [None if n % 9 == 0 else 0.5 if n % 9 == 1 else random.random() for n in rows],
        "count": [n % 7 for n in rows],
        "comma": [f"{n % 50},5 kg" for n in rows],
        "day": list(moments.strftime("%d/%m/%Y")),
        "moment": pd.Series(moments.tz_localize("Asia/Tokyo")),
        "time": list(moments.strftime("%H:%M")),
        "truth": [n % 3 == 0 for n in rows],
        "level": [("low", "medium", "high", None)[n % 4] for n in rows],
        "store_id": [n % 11 for n in rows],
        "shop": [f"k{n // 4}" for n in rows],
        "remark": [" ".join(random.choice(["red", "old", "car", "van", "big"], 5)) for _ in rows],
        "constant": [7] * ROWS,
    }


@pytest.fixture(scope="module")
def encoder(table):
    return learn(table, np.random.default_rng(0).normal(size=ROWS // 2).repeat(2))[0]


def outcome(encoder, X):
    with collecting() as notices:
        try:
            return encoder.transform(X).tolist(), notices
        except ValueError as error:
            return str(error), notices


def test_a_record_gives_the_numbers_and_the_notices_of_a_table(table, encoder):
    usual = {name: cells[5] for name, cells in table.items()}
    assert encoder.schema.read_record(usual)
    for name in usual:
        for cell in ODD_CELLS:
            record = usual | {name: cell}
            if encoder.schema.read_record(record):
                assert outcome(encoder, record) == outcome(encoder, as_table([record])), (
                    name,
                    cell,
                )


@pytest.mark.parametrize("form", [lambda x: x, lambda x: [x], pd.DataFrame, pl.DataFrame])
def test_one_row_in_any_form_is_that_row_of_the_table(table, encoder, form):
    whole = encoder.transform(table)
    for row in 0, 1, 3, 5:
        record = {name: cells[row] for name, cells in table.items()}
        X = form([record] if isinstance(form, type) else record)
        np.testing.assert_array_equal(encoder.transform(X), whole[[row]])
    respelt = {name.upper(): cell for name, cell in record.items()}
    np.testing.assert_array_equal(encoder.transform(respelt), whole[[row]])
