import numpy as np
import pandas as pd
import pytest

from fleetnet.data.tables import read_table, split_target
from fleetnet.errors import InputError

TABLE = {"id": [1, 2], "Price ": [1.5, 2.5], "2": [0, 1], "kind": ["a", "b"]}


def split(cells, **options):
    return split_target({"x": list(range(len(cells))), "y": cells}, **options)


@pytest.mark.parametrize(
    ("target", "name"),
    [(None, "kind"), ("price", "Price"), (1, "Price"), ("1", "Price"), (-2, "2")],
)
def test_the_target_is_a_name_or_a_position(target, name):
    data = split_target(TABLE, target)
    assert data.names.target == name
    assert set(data.X.names) == {"id", "Price", "2", "kind"} - {name}


def test_a_misspelt_target_lists_the_columns(saved):
    table = read_table(saved("\ufeffy;size\n1;2\n"))
    assert split_target(table, "y").y.tolist() == [1]
    with pytest.raises(InputError, match=r"Did you mean 'size'\? The columns are 'y', 'size'"):
        split_target(table, "sise")


@pytest.mark.parametrize(
    ("cells", "task", "y"),
    [
        (["Good", "good ", "Good", "None"], "classification", ["Good", "Good", "Good", "None"]),
        (["yes", "no", "Y", "yes"], "classification", ["yes", "no", "yes", "yes"]),
        (["+1", "-1"], "classification", ["+1", "-1"]),
        (["1.0", "0.0"], "classification", ["1.0", "0.0"]),
        (["01", "02", "03"] * 2, "classification", ["01", "02", "03"] * 2),
        (["10", "2", "3"] * 2, "classification", [10, 2, 3] * 2),
        (["NA", "EU"], "classification", ["NA", "EU"]),
        (["a", "A", "b", "B"], "classification", ["a", "A", "b", "B"]),
        ([True, False], "classification", [True, False]),
        (list(range(26)) * 5, "classification", list(range(26)) * 5),
        (["100", "250", "900"] * 3, "regression", [100.0, 250.0, 900.0] * 3),
        (["1.000,5", "2", "3"], "regression", [1000.5, 2.0, 3.0]),
    ],
)
def test_the_task_and_the_values(cells, task, y):
    data = split(cells)
    assert (data.task, repr(data.y.tolist())) == (task, repr(y))


def test_the_task_can_be_stated():
    assert split(["1", "2"] * 3, task="regression").y.dtype == np.float64
    assert split(["0.5", "1.5", "2.5"], task="classification").y.tolist() == ["0.5", "1.5", "2.5"]


@pytest.mark.parametrize("task", [None, "classification"])
def test_words_among_numbered_classes_are_classes(task):
    labels = [*map(str, range(1, 23)), "X", "Y"] * 6
    assert split([*labels, "?"], task=task).y.tolist() == labels


def test_a_slip_among_numbered_classes_is_not_one():
    assert split(["0", "1", "1.0"] * 20 + ["l"]).y.tolist() == [0, 1, 1] * 20


def test_nullable_labels_keep_their_type():
    for cells in (pd.array([1, None, 2], "Int64"), pd.array([True, None, False], "boolean")):
        y = split_target(pd.DataFrame({"x": [1, 2, 3], "y": cells})).y
        assert repr(y.tolist()) == repr(cells.dropna().tolist())


def test_one_long_label_does_not_widen_the_others():
    y = split(["a", "b"] * 1000 + ["c" * 10_000]).y
    assert y.nbytes < 20_000 and y[-1] == "c" * 10_000


def test_rows_without_a_target_are_left_out_and_counted(notices):
    data = split(["1.5", "", "2.5", "?", "tbc", "4"])
    assert (data.X.column("x").to_list(), data.y.tolist()) == ([0, 2, 5], [1.5, 2.5, 4])
    assert list(map(str, notices)) == [
        "Left out 3 rows without a target (1 not a number, such as 'tbc')."
    ]


def test_other_columns_settle_the_targets_decimal_mark():
    table = {"x": ["0,5", "1", "2"], "y": ["1.200", "950", "2.000"]}
    assert split_target(table).y.tolist() == [1200, 950, 2000]


@pytest.mark.parametrize(
    ("cells", "classes", "y"),
    [
        (["GOOD", "bad"], ["Bad", "Good"], ["Good", "Bad"]),
        (["1.0", "-1"], ["+1", "-1"], ["+1", "-1"]),
        (["1.0", "0.0"], [0, 1], [1, 0]),
        (["TRUE", "False"], [False, True], [True, False]),
        (["Y", "N"], ["no", "yes"], ["yes", "no"]),
        (["1", "2", "4+"], ["1", "2", "4+"], ["1", "2", "4+"]),
        (["new", "bad"], ["Bad", "Good"], ["new", "Bad"]),
        (["7", "1"], [0, 1], [7, 1]),
    ],
)
def test_labels_take_a_models_spelling(cells, classes, y):
    assert repr(split(cells, classes=np.array(classes)).y.tolist()) == repr(y)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["", "?"], {}, "holds no labels"),
        (["a", "b"], {"task": "regression"}, "holds no numbers"),
        (["2024-01-01", "2024-01-02"], {}, "holds a date"),
        ([f"u{n}" for n in range(20)], {}, "differs in most rows"),
    ],
)
def test_a_target_that_cannot_be_learnt_is_refused(cells, options, message):
    with pytest.raises(InputError, match=message):
        split(cells, **options)


def test_a_target_alone_is_refused():
    with pytest.raises(InputError, match="no column to learn from"):
        split_target({"y": [1, 2]})
