from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest

from fleetnet.data.tables import Schema

NEW_YORK = ZoneInfo("America/New_York")
CLOCKS = [datetime(2021, 1, 15, 23, 30), datetime(2021, 7, 15, 9)]
ZONED = [clock.replace(tzinfo=NEW_YORK) for clock in CLOCKS]
IN_UTC = [moment.astimezone(UTC) for moment in ZONED]
TRAINING = {
    "objects": ZONED,
    "pandas": pd.Series(ZONED),
    "polars": pl.Series(ZONED),
    "text": list(map(str, ZONED)),
}


def read(schema, cells):
    seconds = schema.apply({"when": cells})[0]["when"]
    return [datetime(1970, 1, 1) + timedelta(seconds=value) for value in seconds]


@pytest.mark.parametrize("source", TRAINING)
def test_hours_are_those_of_trainings_clock(source):
    schema = Schema.learn({"when": TRAINING[source]})
    for later in (*TRAINING.values(), CLOCKS, list(map(str, CLOCKS))):
        assert read(schema, later) == CLOCKS
    # Offsets alone do not tell when summer time begins.
    known = 1 if source == "text" else 2
    for later in (IN_UTC, pd.Series(IN_UTC).dt.tz_convert("Asia/Tokyo"), list(map(str, IN_UTC))):
        assert read(schema, later)[:known] == CLOCKS[:known]


def test_a_column_stored_without_a_zone_or_century_reads_utc_and_1970_to_2069():
    schema = Schema.from_data({"columns": [{"name": "when", "kind": "date"}], "layout": ["when"]})
    for later in TRAINING.values():
        assert read(schema, later) == [moment.replace(tzinfo=None) for moment in IN_UTC]
    assert [day.year for day in read(schema, ["15/06/69", "15/06/70"])] == [2069, 1970]


@pytest.mark.parametrize("form", ["15/06/%Y", "15/06/%y", "15-Jun-%y", "%Y-06-15"])
@pytest.mark.parametrize(
    ("first", "last", "later"),
    [(1940, 2000, 2005), (1935, 1965, 1972), (1995, 2024, 2031), (2025, 2055, 2075)],
)
def test_two_digit_years_take_the_century_that_fits(form, first, last, later):
    years = range(first, last + 1)
    schema = Schema.learn({"when": [datetime(year, 1, 1).strftime(form) for year in years]})
    asked = [first - 3, *years, later]
    assert [day.year for day in read(schema, [f"15/06/{x % 100:02}" for x in asked])] == asked
