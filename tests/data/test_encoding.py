from dataclasses import astuple
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from encoders import learn
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetnet.data.tables import read_table
from fleetnet.errors import InputError


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, unique=True))
def test_any_numbers_keep_their_order_within_a_small_range(values):
    _, matrix = learn({"x": sorted(values)}, numeric=["x"])
    assert (np.diff(matrix[:, 0]) >= 0).all()
    assert matrix[0, 0] < matrix[-1, 0]
    assert np.abs(matrix).max() < 10


def test_offset_and_unit_change_nothing():
    x = np.random.default_rng(0).exponential(size=500)
    _, matrix = learn({"x": x, "timestamp": 1.7e12 + 1000 * x})
    np.testing.assert_allclose(matrix[:, 0], matrix[:, 1], atol=1e-4)


def test_an_outlier_does_not_squash_the_other_values():
    x = np.random.default_rng(0).normal(size=500)
    _, matrix = learn({"clean": x, "spoilt": np.r_[x[:-1], 1e30]})
    assert np.corrcoef(matrix[:-1].T)[0, 1] > 0.98
    assert matrix[:-1, 1].std() > 0.7 * matrix[:-1, 0].std()


def test_only_the_training_rows_are_learnt_from():
    columns = {"x": [0.0, 2.0, 1000.0, None], "city": ["a", "b", "c", "c"]}
    encoder, matrix = learn(columns, rows=[0, 1])
    alone, _ = learn({name: cells[:2] for name, cells in columns.items()})
    np.testing.assert_array_equal(matrix, alone.transform(columns))
    assert encoder.categories == (0, 2)
    assert encoder.transform({"x": [1.0], "city": ["c"]})[0] == pytest.approx([0, -1], abs=1e-6)


def test_a_gap_is_told_apart_from_every_value():
    encoder, matrix = learn({"x": [1.0, 2.0, 3.0, None], "city": ["a", "b", "b", None]})
    assert encoder.features == {"x": slice(0, 2), "city": slice(2, 3)}
    assert matrix[3, 1] > matrix[0, 1] == matrix[1, 1] == matrix[2, 1]
    assert matrix[:, 2].tolist() == [2, 0, 0, 1]


def test_categories_are_one_hot_for_a_network_without_an_embedding():
    encoder, matrix = learn({"city": ["a", "b", "b"]}, one_hot=True)
    assert matrix.tolist() == [[0, 1], [1, 0], [1, 0]]
    assert encoder.transform({"city": ["new"]}).tolist() == [[0, 0]]
    assert encoder.categories == (0, 0)


def test_rare_categories_are_pooled():
    shops = [f"shop {n % 50}" for n in range(1000)] + [f"stall {n}" for n in range(40)]
    encoder, matrix = learn({"shop": shops})
    assert encoder.categories == (50,)
    assert sorted(matrix[:50, 0]) == list(range(50))
    assert (matrix[1000:] == -1).all()


def test_a_date_gives_the_cycles_that_it_spans():
    moments = [datetime(2021, 1, 4) + timedelta(hours=7 * n) for n in range(2000)]
    encoder, _ = learn({"when": moments})
    parts = [feature.part for feature in encoder.columns["when"]]
    assert parts == [
        "value",
        "time of day",
        "day of the week",
        "day of the month",
        "day of the year",
    ]
    # 28 years later, the calendar repeats.
    then, later = encoder.transform({"when": [datetime(y, 3, 9, 14) for y in (2021, 2049)]})
    assert then[0] < later[0]
    np.testing.assert_array_equal(then[1:], later[1:])
    week, _ = learn({"when": [moment.date() for moment in moments[:20]]})
    assert [feature.part for feature in week.columns["when"]] == ["value"]


def test_notices_name_the_column_and_what_happened_to_it(notices):
    encoder, _ = learn({"a": [1.5, 2.5, 3.5], "b": [1.5, 4.5, 2.0], "c": ["x", "y", "x"]})
    new = {"c": ["x", "z", "z"], "b": [1.0, None, 2.0], "a": ["1.5", "oops", "2"]}
    assert np.isfinite(encoder.transform(new)).all()
    unparsed, empty, unseen = map(str, notices)
    assert unparsed.startswith("a: 1 cell") and "'oops'" in unparsed
    assert empty.startswith("b: 1 empty cell")
    assert unseen.startswith("c: 2 cells") and "'z'" in unseen


def test_cells_that_training_could_not_read_are_counted(notices):
    learn({"a": [*"12345", "six", None]}, rows=range(6))
    assert [str(notice)[:27] for notice in notices] == ["a: 1 cell could not be read"]


