"""Which lines of a file become rows."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_rows import cells_of

from fleetnet.data.io import compression
from fleetnet.data.tables import Schema, read_table
from fleetnet.errors import InputError

SALES = np.random.default_rng(0).integers(10, 99, (6, 20))


def report(total):
    lines = ["shop,items,sales"]
    for number, sales in enumerate(SALES):
        lines += [f"s{number},{n % 7},{amount}" for n, amount in enumerate(sales)]
        lines.append(total.format(n=number, sum=sales.sum(), mean=sales.mean()))
    return "\n".join(lines)


@pytest.mark.parametrize(
    "total",
    [
        *["Total,57,{sum}", "s{n} Total,,{sum}", "SUBTOTAL:,,1", "s{n},Total,{sum}"],
        *["Summe,57,{sum}", "Average,2.85,{mean}", "Total for s{n},57,{sum}"],
    ],
)
def test_subtotals_are_skipped_with_a_notice(saved, notices, total):
    table = read_table(saved(report(total)))
    assert table.column("sales").to_list() == list(map(str, SALES.flat))
    assert [notice.kind for notice in notices] == ["skipped"] * 2


@pytest.mark.parametrize("row", ["Total,3,50", "Total Recall,,50", "average,3,55"])
def test_a_category_called_total_is_kept(saved, row):
    assert len(read_table(saved(report(row)))) == 126


@pytest.mark.parametrize("units", ["cm,kg,class", "[m],(1/s),", "furlongs,stone,-", "°C,%,"])
def test_a_row_of_units_is_skipped_with_a_notice(saved, notices, units):
    table = read_table(saved(f"len,mass,kind\n{units}\n" + "1,2,a\n3,4,b\n" * 3))
    assert (table.names, len(table)) == (["len", "mass", "kind"], 6)
    assert "1 row of units" in str(notices[0])


def test_a_first_row_with_a_slip_is_not_units(saved):
    assert len(read_table(saved("len,kind\noops,a\n" + "1,a\n3,b\n" * 3))) == 7


@pytest.mark.parametrize(
    ("text", "names", "first"),
    [
        ("when,x,y\nMon Mar 01 07:00:00 2021,0.3,7.5\n", "when x y", "Mon Mar 01 07:00:00 2021"),
        ("Mon Mar 01 07:00:00 2021,0.3,7.5\n", "0 1 2", "Mon Mar 01 07:00:00 2021"),
        ("a,y\n12 High Street North,1\n", "a y", "12 High Street North"),
        ("when\n2021-03-01 07:00:00\n", "when", "2021-03-01 07:00:00"),
        ("0\n2021-03-01 07:00:00-05:00\n", "0", "2021-03-01 07:00:00-05:00"),
        ("when\nMar 1, 2021 7:00 AM\n", "when", "Mar 1, 2021 7:00 AM"),
        ("Results of May\nx y z\n1 2 3\n", "x y z", "1"),
        ("x y z\ncm kg s\n1 2 3\n", "x y z", "1"),
        ("PAR1,PAR2,y\n1,2,3\n", "PAR1 PAR2 y", "1"),
        ("BZh,y\n1,2\n", "BZh y", "1"),
        ("x^2,y\n1,2\n", "x^2 y", "1"),
        ("a,y\nx^2,2\n", "a y", "x^2"),
        ('a,y\n"' + "a,\n" * 70_000 + '",2\n', "a y", "a,\n" * 70_000),
    ],
    ids=lambda value: value[:15],
)
def test_cells_that_look_like_something_else(saved, text, names, first):
    last = text.splitlines(keepends=True)[-1]
    table = read_table(saved(text if '"' in last else text + last * 5))
    assert (table.names, cells_of(table)[0][0]) == (names.split(), first)


CELLS = st.sampled_from(
    [
        *["", " ", "1", "2.5", "-1", "a", "b", "c", "#1", "#2", "#N/A", "NA", "Total", "x y z"],
        *["Source: a survey", "1;2", "a,b", "a|b", "a\tb", 'a"b', "two\nlines", "2021-03-01 07:00"],
    ]
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.data(), st.integers(1, 3), st.sampled_from(",;\t"))
def test_whatever_the_cells_a_model_gets_every_row(tmp_path_factory, data, width, separator):
    names = ["a", "b", "c"][:width]
    rows = st.lists(st.lists(CELLS, min_size=min(2, width), max_size=width), min_size=1)
    rows, file = data.draw(rows), io.StringIO()
    csv.writer(file, delimiter=separator).writerows([names, *rows])
    (path := tmp_path_factory.getbasetemp() / "rows.csv").write_text(file.getvalue(), newline="")
    table = read_table(path, like=Schema.learn({name: [0.5, 1.5] for name in names}))
    assert [(cell or "").strip() for cell in table.column("a").to_list()] == [
        row[0].strip() for row in rows
    ]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("a,b\n1,1\n,\n-1,0\n", 3),
        ("id,a,b\n#1,1,1\n#2,1\n#3\n", 3),
        (",\n1,1\n", 2),
        ("a,b\ncm,kg\n1,1\n2,2\n3,3\n", 3),
        ("a,b\n1,1\n# checked\n2,2\nTotal,3\n\nSource: a survey\n", 2),
    ],
)
def test_a_model_gets_the_rows_and_not_what_surrounds_them(saved, text, count):
    schema = Schema.learn({"a": [0.5, 1.5], "b": [0.5, 1.5]})
    assert len(read_table(saved(text), like=schema)) == count


def zipped(content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", content)
    return file.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zipped])
@pytest.mark.parametrize("line", [b"1111", b"1,1\n"])
def test_a_file_that_unpacks_to_a_vast_size_is_refused(saved, monkeypatch, compress, line):
    monkeypatch.setattr(compression, "_ALWAYS_UNPACKED_BYTES", 100_000)
    with pytest.raises(InputError, match="over 200 times its size"):
        read_table(saved(compress(line * 100_000)))
