import bz2
import csv
import gzip
import io
import lzma
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_rows import applied, cells_of

from fleetnet.data.io import delimited
from fleetnet.data.io.layout import Hints
from fleetnet.data.io.row_filter import without_empty_rows
from fleetnet.data.tables import Schema, read_table
from fleetnet.errors import InputError

CLEAN = "size,town,price\n1200,Le Mans,1.5\n85,Zürich,2250.25\n430,Bern,\n77,Bern,-3\n"
HEADER, BODY = CLEAN.split("\n", 1)
VALUES = [(1200, "le mans", 1.5), (85, "zürich", 2250.25), (430, "bern", None), (77, "bern", -3)]

SAVED_AS = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "byte-order mark": "\ufeff" + CLEAN.replace(",", ";"),
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("2250.25", '"2,250.25"'),
    "stray spaces": CLEAN.replace(",", " , ").replace("Le Mans", "Le  Mans"),
    "spaces before quotes": CLEAN.replace(",Le Mans", ', "Le Mans"'),
    "single spaces": CLEAN.replace("Le Mans", '"Le Mans"').replace(",", " "),
    "aligned": 'size town price\n1200 "Le Mans" 1.5\n  85\tZürich 2250.25\n430 Bern ?\n77 Bern -3',
    "letter case": CLEAN.replace("77,Bern", "77,BERN"),
    "titles": "Sales, 2024\nby town\n\n" + CLEAN,
    "padded titles": "Sales,,\nExported:,2024-01-31,\n,,\n" + CLEAN,
    "grouped headings": "House,,Sale\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# made by a script\n# " + CLEAN.replace("85,", "# checked\n85,"),
    "empty rows": CLEAN.replace("\n", "\n\n   \n,,\n"),
    "separator at each end of line": CLEAN.replace("\n", ",\n"),
    "separator after rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "empty first column": "".join("," + line for line in CLEAN.splitlines(keepends=True)),
    "short row": CLEAN.replace("Bern,\n", "Bern\n"),
    "repeated header": CLEAN.replace("430", f"\ufeff{HEADER}\n430"),
    "totals and a remark": CLEAN + "Total,,2248.75\n\nSource: the land registry\n",
}


def values(table):
    rows, notes = applied(Schema.learn(table), table)
    assert notes == []
    return rows


@pytest.mark.parametrize("form", SAVED_AS)
def test_each_way_of_saving_gives_the_clean_result(saved, form):
    table = without_empty_rows(read_table(saved(SAVED_AS[form])))
    assert table.names == ["size", "town", "price"]
    assert values(table) == VALUES


@pytest.mark.parametrize(
    ("text", "names", "height"),
    [
        ("1,2,3\n4,5,6\n7,8,9\n", None, 3),
        ("0,1,2\n3,4,5\n6,7,8\n", None, 3),
        ("# made by a script today\n1 2\n3 4\n", None, 2),
        ("Survey, May\na,b,c\nred,big,p\nblue,big,q\nred,tiny,p\n", ["a", "b", "c"], 3),
        ("a,b,y\n1,2,3\n4,5,6\n,Total,9\n", ["a", "b", "y"], 2),
        ("1.5 2\n", None, 1),
        ("1,5;2,5\n3,5;4,5\n", None, 2),
        ("1,5 2,5 1\n3,5 4,5 0\n", None, 2),
        ("1,2,\n4,5,\n", None, 2),
        ("?,?,a\n4,5,b\n7,8,a\n", None, 3),
        ("1,,,\n4,5,6,1\n7,8,9,0\n", None, 3),
        ("ann,,,\nbob,5,6,1\ncy,8,9,0\n", None, 3),
        ("1,oops,3,9\n4,5,6,1\n7,8,9,0\n", None, 3),
        ("red,big\nblue,small\nred,small\nblue,big\n", None, 4),
        ("0,1,2\n0.5,0.1,0.7\n0.2,0.3,0.9\n", None, 2),
        ("0,1,2,3\n" + "7,3,250,1\n9,0,120,0\n" * 6, None, 12),
        ("colour,size\nred,big\nblue,small\n", ["colour", "size"], 2),
        ("land,2019,2020\nPeru,5,6\nChad,7,8\n", ["land", "2019", "2020"], 2),
        ("0,1,2,y\n5,3,1,1\n7,8,9,0\n", ["0", "1", "2", "y"], 2),
        (",y\n0,5\n1,7\n", ["Unnamed: 0", "y"], 2),
        ("a,a, b \n1,2,3\n", ["a", "a.1", "b"], 1),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n', ["Unnamed: 0", "a", "b"], 2),
        ('"floor\narea",y\n1,2\n3,4\n', ["floor area", "y"], 2),
        ("Author,Ann\nRows,2\n\nx,y\n1,2\n3,4\n5,6\n", ["x", "y"], 3),
        ("x\n1,5\n2,5\n", ["x"], 2),
        ("floor area\n15\n25\n", ["floor area"], 2),
        ('x\n1\n""\n\n3\n', ["x"], 3),
        ("town\nNew York\nSan Jose\nParis\n", ["town"], 3),
        ("tags,y\na;b;c,1\nd;e;f,0\ng;h;i,1\n", ["tags", "y"], 3),
        ("name,age,y\nAnn Lee,3,1\nBo Li,4,0\nCy de Wit,,\n", ["name", "age", "y"], 3),
        ("a,b,c,d\n1,2\n3,4\n5,6\n7,8,9,1\n", ["a", "b", "c", "d"], 4),
    ],
)
def test_the_header_is_told_from_the_rows(saved, text, names, height):
    table = read_table(saved(text))
    assert (table.names if table.named else None, len(table)) == (names, height)


