from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from table_rows import applied

from fleetnet.data.tables import Schema, read_table
from fleetnet.errors import InputError


def read(cells, name="c", **overrides):
    """How a column is described, and its values, beside another that is of use."""
    table = {name: cells, "other": [n % 2 for n in range(len(cells))]}
    schema = Schema.learn(table, **overrides)
    values = [row[0] for row in applied(schema, table)[0]]
    return schema.columns[0].describe(), values if schema.used[0].name == name else None


def seconds(*moment):
    return datetime(*moment, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "2,000", "12,34,567"], [1234.5, 2000, 1234567]),
        (["1.234,5", "2.000", "-0,5"], [1234.5, 2000, -0.5]),
        (["1 234,5", "2\u202f000", "3'000"], [1234.5, 2000, 3000]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["$1,200.50", "-$3", "4 €", "USD 5"], [1200.5, -3, 4, 5]),
        (["(300)", "\u22122", "7-", "+1e3", "\uff11\uff12", "'5"], [-300, -2, -7, 1000, 12, 5]),
        (["12.5%", "7 %"], [0.125, 0.07]),
        (["80 kg", "72.5kg", "60 kg"], [80, 72.5, 60]),
        (["1", "2", "?", "NA", "n/a", "-", "None", "#DIV/0!", " "], [1, 2, *[None] * 7]),
        ([*"123456", "about 3", "inf"], [1, 2, 3, 4, 5, 6, None, None]),
        ([1, 2.5, "3", "oops"], [1, 2.5, 3, None]),
        ([timedelta(minutes=1), timedelta(days=1)], [60, 86_400]),
    ],
)
def test_numbers(cells, expected):
    description, values = read(cells)
    assert description.startswith("number")
    assert values == expected


def test_a_common_word_among_many_numbers_is_a_gap_but_among_few_a_level():
    assert read([f"{n}.5" for n in range(30)] + ["refused"] * 30)[0] == "number"
    assert read(["1", "2", "3", "4+"] * 10)[0] == "category, ordered from 1 to 4+"


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y"],
        *["%m-%d-%y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%A, %dth of %B %Y", "%Y-%m-%d %H:%M"],
        *["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f", "%m/%d/%Y %I:%M:%S %p", "%d %b %Y, %H:%M"],
        *["%d%b%Y:%H:%M:%S", "%Y%m%dT%H%M%S", "%Y-%m-%d_%H-%M-%S", "%d/%b/%Y:%H:%M:%S +0000"],
        *["%a %b %d %H:%M:%S %Y", "%a %b %d %H:%M:%S EST %Y", "%Y%m%d%H%M%S", "%Y%m%d_%H%M"],
        *["%Y:%m:%d %H:%M:%S", "%Y-%m-%d-%H.%M.%S.%f", "%Y-%m-%d %H:%M:%S,000", "%H:%M %d/%m/%Y"],
        *["[%d/%b/%Y:%H:%M:%S %z]", "%a, %d %b %Y %H:%M:%S GMT", "%G-W%V-%u", "%Y%m%dT%H%M%SZ"],
        *["%a %b %d %Y %H:%M:%S GMT+0000 (UTC)", "%d%b%y:%H:%M:%S", "%d.%m.%Y %H.%M.%S"],
    ],
)
def test_dates(spelling):
    time = (15, 30) if "%M" in spelling else ()
    moments = [datetime(*day, *time, tzinfo=UTC) for day in [(2024, 2, 1), (1999, 9, 25)]]
    description, values = read([moment.strftime(spelling) for moment in moments])
    assert description.startswith("date")
    assert values == [moment.timestamp() for moment in moments]


def test_offsets_months_day_numbers_and_times():
    cells = [
        "2024-01-01T09:30:00+09:30",
        "2023-12-31 19:00 -0500",
        "1 Jan 2024 12:00 am",
        "2024-01",
    ]
    clocks = [seconds(2024, 1, 1, 9, 30), seconds(2023, 12, 31, 19), *[seconds(2024, 1, 1)] * 2]
    assert read([*cells, "soon"]) == ("date", [*clocks, None])
    assert read([45292, 45293.5], "SaleDate")[1] == [seconds(2024, 1, 1), seconds(2024, 1, 2, 12)]
    assert read([45292, 45293.5], "salary")[0] == "number"
    assert read(["0:30", "2:00:05 PM"]) == ("time of day", [1800, 50_405])


@pytest.mark.parametrize(
    ("text", "message", "option", "first"),
    [
        ("a;b\n1.234;1\n2.500;2\n", r"'a'.*'1\.234'.*`decimal=", {"decimal": ","}, 1234),
        ("a\tb\n1,234\t1\n2,500\t2\n", "`decimal=", {"decimal": ","}, 1.234),
        ("a;b\n1,5;1\n2.5;2\n1,234;3\n", "`decimal=", {"decimal": "."}, 1.5),
        ("a,b\n01/02/1970,1\n01/03/1970,2\n", "`day_first=", {"day_first": False}, 86_400),
    ],
)
def test_an_ambiguous_column_is_asked_about(saved, text, message, option, first):
    with pytest.raises(InputError, match=message):
        Schema.learn(read_table(saved(text)))
    table = read_table(saved(text), **option)
    assert Schema.learn(table).apply(table)[0]["a"][0] == first


