"""Numbers as people write them: 1,234.5 and 1.234,5, $12, 7%, (300), 80 kg."""

import unicodedata

import polars as pl

from fleetnet.data.columns.cells import as_text, is_text
from fleetnet.data.columns.conventions import Evidence
from fleetnet.data.columns.table import DecimalMark
from fleetnet.errors import InputError

_OTHER_MARK: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}
_SPACING = r"[\s'\u2019]"
_UNIT = r"^[^\p{L}]*\d\s*([\p{L}°][\p{L}°/²³]{0,9}\.?)$"


def parse_numbers(cells: pl.Series, decimal: DecimalMark | None, unit: str = "") -> pl.Series:
    """Finite floats, and nulls. `decimal` matters only to cells that could be read both ways."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return _finite(cells.cast(pl.Float64))
    decimal = decimal or "."
    text = cells.cast(pl.String) if is_text(cells) else as_text(cells)
    values = _plain(text, decimal)
    if values.null_count() > text.null_count():
        rest = (values.is_null() & text.is_not_null()).arg_true()
        readings = _readings(text.gather(rest), unit)
        values = values.scatter(rest, readings[decimal].fill_null(readings[_OTHER_MARK[decimal]]))
    return _finite(values)


def decimal_evidence(cells: pl.Series, unit: str = "") -> Evidence[DecimalMark]:
    if not (is_text(cells) or cells.dtype.is_float()):
        return Evidence()
    if cells.dtype.is_float():
        # Numbers that are parsed already leave no doubt, and most sources write them with a point.
        fractions = cells.filter(cells != cells.round())
        return Evidence.weigh(fractions, {".": fractions, ",": fractions.clear(len(fractions))})
    text = as_text(cells)
    text = text.filter(text.str.contains("[.,]"))
    by_point = _plain(text, ".")
    if by_point.has_nulls():
        return Evidence.weigh(text, _readings(text, unit))
    # As most columns are: all that a decimal comma could make of them is 1.234 as a thousand.
    is_grouped = text.str.contains(r"^[+-]?[1-9]\d{0,2}\.\d{3}$")
    return Evidence.weigh(text, {".": by_point, ",": (1000 * by_point).set(~is_grouped, None)})


def choose_decimal(
    name: str, evidence: Evidence[DecimalMark], usual: DecimalMark | None, separator: str | None
) -> DecimalMark | None:
    """The column's decimal mark, or None if nothing shows it and nothing depends on it."""
    if usual is None and evidence.doubts:
        # Semicolons come from the countries that write a decimal comma.
        is_point_usual = separator != ";" if "." in evidence.example else separator == ","
        usual = "." if is_point_usual else None
    decimal = evidence.settle(usual)
    if decimal is None and evidence.doubts:
        raise InputError(
            f"In column {name!r}, the mark in {evidence.example!r} may set off decimals or "
            "thousands. Name the decimal mark with `decimal='.'` or `decimal=','` when the "
            "file is read, or convert the column."
        )
    return decimal


def common_unit(text: pl.Series) -> str:
    """The word after the numbers, such as "kg". The k of 900 and 1.2k is not one."""
    if (_plain(text, ".") != 0).any():
        return ""
    units = text.str.extract(_UNIT).drop_nulls()
    return units[0] if len(units) > len(text) / 2 and units.n_unique() == 1 else ""


def _plain(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    """The fast way, for cells with nothing but digits, a sign and the decimal mark."""
    if decimal == ",":
        text = text.str.replace_many([",", "."], [".", ","])
    return text.cast(pl.Float64, strict=False)


def _readings(text: pl.Series, unit: str) -> dict[DecimalMark, pl.Series]:
    """The cells' values by each decimal mark."""
    cell = pl.col("cell")
    bare = (
        cell.str.normalize("NFKC")
        .str.strip_chars()
        .str.strip_suffix(unicodedata.normalize("NFKC", unit))
        .str.replace_all(r"\s*(?:(?:US|R)?\p{Sc}|%|\b(?:USD|EUR|GBP|CHF)\b)\s*|^'|\s+$", "")
        .str.replace(r"^[\u2212\u2013]", "-")
    )
    negative = r"^\(.*\)$|\d-$"
    signed = pl.when(cell.str.contains(negative)).then("-" + cell.str.strip_chars("()-"))
    spaced = cell.str.contains(rf"^[+-]?\d{{1,3}}(?:{_SPACING}\d{{3}})+(?:[.,]\d*)?$")
    frame = (
        text.to_frame("cell")
        .with_columns(bare, divisor=pl.when(cell.str.contains("%")).then(100).otherwise(1))
        .with_columns(cell=signed.otherwise(cell))
        .with_columns(pl.when(spaced).then(cell.str.replace_all(_SPACING, "")).otherwise(cell))
    )
    readings = {}
    for decimal, thousands in _OTHER_MARK.items():
        # India groups by twos, but for the last three digits.
        groups = rf"^[+-]?[1-9]\d{{0,2}}(?:[{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}"
        grouped = cell.str.contains(rf"{groups}(?:[{decimal}]\d*)?$")
        digits = pl.when(grouped).then(cell.str.replace_all(thousands, "", literal=True))
        readings[decimal] = _plain(frame.select(digits.otherwise(cell)).to_series(), decimal)
    return {decimal: values / frame["divisor"] for decimal, values in readings.items()}


def _finite(values: pl.Series) -> pl.Series:
    finite = values.is_finite()
    return values if finite.all() else values.set(~finite.fill_null(True), None)
