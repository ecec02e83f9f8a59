"""Dates and times as people write them, as seconds since 1970 or since midnight."""

import re
from datetime import date, datetime, timedelta
from functools import lru_cache
from math import nan
from typing import Any

import numpy as np

from fleetnet.data.columns.cells import Cells, spell
from fleetnet.data.columns.conventions import Evidence
from fleetnet.data.columns.numbers import parse_numbers
from fleetnet.data.columns.zones import offsets_in
from fleetnet.engine import Array
from fleetnet.errors import InputError

LAST_YEAR = 2069
"""The latest year that two digits stand for, unless a column shows otherwise."""

_DAY = 86_400
_EPOCH = datetime(1970, 1, 1)
_SPREADSHEET_DAYS_TO_1970 = 25_569
_MONTH_NAMES = (  # English, German, French, Spanish, Italian, Portuguese and Dutch
    "jan january januar jän jänner janv janvier ene enero gen gennaio janeiro januari",
    "feb february februar févr février febrero febbraio fev fevereiro februari",
    "mar march mär märz mrz mars marzo março mrt maart",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio maio mei",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juillet julio lug luglio julho",
    "aug august août ago agosto augustus",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
)
_MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_FIELDS = {"Y": r"\d{4}", "y": r"\d\d", "m": r"\d\d?", "d": r"\d\d?", "b": r"[^\W\d]{3,}"}
_FIELDS |= {"C": r"(?:19|20)\d\d", "q": "q ?[1-4]", "w": r"w ?\d\d", "u": "[1-7]"}
_CLEAR_ORDERS = ("Ymd", "dbY", "bdY", "Ybd", "dby", "bdy", "Cm", "mC", "bC", "Cb", "Cq", "qC")
_ORDERS = {
    day_first: [
        re.compile(" ".join(f"(?P<{field}>{_FIELDS[field]})" for field in order))
        for order in (*_CLEAR_ORDERS, "Cw", "Cwu", f"{start}Y", f"{start}y")
    ]
    for day_first, start in ((True, "dm"), (False, "md"))
}
_VERSION = re.compile(r"(?:\d\.\d+|\d+\.\d)\.\d\d")
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b| of | de ")

_CLOCK = r"\d\d?(?::[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?:\s*[ap]\.?m\.?)?|\s*[ap]\.?m\.?)"
_ZONE = (
    r"\s*(?P<zone>(?:z|utc|gmt|[a-z]{1,4}t)?\s*(?:[+-]\d\d?(?::?\d\d)?)?)(?: ?[(\[].*| [a-z]+t)?"
)
_FULL_DAY = r"\d{4}[-./]\d\d[-./]\d\d|\d\d[-./]?(?:\d\d[-./]|[a-z]{3}[-./]?)\d{4}|(?:19|20)\d{6}"
_LOOSE_CLOCK = r"(?:[01]\d|2[0-3])(?:[-.:h_]?[0-5]\d(?:[-.:m_]?[0-5]\d(?:[.,]\d+)?)?)?"
_MOMENTS = [
    re.compile(rf"(?P<day>.{{6,}}?)(?:,?\s+(?:at\s+)?|[t_:])(?P<clock>{_CLOCK}){_ZONE}( \d{{4}})?"),
    re.compile(rf"(?P<day>{_FULL_DAY})(?:[ t_-]|(?=\d{{4}}))(?P<clock>{_LOOSE_CLOCK}){_ZONE}()"),
    re.compile(rf"(?P<clock>{_CLOCK}){_ZONE},?\s+(?P<day>.+)()"),
]
"""Each ends with a group for a year that follows the clock, as in Mon Mar 01 07:00:00 2021."""
_TIME = re.compile(rf"(?=\d+:)(?P<clock>{_CLOCK}){_ZONE}")
_IN_UTC = r"(Z|\+00:00)$"
_ISO = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"


def read_date(cell: Any, day_first: bool, last_year: int = LAST_YEAR) -> tuple[float, float]:
    """Seconds on the cell's own clock, and how far that is ahead of UTC. Either may be NaN."""
    if isinstance(cell, datetime):
        clock = (cell.replace(tzinfo=None) - _EPOCH) // timedelta.resolution * 1e-6
        return clock, nan if (ahead := cell.utcoffset()) is None else ahead.total_seconds()
    text = spell(cell).lower().removeprefix("[").removesuffix("]")
    for pattern in _MOMENTS:
        if found := pattern.fullmatch(text):
            midnight = _midnight(found["day"] + (found[4] or ""), day_first, last_year)
            clock = (midnight * 1e6 + _microseconds(found["clock"])) * 1e-6
            return clock, _offset(found["zone"])
    return _midnight(text, day_first, last_year), nan


def parse_dates(
    cells: Cells, day_first: bool | None = None, last_year: int = LAST_YEAR
) -> tuple[Array, Array]:
    """What `read_date` gives. `day_first` matters only to cells that could be read both ways."""
    offsets = np.full(len(cells), nan)
    if cells.kind == "M":
        micro = (cells.values - np.datetime64(0, "us")) / np.timedelta64(1, "us")
        if cells.zone:
            offsets = offsets_in(cells.zone, micro * 1e-6)
        return (micro + 1e6 * np.nan_to_num(offsets)) * 1e-6, offsets

    def read(cell: Any) -> tuple[float, float]:
        moment = read_date(cell, bool(day_first), last_year)
        return moment if moment[0] == moment[0] else read_date(cell, not day_first, last_year)

    clocks = cells.cast("timestamp[us]", f"{_ISO}$") * 1e-6
    if cells.kind == "T" and (rest := np.isnan(clocks) & cells.filled).any():
        clocks[rest] = cells[rest].cast("timestamp[us]", _ISO + _IN_UTC, _IN_UTC) * 1e-6
        offsets[rest] = 0
        if (rest := rest & np.isnan(clocks)).any():
            # Days and times of day recur, although the moments that they make do not.
            days, times = cells[rest].parts(r"(?s)^(?P<day>.*?)(?:[ T_:](?P<time>\d\d?:\d\d.*))?$")
            micro, offsets[rest] = times.map(_time_and_offset).T
            clocks[rest] = (days.map(read)[:, 0] * 1e6 + micro) * 1e-6
    if (rest := np.isnan(clocks) & cells.filled).any():
        clocks[rest], offsets[rest] = cells[rest].map(read).T
    return clocks, offsets


