"""What a file declares is believed."""

import io
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from table_rows import applied, cells_of

from fleetnet.data.tables import Schema, as_table, read_table, split_target
from fleetnet.errors import InputError


def values(table):
    return applied(Schema.learn(table), table)[0]


def sheet_of(rows, merges=()):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "[h]:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number + 2, 1, row)
        for region, value in merges:
            sheet.merge_range(region, value)
    return file.getvalue()


def test_a_typed_cell_keeps_its_value_beside_text(saved):
    sizes = [1.234, 2.375, "2,5", "2,5", "3,5", "4,5"]
    spans = [*(timedelta(hours=hours) for hours in (1, 2, 30, 4, 5)), "n/a"]
    table = read_table(saved(sheet_of([["size", "span"], *zip(sizes, spans, strict=True)])))
    seconds = [3600, 7200, 108_000, 14_400, 18_000, None]
    assert values(table) == list(zip([1.234, 2.375, 2.5, 2.5, 3.5, 4.5], seconds, strict=True))


def test_a_merged_region_has_its_value_in_every_row(saved):
    rows = [["region", "a", "b"], *([None, n, 2 * n] for n in range(12)), ["East"]]
    merges = [("B1:D1", "Sales"), ("B4:B13", "North"), ("B14:B15", "South"), ("C16:D16", 7)]
    regions = ["North"] * 10 + ["South"] * 2
    expected = [*((region, n, 2 * n) for n, region in enumerate(regions)), ("East", 7, 7)]
    assert cells_of(read_table(saved(sheet_of(rows, merges)))) == expected


def test_arff_is_read_as_its_header_says(saved):
    letters = ",".join("abcdefghijklmnopqrstuvwxyz")
    text = f"""@relation r
        @attribute\twhen\tdate "yy-MM-dd"
        @attribute 'a letter' {{{letters}}} % one of 26
        @ATTRIBUTE note string
        @attribute x numeric
        @attribute class{{Abc,abc,null,N/A,'?'}}
        @data
        21-01-15, b, 'it\\'s 5%, or so', 1.5, Abc % a comment
        21-02-03\tc\tx\t?\tabc, {{3}}
        {{0 21-03-04, 4 null}}
        21-01-16,d,?,2,N/A
        21-01-17,e,y,3,'?'
        21-01-18,e,y,3,?
    """
    data = split_target(read_table(saved(text)))
    assert data.y.tolist() == ["Abc", "abc", "null", "N/A", "?"]
    assert data.weights.tolist() == [1, 3, 1, 1, 1]
    assert cells_of(data.X)[:3] == [
        (datetime(2021, 1, 15), "b", "it's 5%, or so", 1.5),
        (datetime(2021, 2, 3), "c", "x", None),
        (datetime(2021, 3, 4), "a", None, 0),
    ]
    again = split_target(read_table(saved(text)), classes=np.unique(data.y))
    assert again.y.tolist() == data.y.tolist()


@pytest.mark.parametrize(
    ("form", "cell"),
    [
        ("", "2021-03-04T15:06:07"),
        ('"MM/dd/yyyy hh:mm:ss a"', "'03/04/2021 03:06:07 PM'"),
        ("\"ddMMMyyyy'T'HHmmss.SSSZ\"", "04Mar2021T150607.000+0000"),
    ],
)
def test_arff_dates_follow_javas_patterns(saved, form, cell):
    table = read_table(saved(f"@relation r\n@attribute t date {form}\n@data\n{cell}\n?\n"))
    assert values(table) == [(datetime(2021, 3, 4, 15, 6, 7, tzinfo=UTC).timestamp(),), (None,)]


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("@attribute bag relational\n", "must be numeric.*line 3"),
        ("@data\n1,2\n", "2 values for 1 attribute"),
        ("@data\n'1\n", "quote is not closed"),
        ("@data\n{4 1}\n", "sparse row"),
    ],
)
def test_bad_arff_is_refused_by_its_line(saved, rest, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(f"@relation r\n@attribute x real\n{rest}"))


def test_a_nominal_target_is_classes_however_many_numbers_it_has(saved):
    levels = [str(100 * n) for n in range(30)]
    text = f"@relation r\n@attribute x real\n@attribute y {{{','.join(levels)}}}\n@data\n"
    table = read_table(saved(text + "".join(f"1,{level}\n" for level in levels)))
    assert split_target(table).task == "classification"


def test_parquet_is_read_as_its_frame_is(saved):
    units = ["Y", "Q", "Q-MAR", "M", "W", "W-WED", "W-FRI", "D", "h", "min", "s"]
    frame = pd.DataFrame(
        {unit: pd.period_range("2021-03-01", periods=4, freq=unit) for unit in units}
        | {
            "grade": pd.Categorical([1, 2, None, 2]),
            "point": [[0.5, 1], [1.5, 3], None, [2.5, 2]],
            "when": pd.date_range("2021-03-13", periods=4, tz="America/New_York"),
        }
    )
    table = read_table(saved(frame.to_parquet()))
    assert cells_of(table) == cells_of(as_table(frame))
    assert Schema.learn(table) == Schema.learn(frame)
    kinds = {column.name: column.kind for column in Schema.learn(table).columns}
    assert {kinds[unit] for unit in units[1:]} == {"date"} and kinds["grade"] == "category"
    assert table.column("point[1]").to_list() == [1, 3, None, 2]


def test_libsvms_queries_are_groups(saved):
    data = split_target(read_table(saved("1 qid:7 1:2\n0 qid:7 2:1\n1 qid:9 1:3\n")))
    assert (data.groups.tolist(), data.X.names) == ([7, 7, 9], ["1", "2"])
