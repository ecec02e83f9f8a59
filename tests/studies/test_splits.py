import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import fleetnet as fn
from fleetnet.data.holdout import split, split_rows
from fleetnet.data.splits import Splitter

LABELS = np.repeat(["setosa", "versicolor", "virginica"], 50)


def test_sorted_classes_are_stratified_into_parts_that_cover_every_row_once():
    parts = split_rows(LABELS, valid=0.2, test=0.1)
    counts = [np.unique(LABELS[rows], return_counts=True)[1].tolist() for rows in parts]
    assert counts == [[35] * 3, [10] * 3, [5] * 3]
    assert sorted(np.concatenate(parts)) == list(range(150))
    assert split_rows(LABELS).valid is None
    assert set(split_rows(LABELS, seed=1).test) != set(split_rows(LABELS).test)


def test_no_group_is_in_two_parts():
    groups = np.arange(150) % 25
    parts = split_rows(LABELS, valid=0.2, test=0.2, groups=groups)
    assert [len(set(groups[rows])) for rows in parts] == [15, 5, 5]


@pytest.mark.parametrize("seed", range(10))
def test_groups_of_any_sizes_give_the_share_of_the_rows(seed):
    groups = np.maximum(np.arange(150), 99)  # one of 100 rows, and 50 of one
    assert len(split_rows(LABELS, test=0.2, groups=groups, seed=seed).test) == 30


@pytest.mark.parametrize(("share", "held"), [(0.01, 25), (0.2, 25), (0.6, 125), (0.99, 125)])
def test_time_is_cut_at_the_moment_nearest_the_share(share, held):
    years = np.repeat([2020, 2021, 2022], [25, 100, 25])
    assert split_rows(LABELS, test=share, time=years).test.tolist() == [*range(150 - held, 150)]


@pytest.mark.parametrize("kind", [int, "datetime64[D]", str])
def test_the_latest_rows_test_and_a_moment_is_never_divided(kind):
    days = np.random.default_rng(0).permutation(150) // 3
    time = days.astype("datetime64[D]").astype(kind)
    train, valid, test = split_rows(LABELS, valid=0.11, test=0.21, time=time)
    assert days[train].max() < days[valid].min() <= days[valid].max() < days[test].min()


@pytest.mark.parametrize("count", [5, 6, 8, 3000])
def test_folds_of_groups_are_never_empty_and_hold_each_row_once(count):
    for seed in range(20 if count < 10 else 1):
        random = np.random.default_rng(seed)
        groups = np.repeat(np.arange(count), random.integers(1, 9, count))
        rows, classes = np.arange(len(groups)), random.integers(3, size=count)[groups]
        folds = Splitter(classes, groups, seed=seed).folds(rows, 5)
        assert sorted(np.concatenate([held for _, held in folds])) == list(rows)
        assert all(len(held) and not {*groups[kept]} & {*groups[held]} for kept, held in folds)


def test_a_class_with_one_row_trains():
    labels = np.append(LABELS, "rare")
    assert all(150 in split_rows(labels, test=0.5, seed=seed).train for seed in range(8))


@pytest.mark.parametrize(
    "form", [np.asarray, np.ndarray.tolist, sparse.coo_matrix, pd.DataFrame, pl.DataFrame]
)
def test_split_takes_the_same_rows_of_any_container(form):
    X = np.arange(300.0).reshape(150, 2)
    test = split(form(X), pd.Series(LABELS, index=np.arange(150)[::-1])).test
    rows = split_rows(LABELS).test
    np.testing.assert_array_equal(test.X.toarray() if sparse.issparse(test.X) else test.X, X[rows])
    np.testing.assert_array_equal(test.y, LABELS[rows])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": 20}, "share of the rows"),
        ({"valid": 0.5, "test": 0.5}, "no rows to train"),
        ({"seed": None}, "seed must be a whole number"),
        ({"task": "classify"}, "task must be one of"),
        ({"groups": ["a", "b", np.nan] * 50}, "missing"),
        ({"groups": [1, 2]}, "each of the 150 rows"),
        ({"groups": np.zeros(150)}, "at least 2 groups"),
        ({"time": ["1/10/2020", "2/1/2020"] * 75}, "such as 2024-01-31"),
        ({"time": np.where(LABELS == "setosa", np.nan, 1)}, "missing"),
    ],
)
def test_impossible_splits_say_why(options, message):
    with pytest.raises(fn.InputError, match=message):
        split_rows(LABELS, **options)