def parse_day_numbers(cells: Cells) -> Array:
    """A spreadsheet cell that loses its date format shows a count of days, such as 45292."""
    days = parse_numbers(cells).clip(0, 1e5)
    return np.where(
        (days >= 1e4) & (days <= 8e4), (days - _SPREADSHEET_DAYS_TO_1970) * _DAY, nan
    ).round()


def read_time(cell: Any, is_local: bool = True) -> float:
    """Seconds since midnight, on the cell's own clock or else in UTC."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    micro, ahead = _time_and_offset(spell(cell))
    return micro / 1e6 - (0 if is_local or ahead != ahead else ahead)


@lru_cache(1 << 18)
def _time_and_offset(text: str | None) -> tuple[float, float]:
    found = _TIME.fullmatch(spell(text).lower())
    return (_microseconds(found["clock"]), _offset(found["zone"])) if found else (nan, nan)


def order_evidence(cells: Cells) -> Evidence[bool]:
    """The evidence on whether the day comes first."""
    text = cells[cells.matches(r"\d") & ~cells.matches(r"^\s*\d{4}")]
    return Evidence.weigh(text, lambda cell, order: read_date(cell, order)[0], True, False)


def choose_order(name: str, evidence: Evidence[bool], usual: bool | None) -> bool | None:
    """Whether the day comes first, or None if nothing shows it and nothing depends on it."""
    if usual is None and re.match(r"\d+\.\d+\.", evidence.example):
        usual = True  # no country writes month.day.year
    day_first = evidence.choose(usual)
    if day_first is None and evidence.doubts:
        raise InputError(
            f"In column {name!r}, the date {evidence.example!r} may have its day or its month "
            "first. Say which with `day_first=True` or `day_first=False` when the file is read, "
            "or convert the column."
        )
    return day_first


def choose_last_year(cells: Cells, day_first: bool | None, are_past: bool) -> int:
    """The end of the hundred years that have the column's dates in their middle."""
    clocks, earlier = (
        parse_dates(cells, day_first, end)[0] for end in (LAST_YEAR, LAST_YEAR - 100)
    )
    is_short, is_read, now = clocks != earlier, ~np.isnan(clocks), date.today().year
    years = clocks[is_read].astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970
    if len(written := years[~is_short[is_read]]) > len(years) / 2:
        return int(max((written.min() + written.max()) // 2 + 50, written.max()))
    years = np.unique(years)
    if are_past or not len(years):
        return now
    # Two digits go round in a circle, which is cut where the column has no dates.
    if years[0] + 100 - years[-1] < 20:
        years = np.unique(now - (now - years) % 100)
        gaps = np.diff(years, prepend=years[-1] - 100)
        if gaps.max() < 4:
            return now
        years[: gaps.argmax()] += 100
    middle = (years.min() + years.max()) // 2
    return int(1945 + (middle - 1945) % 100 + 50)


@lru_cache(1 << 16)
def _midnight(text: str, day_first: bool, last_year: int) -> float:
    if _VERSION.fullmatch(text.removesuffix(",")):
        return nan
    text = re.sub(r"^((?:19|20)\d\d):?(\d\d):?(\d\d)$", r"\1 \2 \3", text)
    text = re.sub(r"(?<=^\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", "", text)  # a period, by its start
    words = " ".join(re.findall(r"\d+|[^\d\s,./年月日-]+", _FILLER.sub(" ", text)))
    found = next(filter(None, (order.fullmatch(words) for order in _ORDERS[day_first])), None)
    if found is None:
        return nan
    try:
        field = {
            k: _MONTHS[x] if k == "b" else int(x.lstrip("qw")) for k, x in found.groupdict().items()
        }
        year = (
            last_year - (last_year - field["y"]) % 100
            if "y" in field
            else field.get("Y", field.get("C", 0))
        )
        if "w" in field:
            day = datetime.fromisocalendar(year, field["w"], field.get("u", 1))
        else:
            month = 3 * field["q"] - 2 if "q" in field else field.get("b", field.get("m", 0))
            day = datetime(year, month, field.get("d", 1))
    except (KeyError, ValueError):
        return nan
    return (day - _EPOCH).total_seconds()


@lru_cache(1 << 17)
def _microseconds(clock: str) -> int:
    found = re.match(r"(\d\d?)[-.:h_]?(\d\d)?[-.:m_]?(\d\d(?:[.,]\d+)?)?\s*([ap])?", clock)
    assert found
    hour, minute, second, half = found.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "p")
    return round(1e6 * (3600 * hours + 60 * int(minute) + float(second.replace(",", "."))))


@lru_cache(1 << 8)
def _offset(zone: str) -> float:
    """A name such as EST gives none, as several zones share each."""
    if found := re.search(r"([+-])(\d\d??):?(\d\d)?$", zone):
        return int(f"{found[1]}1") * (3600 * int(found[2]) + 60 * int(found[3] or 0))
    return 0 if zone.strip() in ("z", "utc", "gmt") else nan
