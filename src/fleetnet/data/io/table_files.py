"""Reading a file as a table. Its content tells its format, whatever its name."""

import codecs
import gzip
import io
import lzma
import re
import zlib
from dataclasses import replace
from pathlib import Path

from fleetnet.data.columns.schema import Schema
from fleetnet.data.columns.table import DecimalMark, Table
from fleetnet.data.io import formats, row_filter
from fleetnet.data.io.arff import read_arff
from fleetnet.data.io.compression import unpacked
from fleetnet.data.io.delimited import read_delimited
from fleetnet.data.io.layout import Hints
from fleetnet.errors import InputError
from fleetnet.files import PathLike

_PARQUET = b"PAR1\x15"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OPENING_BYTES = 1 << 18
_ARFF = re.compile(r"(?:\s*+%.*\n)*+\s*@relation\b", re.IGNORECASE)
_LIBSVM = re.compile(
    r"(?:\s*+(?:#.*|[-+.\d]+ *)\n)*+\s*[-+.,\deE]+(?:[ \t]+(?:qid|\d+):[-+.\w]+)+\s"
)
_MARKUP = re.compile(r"""\s*(?:<(?:!doctype|html|\?xml|table)|\{\s*"|\[\s*[\[{])""", re.IGNORECASE)


def read_table(
    path: PathLike,
    *,
    like: Schema | None = None,
    every_row: bool | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: DecimalMark | None = None,
    day_first: bool | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> Table:
    """Reads delimited text, Excel, Parquet, ARFF or LIBSVM, compressed or not.

    Options that are left at None are worked out from the file. `like` is the schema of the model
    that the table is meant for: it tells a header from a row, and names columns that have none.
    Such a table keeps `every_row`, totals too, so that the predictions line up with the file.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    every_row = like is not None if every_row is None else every_row
    names = [column.name for column in like.used] if like else []
    hints = Hints(header, names, like.named if like else True, every_row)
    try:
        with Path(path).expanduser().open("rb") as raw, unpacked(raw) as file:
            table = _read(file, hints, separator, sheet, encoding)
    except UnicodeError:
        raise InputError(
            f"Cannot read {path}. It is not {encoding} text. Save it as UTF-8, or name its "
            "encoding, such as `encoding='cp1252'` or `encoding='utf-16'`."
        ) from None
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile):
        raise InputError(f"Cannot read {path}. It is damaged or cut short.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}. {error.strerror or error}.") from None
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from None
    table = replace(table, decimal=decimal, day_first=day_first)
    if not table.named and not (like and table.shape[1] in like.layouts):
        table = _without_empty_end(table)
    return like.align(table) if like else table


def _read(
    file: io.BufferedReader, hints: Hints, separator: str | None, sheet: str | None, encoding: str
) -> Table:
    start = file.peek()[:_OPENING_BYTES]
    if start.startswith(_PARQUET):
        return formats.read_parquet(file.read())
    if start.startswith(_WORKBOOKS):
        table = formats.read_workbook(file.read(), sheet, hints)
        return row_filter.data_rows(table, hints.every_row)
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        text = io.TextIOWrapper(file, encoding)
    except LookupError:
        raise InputError(f"There is no text encoding called {encoding!r}.") from None
    opening = codecs.getincrementaldecoder(encoding)().decode(start).replace("\r", "\n") + "\n"
    with text:
        if "\0" in opening or _MARKUP.match(opening):
            found = "binary data" if "\0" in opening else "a web page, XML or JSON"
            raise InputError(
                f"It holds {found}, not a table. Save it as UTF-8 CSV, Excel, Parquet, ARFF or "
                "LIBSVM."
            )
        if _ARFF.match(opening):
            return read_arff(text)
        if separator is None and _LIBSVM.match(opening):
            return formats.read_libsvm(text.read())
        return row_filter.data_rows(read_delimited(text, separator, hints), hints.every_row)


def _without_empty_end(table: Table) -> Table:
    """A separator at the end of every line makes an empty last column."""
    while table.shape[1] > 1 and not table.column(table.names[-1]).filled.any():
        table = replace(table.drop(table.names[-1:]), layout=table.layout[:-1])
    return table
