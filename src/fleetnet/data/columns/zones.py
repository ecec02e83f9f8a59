"""Time zones. People keep the hours and weekdays of their own clocks, so a model reads those.

A column's zone is a name such as "America/New_York"; or an offset such as "-05:00", for a place
that is known only by its offsets; or "", which takes every clock as it is written.
"""

from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from fleetnet.data.columns.cells import Cells
from fleetnet.engine import Array
from fleetnet.errors import InputError

_HOUR, _QUARTER = 3600, 900


def choose_zone(cells: Cells, offsets: Array) -> str:
    """The one zone that the cells are in, if there is one."""
    names = {getattr(getattr(cell, "tzinfo", None), "key", None) for cell in cells.to_list()}
    if cells.zone or (len(names) == 1 and None not in names):
        return cells.zone or str(names.pop())
    known = offsets[~np.isnan(offsets)]
    if len(known) <= len(offsets) / 2 or np.ptp(known) > _HOUR:
        return ""
    return str(timezone(timedelta(seconds=known.min())))[3:] or "+00:00" if known.any() else "UTC"


def offsets_in(zone: str, instants: Array) -> Array:
    """How many seconds the zone's clock is ahead at each instant."""
    if zone == "UTC" or zone[0] in "+-":
        ahead = 0 if zone == "UTC" else int(f"{zone[0]}1") * (60 * int(zone[1:3]) + int(zone[4:6]))
        return np.full(len(instants), 60.0 * ahead)
    try:
        rules = ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError):
        raise InputError(f"The time zone {zone!r} is unknown here: update tzdata.") from None
    # Clocks change on the quarter of an hour.
    quarters, places = np.unique(
        np.nan_to_num(instants).clip(-1e10, 1e11) // _QUARTER, return_inverse=True
    )
    start = datetime(1970, 1, 1, tzinfo=rules)
    local = (rules.fromutc(start + timedelta(seconds=n * _QUARTER)) for n in quarters.tolist())
    return np.array([(moment.utcoffset() or timedelta()).total_seconds() for moment in local])[
        places
    ]


def on_clock_of(zone: str, clocks: Array, offsets: Array) -> Array:
    """Times from other zones are converted. One without an offset is on that clock already."""
    moves = ~np.isnan(offsets)
    if not zone or not moves.any():
        return clocks
    own = offsets_in(zone, clocks - offsets)
    if zone[0] in "+-":  # an hour's difference is summer time, unless the time is given in UTC
        moves &= (abs(offsets - own) > _HOUR) | (offsets == 0)
    return np.where(moves, clocks + (own - offsets), clocks)