def test_other_columns_settle_an_ambiguous_one():
    table = {
        "a": ["1.234", "2.500"],
        "b": ["0,5", "1"],
        "c": ["02/01/1970", "03/01/1970"],
        "d": ["13/01/1970", "14/01/1970"],
    }
    assert applied(Schema.learn(table), table)[0][0] == (1234, 0.5, 86_400, 12 * 86_400)


def test_one_slip_does_not_multiply_a_column_by_a_thousand():
    with pytest.raises(InputError, match="`decimal="):
        read([f"{n}.125" for n in range(1, 100)] + ["1,5"])


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["Yes", " no", "Y", "NA"], "boolean", [1, 0, 1, None]),
        (["TRUE", "False", "?"], "boolean", [1, 0, None]),
        (["NO", "SE", "NA", ""], "category", ["no", "se", "na", None]),
        (["M", "F", "NA", "m", "f"], "category", ["m", "f", None, "m", "f"]),
        (["N", "T"], "category", ["n", "t"]),
        (["yes", "no", "None"], "category", ["yes", "no", "none"]),
        (["+", "-", "?"], "category", ["+", "-", None]),
        (["red", "-", "N/A", "Nan"], "category", ["red", None, None, "nan"]),
        (["AA", "Aa", "aa"], "category", ["AA", "Aa", "aa"]),
        (["Café", "cafe\u0301", "tea"], "category", ["café", "café", "tea"]),
        (["900", "2k", "3k"], "category", ["900", "2k", "3k"]),
        (["Red", "blue ", "RED", ""] * 200, "category", ["red", "blue", "red", None] * 200),
        (["1.2.10", "1.3.11"], "category", ["1.2.10", "1.3.11"]),
        (["01", "1", "A", "B", "C"], "category", ["01", "1", "a", "b", "c"]),
    ],
)
def test_booleans_and_what_only_looks_like_one_or_like_a_gap(cells, kind, expected):
    assert read(cells) == (kind, expected)


SHUFFLED = np.random.default_rng(0).permutation(100)


@pytest.mark.parametrize(
    ("name", "cells", "description"),
    [
        ("c", ["red", "Red "] * 5, "left out: constant"),
        ("c", [None, "?"] * 5, "left out: empty"),
        ("c", [f"u{n}" for n in SHUFFLED], "left out: identifier"),
        ("OrderID", SHUFFLED * 37, "left out: identifier"),
        ("case", SHUFFLED[:80] + 1, "left out: row number"),
        ("c", [f"I liked room {n % 60} a lot" for n in SHUFFLED], "text"),
        (
            "c",
            [f"Mary Ann {a}{b}son" for a in "BCDFGHJKLM" for b in "aeiou"],
            "left out: identifier",
        ),
        ("c", [f"zoë.lee{n}@mail.example.org" for n in SHUFFLED], "left out: identifier"),
        ("c", [f"AB {n}-77 {n}X" for n in SHUFFLED], "left out: identifier"),
        ("c", [f"这个房间很{chr(0x4E00 + n)}好" for n in SHUFFLED], "text"),
        ("c", [f"I liked room {n % 5} a lot" for n in SHUFFLED], "category"),
        ("c", ["x", None] * 5, "category"),
        ("store_id", SHUFFLED % 7, "category"),
        ("paid", SHUFFLED * 37, "number"),
        ("year", SHUFFLED + 1900, "number"),
    ],
)
def test_what_is_left_out(name, cells, description):
    assert read(cells, name)[0] == description


def test_months_in_other_languages_and_quarters():
    cells = ["1. März 2021", "1 févr. 2021", "1 de diciembre de 2021", "2021Q3", "2021年5月1日"]
    assert read(cells) == ("date", [seconds(2021, month, 1) for month in (3, 2, 12, 7, 5)])


def test_codes_that_are_equal_as_numbers_stay_apart():
    codes = ["1.1", "1.10", "01", "1", "250.0", "250.00"]
    assert read(codes, categorical=["c"]) == ("category", codes)
    assert len(set(read(["1.1"] * 20_000 + ["1.10"], categorical=["c"])[1])) == 2


def test_stated_types_hold():
    assert read(["07", "7.0", "8", "x"], categorical=["C"])[0] == "category"
    assert read(["07", "9.0", "8"], categorical=[0]) == ("category", ["7", "9", "8"])
    assert read(SHUFFLED, "id", numeric=["id"]) == ("number", SHUFFLED.tolist())
    with pytest.raises(InputError, match="both"):
        read([1, 2], categorical=["c"], numeric=["c"])


def test_a_table_needs_one_useful_column():
    assert Schema.learn({"step": SHUFFLED}).describe() == [("step", "number")]
    with pytest.raises(InputError, match="'a': constant"):
        Schema.learn({"a": [1, 1]})