def test_values_far_outside_trainings_range_are_counted(notices):
    encoder, _ = learn({"a": np.linspace(1.5, 2.5, 30)})
    encoder.transform({"a": [1.1, 2.0, 2.9]})
    assert notices == []
    encoder.transform({"a": [-5, 2.0, 120, 150]})
    ((kind, message, column),) = map(astuple, notices)
    assert (kind, column) == ("drift", "a")
    assert message.startswith("3 values far outside training's range of 1.5 to 2.5")


def test_left_out_columns_are_named_in_training_and_when_they_begin_to_vary(notices):
    encoder, _ = learn({"a": [1.5, 2.5], "plan": ["Basic"] * 2, "fee": [5, 5], "note": [None] * 2})
    assert list(map(str, notices)) == [
        "Left out 2 columns (constant): 'plan', 'fee'.",
        "Left out 1 column (empty): 'note'.",
    ]
    encoder.transform({"a": [2], "plan": ["basic"], "fee": ["5.00"], "note": ["n/a"]})
    encoder.transform({"a": [2]})
    assert len(notices) == 2
    encoder.transform({"a": [2], "plan": ["Gold"], "fee": [5], "note": ["late"]})
    assert str(notices[2]).startswith("Each of 'plan', 'note' was empty or constant in training")


def test_columns_can_be_ignored_or_made_categories():
    columns = {"a": [1, 2, 3], "b": [5, 7, 5], "same": [1, 1, 1], "c": [0.5, 0.1, 0.2]}
    encoder, _ = learn(columns, ignore=[0], categorical=["b"])
    assert list(encoder.features) == ["b", "c"]
    assert encoder.categories == (2, 0)
    assert encoder.readings["a"].startswith("left out")
    assert "constant" in encoder.readings["same"]
    with pytest.raises(InputError, match="'c'"):
        encoder.transform({"b": [5]})


SIZES = ["pint", "quart", "peck", "bushel"]


@pytest.mark.parametrize("source", ["pandas", "polars", "parquet", "option"])
def test_a_declared_order_gives_ranks_even_to_categories_that_training_lacked(source):
    cells, options = ["bushel", "pint", "quart", None], {}
    table = pd.DataFrame({"size": pd.Categorical(cells, SIZES, ordered=True)})
    if source == "polars":
        table = pl.DataFrame({"size": pl.Series(cells, dtype=pl.Enum(SIZES))})
    elif source == "parquet":
        table.to_parquet("sizes.parquet")
        table = read_table("sizes.parquet")
    elif source == "option":
        table, options = {"size": cells}, {"ordered": {"size": SIZES}}
    encoder, _ = learn(table, **options)
    ranks = encoder.transform({"size": [*SIZES, None]})[:, 1]
    np.testing.assert_allclose(ranks, [*(np.arange(4) - 4 / 3), 0], atol=1e-6)


def test_a_stated_order_must_be_whole():
    with pytest.raises(InputError, match="also holds 'gill'"):
        learn({"size": ["pint", "gill"]}, ordered={"size": SIZES})


@pytest.mark.parametrize(
    ("levels", "is_ordered"),
    [
        (["low", "medium", "high", "very_high"], True),
        (["disagree", "neutral", "agree", "strongly agree"], True),
        (["<18", "18-29", "30-100", "100+"], True),
        (["$0 - $9,999", "$10,000 - $99,999", "$100,000 or more"], True),
        (["under 5k", "5-20k", "over 20k"], True),
        (["1", "2", "3", "4+"], True),
        (["low", "high", "flying"], False),
        (["6 months", "1 year", "2 years"], False),
        (["10", "20", "30"], False),
    ],
)
def test_a_plain_order_is_guessed(levels, is_ordered):
    encoder, _ = learn({"x": levels[::-1] * 5}, categorical=["x"])
    assert encoder.schema.columns[0].order == tuple(levels) * is_ordered


def test_a_value_that_fills_gaps_is_flagged():
    x = np.random.default_rng(0).normal(size=1000)
    filled = np.where(np.arange(1000) < 50, x.mean(), x)
    encoder, matrix = learn({"filled": filled, "plain": x, "rounded": np.round(10 * x)})
    assert [part.stop - part.start for part in encoder.features.values()] == [2, 1, 1]
    np.testing.assert_array_equal(matrix[:, 1] > 0, np.arange(1000) < 50)


@pytest.mark.parametrize(
    ("kind", "is_straight"), [("uniform", True), ("normal", True), ("exponential", False)]
)
def test_only_uniform_and_normal_columns_get_a_straight_scale(kind, is_straight):
    x = getattr(np.random.default_rng(0), kind)(size=300)
    _, matrix = learn({"x": x})
    assert (np.corrcoef(x, matrix[:, 0])[0, 1] > 1 - 1e-9) == is_straight
    assert abs(matrix.mean()) < 0.01 and 0.8 < matrix.std() < 1.3
