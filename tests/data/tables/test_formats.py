import datetime
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from table_rows import applied

from fleetnet.data.io.row_filter import without_empty_rows
from fleetnet.data.tables import Schema, as_table, read_table, split_target
from fleetnet.errors import InputError

COLUMNS = {
    "size": [1.125, None, 3.375, 4.625],
    "rooms": [1, 2, None, 2],
    "town": ["Le Mans", "Bern", None, "Bern"],
    "sold": [datetime.date(1970, 1, day) for day in (2, 3, 5, 11)],
    "garden": [True, False, None, True],
}
ROWS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
VALUES = [
    (1.125, 1, "le mans", 86_400, 1),
    (None, 2, "bern", 172_800, 0),
    (3.375, None, None, 345_600, None),
    (4.625, 2, "bern", 864_000, 1),
]
ARFF = """% A comment
@RELATION houses
@attribute size integer
@attribute rooms real
@attribute town {Bern, 'Le Mans'}
@attribute sold date "yyyy-MM-dd"
@attribute garden {TRUE, FALSE}
@data
1.125,1,'Le Mans',1970-01-02,TRUE
?,2,Bern,1970-01-03,FALSE
3.375,?,?,1970-01-05,?
4.625,2,Bern,1970-01-11,TRUE
"""


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    return file.getvalue()


def parquet(frame):
    file = io.BytesIO()
    about = {"pandas": '{"index_columns": ["__index_level_0__"]}'}
    frame.write_parquet(file, metadata=about)
    return file.getvalue()


FILES = {
    "csv": pl.DataFrame(COLUMNS).write_csv(),
    "pandas' csv": pd.DataFrame(COLUMNS).to_csv(index=False),
    "parquet": parquet(pl.DataFrame(COLUMNS | {"__index_level_0__": [7, 1, 2, 4]})),
    "arff": ARFF,
    "gzipped arff": gzip.compress(ARFF.encode()),
    "xls": Path(__file__).with_name("houses.xls").read_bytes(),  # COLUMNS, written by xlwt
    "xlsx": workbook(data=[list(COLUMNS), *ROWS]),
    "xlsx report": workbook(
        cover=[["Read me"]],
        data=[["Sales"], [], list(COLUMNS), ROWS[0], [], *ROWS[1:], ["Total", 5]],
        empty=[],
    ),
}
FRAMES = {
    "polars": pl.DataFrame(COLUMNS),
    "lazy": pl.LazyFrame(COLUMNS).cast({"town": pl.Categorical, "size": pl.Float32}),
    "pandas": pd.DataFrame(COLUMNS, index=[9, 3, 3, 1]),
    "nullable": pd.DataFrame(COLUMNS).convert_dtypes().astype({"sold": "datetime64[s]"}),
    "categorical": pd.DataFrame(COLUMNS).astype({"town": "category"}),
    "objects": pd.DataFrame(COLUMNS, dtype=object),
    "zoned": pd.DataFrame(COLUMNS).assign(
        sold=pd.to_datetime(COLUMNS["sold"]).tz_localize("Asia/Tokyo")
    ),
    "dict": COLUMNS,
    "records": [dict(zip(COLUMNS, row, strict=True)) for row in ROWS],
    "rows": ROWS,
    "array": np.array(ROWS, dtype=object),
}


@pytest.mark.parametrize("source", [*FILES, *FRAMES])
def test_one_table_is_the_same_from_every_source(saved, source):
    table = (
        without_empty_rows(read_table(saved(FILES[source]))) if source in FILES else FRAMES[source]
    )
    schema = Schema.learn(table)
    assert [column.kind for column in schema.used] == "number number category date boolean".split()  # noqa: SIM905
    for reader in (schema, Schema.learn(COLUMNS)):
        assert applied(reader, table) == (VALUES, [])


def test_libsvm_has_its_label_first_and_zeros_for_what_it_omits(saved):
    data = split_target(read_table(saved("# note\n+1 1:0.5 3:2 \n-1 2:1 # why\n\n+1 3:4\n")))
    assert data.y.tolist() == ["+1", "-1", "+1"]
    schema = Schema.learn(data.X)
    assert applied(schema, data.X)[0] == [(0.5, 0, 2), (0, 1, 0), (0, 0, 4)]
    narrower = read_table(saved("0 1:7\n"), like=schema)
    assert applied(schema, narrower)[0] == [(7, 0, 0)]
    assert applied(schema, np.array([[1, 2, 3]]))[0] == [(1, 2, 3)]


def test_a_stated_separator_rules_out_libsvm(saved):
    assert read_table(saved("1 10:30\n2 11:45\n"), separator="space").shape == (2, 2)


def test_numbers_that_are_declared_nominal_stay_categories(saved):
    arff = "@relation r\n@attribute grade {1,2,3}\n@data\n1\n3\n"
    for table in (read_table(saved(arff)), pd.DataFrame({"grade": [1, 3]}, dtype="category")):
        assert Schema.learn(table).apply(table)[0]["grade"].tolist() == ["1", "3"]


def test_a_choice_between_sheets_is_the_users(saved):
    path = saved(workbook(key=[["a", "b"], [1, 2]], data=[list(COLUMNS), *ROWS]))
    with pytest.raises(InputError, match=r"'key', 'data'\. Choose one with `sheet="):
        read_table(path)
    assert read_table(path, sheet="Data").shape == (4, 5)
    with pytest.raises(InputError, match="no sheet 'dat'"):
        read_table(path, sheet="dat")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FILES["parquet"][:-20], "cut short"),
        (FILES["xlsx"][:200], "not a workbook"),
        (workbook(data=[]), "is empty"),
        (workbook(data=[["a", "b"]]), "no rows"),
        (ARFF + "1,1,Rome,?,?\n", "Rome.* line 13"),
        (ARFF[: ARFF.index("1.125")], "no rows"),
        ("1 1:2\n1 3:1 2:1\n", "rising order"),
        ("1 1:2 99999999:1\n", "sparse matrix"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(content))


@pytest.mark.parametrize(
    "data",
    [
        [1, 2],
        [[1, 2], [3]],
        [],
        np.zeros((0, 2)),
        np.zeros((2, 2, 2)),
        {"a": 1, "b": [2]},
        {"a": [1], "b": []},
    ],
)
def test_what_is_not_a_table_is_refused(data):
    with pytest.raises(InputError):
        as_table(data)


def test_the_callers_array_is_not_changed():
    X = np.asfortranarray([[1, np.inf], [2, np.nan], [3, 4], [4, 5]])
    before = X.copy()
    assert np.isnan(Schema.learn(X).apply(X)[0]["1"]).tolist() == [True, True, False, False]
    np.testing.assert_array_equal(X, before)


def test_libsvm_is_not_taken_for_another_table_full_of_zeros(saved):
    with pytest.raises(InputError, match="not trained on a LIBSVM file"):
        read_table(saved("1 1:2\n"), like=Schema.learn(COLUMNS))
