"""Reading a file as a table. Its content tells its format, whatever its name."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from fleetnet.data.columns.schema import Schema
from fleetnet.data.columns.table import DecimalMark, Table
from fleetnet.data.io import formats
from fleetnet.data.io.delimited import read_delimited
from fleetnet.data.io.layout import Hints
from fleetnet.errors import InputError
from fleetnet.files import PathLike
from fleetnet.notices import notify

_UNZIPPERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OPENING_CHARACTERS = 1 << 18
_ARFF = re.compile(r"(?:\s*%.*\n)*\s*@relation\b", re.IGNORECASE)
_LIBSVM = re.compile(r"(?:\s*(?:#.*|[-+.\d]+ *)\n)*\s*[-+.,\deE]+(?:[ \t]+(?:qid|\d+):[-+.\w]+)+\s")
_MARKUP = re.compile(r"""\s*(?:<(?:!doctype|html|\?xml|table)|\{\s*"|\[\s*[\[{])""", re.IGNORECASE)


def read_table(
    path: PathLike,
    *,
    like: Schema | None = None,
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
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    hints = Hints(header)
    if like:
        hints = Hints(header, [column.name for column in like.used], like.named)
    try:
        with Path(path).expanduser().open("rb") as file:
            table = _read(_unzipped(file), hints, separator, sheet, encoding)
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
    for note in table.notes:
        notify("skipped", note)
    table = replace(table, decimal=decimal, day_first=day_first)
    if not table.named and not (like and table.shape[1] in like.layouts):
        table = _without_empty_end(table)
    return like.align(table) if like else table


def _unzipped(file: BinaryIO) -> BinaryIO:
    if not file.seekable():  # a pipe
        file = io.BytesIO(file.read())
    opening = file.read(8)
    file.seek(0)
    return next(
        (unzip(file) for mark, unzip in _UNZIPPERS.items() if opening.startswith(mark)), file
    )


def _read(
    file: BinaryIO, hints: Hints, separator: str | None, sheet: str | None, encoding: str
) -> Table:
    signature = file.read(4)
    file.seek(0)
    if signature == _PARQUET:
        return formats.read_parquet(io.BytesIO(file.read()))
    if signature in _WORKBOOKS:
        return formats.read_workbook(io.BytesIO(file.read()), sheet, hints)
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        text = io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else encoding)
    except LookupError:
        raise InputError(f"There is no text encoding called {encoding!r}.") from None
    with text:
        opening = text.read(_OPENING_CHARACTERS) + "\n"
        text.seek(0)
        if "\0" in opening or _MARKUP.match(opening):
            found = "binary data" if "\0" in opening else "a web page, XML or JSON"
            raise InputError(
                f"It holds {found}, not a table. Save it as UTF-8 CSV, Excel, Parquet, ARFF or "
                "LIBSVM."
            )
        if _ARFF.match(opening):
            return formats.read_arff(text)
        if separator is None and _LIBSVM.match(opening):
            return formats.read_libsvm(text)
        return read_delimited(text, separator, hints)


def _without_empty_end(table: Table) -> Table:
    """A separator at the end of every line makes an empty last column."""
    while table.shape[1] > 1 and not table.column(table.names[-1]).count():
        table = replace(table.drop(table.names[-1:]), layout=table.layout[:-1])
    return table
