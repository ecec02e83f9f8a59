import json

import numpy as np
import pandas as pd
import pytest
from table_rows import applied

from fleetnet.data.tables import Schema, as_table, read_table, split_target
from fleetnet.errors import InputError

TRAINING = "a;y;b;sold;note\n1.000,5;p;A1;13/01/1970;-\n2;q;07;14/01/1970;-\n3;p;B2;15/01/1970;-\n"
FEBRUARY_FIRST = 31 * 86_400


@pytest.fixture
def schema(saved):
    learnt = Schema.learn(split_target(read_table(saved(TRAINING)), "y").X)
    reloaded = Schema.from_data(json.loads(json.dumps(learnt.to_data())))
    assert reloaded == learnt
    return reloaded


def test_each_column_is_described(schema):
    assert schema.describe() == [
        ("a", "number, decimal comma"),
        ("b", "category"),
        ("sold", "date, day first"),
        ("note", "left out: empty"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a;b;sold\n1.234;07;01/02/1970\n",
        "SOLD , id,B,a\n01/02/1970,9,07,1.234\n",
        "1.234;07;01/02/1970\n",
        "1.234;07;01/02/1970;\n",
        "1.234;q;07;01/02/1970;\n",
        "a,b,sold\n1234,07,1970-02-01\n",
    ],
)
def test_next_months_file_is_read_as_training_was(saved, schema, text):
    table = read_table(saved(text), like=schema)
    assert applied(schema, table) == ([(1234, "07", FEBRUARY_FIRST)], [])


def test_unread_and_newly_empty_cells_are_reported_and_their_rows_kept(saved, schema):
    table = read_table(saved("a;b;sold\nlots;A1;\n5;;31/02/1970\n6;zz;25600\n"), like=schema)
    assert applied(schema, table) == (
        [(None, "a1", None), (5, None, None), (6, "zz", FEBRUARY_FIRST)],
        [
            "a: 1 cell could not be read as a number, such as 'lots', and went in as empty",
            "b: 1 empty cell; training had none",
            "sold: 1 cell could not be read as a date, such as '31/02/1970', and went in as empty",
            "sold: 1 empty cell; training had none",
        ],
    )


def test_a_plain_change_of_convention_is_followed_and_said(schema):
    later = {"a": ["1.234", "0.5", "2.25"], "b": ["A1"] * 3}
    rows, notes = applied(schema, later | {"sold": ["02/01/1970", "01/13/1970", "01/14/1970"]})
    assert rows[0] == (1.234, "a1", FEBRUARY_FIRST)
    assert [note.split(",")[0] for note in notes] == ["a: read as 'number'", "sold: read as 'date"]


def test_a_convention_that_training_never_met_is_asked_for():
    schema = Schema.learn({"sold": ["2024-01-01", "2024-01-02"]})
    with pytest.raises(InputError, match="`day_first="):
        schema.apply({"sold": ["01/02/2024"]})


def test_columns_of_any_type_may_arrive_empty(schema):
    for gap in (None, np.nan):
        frame = pd.DataFrame({"a": [gap], "b": [gap], "sold": [gap]})
        assert applied(schema, frame)[0] == [(None, None, None)]


def test_codes_survive_pandas_making_floats_of_them():
    schema = Schema.learn({"zip": ["02134", "10001", "02134"]})
    assert applied(schema, {"zip": [2134.0, np.nan]})[0][0] == applied(schema, [["02134"]])[0][0]


def test_a_missing_column_is_refused(saved, schema):
    with pytest.raises(InputError, match=r"needs 'b', which .* are 'a', 'sold'"):
        schema.read(read_table(saved("a;sold\n1;1970-01-01\n"), like=schema))
    with pytest.raises(InputError, match="2 columns, but the model takes 3 or 4 or 5"):
        schema.read(np.zeros((1, 2)))


def test_without_headers_the_target_may_be_there_or_not(saved):
    schema = Schema.learn(split_target(read_table(saved("1 0 5\n2 1 6\n")), 1).X)
    for text in ("3 0 7\n", "3 7\n", "first second\n3 7\n"):
        assert applied(schema, read_table(saved(text), like=schema))[0] == [(3, 7)]
    assert applied(schema, [[3, 7]])[0] == [(3, 7)]


def test_a_row_of_words_is_no_header_to_a_model_that_had_none(saved):
    schema = Schema.learn([["red", "big"], ["blue", "small"]])
    assert len(read_table(saved("red,small\nblue,big\n"), like=schema)) == 2


def test_only_the_rows_given_are_learnt_from():
    table = as_table({"a": ["1", "2", "x", "y", "z"], "b": [5, 5, 6, 7, 8]})
    assert Schema.learn(table[:2]).describe() == [("a", "number"), ("b", "left out: constant")]


def test_a_long_table_is_judged_by_all_its_rows_and_keeps_their_order():
    rare = np.zeros(60_000)
    rare[31_234] = 1
    table = {f"x{n}": rare * n for n in range(1, 8)}
    assert applied(Schema.learn(table), table)[0][31_234] == (1, 2, 3, 4, 5, 6, 7)


def test_a_column_that_cannot_tell_changes_convention_with_the_others(saved):
    german = "a;b;c;start;end\n1,5;2,5;1,25;13/01/1970;14/01/1970\n2;3;4;15/01/1970;16/01/1970\n"
    schema = Schema.learn(read_table(saved(german)))
    american = "a,b,c,start,end\n1.5,2.5,1.250,01/13/1970,02/01/1970\n2,3,4,01/14/1970,02/01/1970\n"
    rows, notes = applied(schema, read_table(saved(american)))
    assert rows[0] == (1.5, 2.5, 1.25, 12 * 86_400, FEBRUARY_FIRST)
    assert any(note.startswith("c: read as 'number'") for note in notes)
    unchanged = "a;b;c;start;end\n1,5;2,5;1.250;13/01/1970;01/02/1970\n"
    rows, notes = applied(schema, read_table(saved(unchanged)))
    assert (rows, notes) == ([(1.5, 2.5, 1250, 12 * 86_400, FEBRUARY_FIRST)], [])