def test_options_overrule_the_guesses(saved):
    assert read_table(saved("1,2\n3,4\n"), header=True).names == ["1", "2"]
    assert len(read_table(saved("a,b\nc,d\n"), header=False)) == 2
    assert read_table(saved("a:b\n1:2\n"), separator=":").names == ["a", "b"]
    assert values(read_table(saved(CLEAN.encode("cp1252")), encoding="cp1252")) == VALUES
    assert values(read_table(saved(CLEAN.encode("utf-16")), encoding="utf-16")) == VALUES


def test_what_is_skipped_is_said(saved, notices):
    read_table(saved(f"Sales\n{CLEAN}Total,,9\n"))
    assert list(map(str, notices)) == [
        "Skipped 1 row above the table, from 'Sales'.",
        "Skipped 1 row below the table, from 'Total'.",
    ]


def test_a_quote_inside_a_cell_is_a_character(saved):
    table = read_table(saved('pipe,y\n5" wide,1\n7" wide,2\n'))
    assert table.column("pipe").to_list() == ['5" wide', '7" wide']


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "Line 2 has 4 cells"),
        ("a,b\n", "a header but no rows"),
        (CLEAN.replace("Zürich", "Zürich, ZH"), "Line 3 has 4 cells, but the table has 3"),
        (CLEAN.replace("Zürich", '"Zürich'), "Line 3 opens a quote"),
        (CLEAN.replace("Bern", '"Bern'), "Line 4 opens a quote"),
        ("1  2  3\n4     6\n7  8  9\n1  1  1\n", "Line 2 has 2 cells"),
        (CLEAN.encode("cp1252"), "`encoding="),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        ("<!DOCTYPE html><p>Not found", "web page"),
        (b"\0\0\x08\x01", "binary data"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(saved, content, message):
    path = saved(content)
    with pytest.raises(InputError, match=message) as refusal:
        read_table(path)
    assert str(path) in str(refusal.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"houses\.csv\. No such file"):
        read_table(tmp_path / "houses.csv")


def test_a_file_of_many_blocks_keeps_every_cell_and_counts_its_lines(saved, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1500)
    rows = [(f"{n:04}", "two\nlines" if n % 97 == 0 else f"t{n % 3}") for n in range(600)]
    text = "code,text\n" + "".join(f'{code},"{words}"\n' for code, words in rows)
    table = pickle.loads(pickle.dumps(read_table(saved(text + "Total,\n"))))
    assert cells_of(table) == rows
    assert cells_of(table[100:][np.array([7, 0])]) == [rows[107], rows[100]]
    last = text.count("\n") + 1
    with pytest.raises(InputError, match=f"Line {last} has 3 cells"):
        read_table(saved(text + "1,2,3\n"))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text("ab,;\"\n'é", min_size=1, max_size=6).filter(str.strip), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_comes_back(texts, separator, quoting):
    rows = [(str(number), text, "0.5") for number, text in enumerate(texts)]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([("n", "text", "y"), *rows])
    file.seek(0)
    assert cells_of(delimited.read_delimited(file, None, Hints())) == rows
