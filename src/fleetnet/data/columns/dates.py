"""Dates and times as people write them, as seconds since 1970 (UTC) or since midnight."""

import re

import polars as pl

from fleetnet.data.columns.cells import as_text, is_text, spread
from fleetnet.data.columns.conventions import Evidence
from fleetnet.errors import InputError

_DAY = 86_400
_SPREADSHEET_DAYS_TO_1970 = 25_569
_FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?", "%b": "[a-z]{3}"}
_CLEAR_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_MONTH_FORMATS = ("%Y %m", "%m %Y", "%b %Y", "%Y %b")
_FORMATS_BY_DAY_FIRST = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d:\d\d(\.\d{3}|\.\d{6})?(Z?))?")
_CLOCK = (
    r"(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:\.\d+)?))?\s*(?:(?<half>[ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:(?<sign>[+-])(?<hours_ahead>\d\d):?(?<minutes_ahead>\d\d)?)?$"
)
_VERSION = r"^(?:\d\.\d+|\d+\.\d)\.\d\d$"


def parse_dates(cells: pl.Series, day_first: bool | None) -> pl.Series:
    """Seconds, and nulls. `day_first` matters only to the cells that could be read both ways."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return cells.dt.epoch("us") / 1e6
    text = as_text(cells)
    seconds = _iso(text)
    if seconds.null_count() > text.null_count():
        rest = text.filter(seconds.is_null()).unique().drop_nulls()
        readings = _readings(rest)
        either = readings[bool(day_first)].fill_null(readings[not day_first])
        seconds = seconds.fill_null(spread(rest, either, text))
    return seconds


def parse_day_numbers(numbers: pl.Series) -> pl.Series:
    """A spreadsheet cell that loses its date format shows a count of days, such as 45292."""
    days = pl.first()
    seconds = ((days - _SPREADSHEET_DAYS_TO_1970) * _DAY).round()
    return numbers.to_frame().select(pl.when(days.is_between(1e4, 8e4)).then(seconds)).to_series()


def parse_times(cells: pl.Series) -> pl.Series:
    clock = as_text(cells).str.to_lowercase().str.extract_groups(f"^{_CLOCK}").struct.unnest()
    return clock.select(_seconds_of_day().alias(cells.name)).to_series()


def order_evidence(cells: pl.Series) -> Evidence[bool]:
    """The evidence on whether the day comes first."""
    if not is_text(cells):
        return Evidence()
    text = as_text(cells)
    text = text.filter(~text.str.contains(r"^\d{4}"))
    return Evidence.weigh(text, _readings(text)) if len(text) else Evidence()


def choose_order(name: str, evidence: Evidence[bool], usual: bool | None) -> bool | None:
    """Whether the day comes first, or None if nothing shows it and nothing depends on it."""
    if usual is None and re.match(r"\d+\.\d+\.", evidence.example):
        usual = True  # no country writes month.day.year
    day_first = evidence.settle(usual)
    if day_first is None and evidence.doubts:
        raise InputError(
            f"In column {name!r}, the date {evidence.example!r} may have its day or its month "
            "first. Say which with `day_first=True` or `day_first=False` when the file is read, "
            "or convert the column."
        )
    return day_first


def _iso(text: pl.Series) -> pl.Series:
    """The fast way, for cells in the same form of ISO 8601 as the first."""
    first = _ISO.fullmatch(str(text.first(ignore_nulls=True)))
    if not first:
        return text.clear(len(text)).cast(pl.Float64)
    between, fraction, zone = first.groups()
    form = "%Y-%m-%d"
    if between:
        form += f"{between}%H:%M:%S{f'%.{len(fraction) - 1}f' if fraction else ''}{zone}"
    moments = text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    # Polars would take the 01 of 01-02-24 for a year.
    return parse_dates(moments, None).set(text.str.len_bytes() != len(first[0]), None)


def _readings(text: pl.Series) -> dict[bool, pl.Series]:
    """The cells' values with the day first, and with the month first."""
    text = text.str.to_lowercase()
    clock = text.str.extract_groups(rf"[\st]{_CLOCK}").struct.unnest()
    time = pl.when(pl.col("hour").is_null()).then(0).otherwise(_seconds_of_day())
    seconds = clock.select(time).to_series()
    days = text.str.replace(rf"(?:,?\s+(?:at\s+)?|t){_CLOCK}", "")
    distinct = days.unique()
    words = (
        distinct.str.replace(_VERSION, "")
        .str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "$1 $2 $3")
        .str.replace(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*", "")
        .str.replace(r"(\d)(?:st|nd|rd|th)\b(?: of)?", "$1")
        .str.replace(r"([a-z]{3})(?:r?uary|t?ember|ober|ust|ch|il|e|y|t)?", " $1 ")
        .str.replace_all(r"[\s,./-]+", " ")
        .str.strip_chars()
        .to_frame("words")
    )
    clear = [*map(_day, _CLEAR_FORMATS), *map(_day, _MONTH_FORMATS)]
    readings = {}
    for day_first, formats in _FORMATS_BY_DAY_FIRST.items():
        midnights = words.select(pl.coalesce(*clear, *map(_day, formats))).to_series()
        readings[day_first] = spread(distinct, midnights, days) + seconds
    return readings


def _day(form: str) -> pl.Expr:
    # Unchecked, %Y would take the 24 of "1 2 24" for the year 24.
    shape = " ".join(_FIELDS[field] for field in form.split())
    words = pl.col("words")
    if "%d" not in form:
        shape = shape.replace(_FIELDS["%Y"], r"(?:19|20)\d\d")
        words, shape, form = words + " 1", f"{shape} 1", f"{form} %d"
    words = pl.when(words.str.contains(f"^{shape}$")).then(words)
    return words.str.to_date(form, strict=False).dt.epoch("s").cast(pl.Float64)


def _seconds_of_day() -> pl.Expr:
    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Float64, strict=False)

    half, hour = pl.col("half"), number("hour")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    ahead = 60 * number("hours_ahead").fill_null(0) + number("minutes_ahead").fill_null(0)
    ahead = pl.when(pl.col("sign") == "-").then(-ahead).otherwise(ahead)
    return 60 * (60 * hour + number("minute") - ahead) + number("second").fill_null(0)
