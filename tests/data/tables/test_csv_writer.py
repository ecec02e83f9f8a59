import csv
import io

import numpy as np
import pyarrow as pa

from fleetnet.data.columns.frames import as_cells
from fleetnet.data.io import csv_writer


def read_back(columns):
    return list(csv.reader(io.StringIO(csv_writer.csv_bytes(columns).decode(), newline="")))


def test_pythons_reader_finds_every_cell_and_no_formula(monkeypatch):
    monkeypatch.setattr(csv_writer, "_ROWS_AT_ONCE", 2)
    texts = ["plain", "été", 'a "b", c', "two\r\nlines", "\u2003=1+1", "", "-1"]
    wanted = ["plain", "été", 'a "b", c', "two\nlines", "'\u2003=1+1", "", "-1"]
    numbers = np.array([0.1, -2.5e-9, 3, 1e22, 1 / 3, 0, 7])
    columns = {"kept": as_cells("", pa.array(texts)), "=a,b": np.array(texts), "list": texts}
    header, *rows = read_back(columns | {"wide": numbers, "narrow": numbers.astype("f4")})
    kept, labels, listed, wide, narrow = map(list, zip(*rows, strict=True))
    assert header == ["kept", "'=a,b", "list", "wide", "narrow"]
    assert kept == labels == listed == wanted
    assert list(map(float, wide)) == numbers.tolist()
    assert narrow[0] == "0.1" and (np.array(narrow, "f4") == numbers.astype("f4")).all()


def test_an_empty_cell_alone_is_still_a_row():
    assert read_back({"only": ["a", None, ""]}) == [["only"], ["a"], [""], [""]]
