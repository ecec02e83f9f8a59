"""Telling the order of categories that plainly have one: low, medium, high; or 18-29, 30-44."""

import re
from collections.abc import Collection

_LADDERS = [
    ladder.split(",")
    for ladder in (
        "none,very low,low,medium,med,mid,moderate,normal,average,high,very high,vhigh,critical",
        "none,mild,moderate,severe,very severe",
        "tiny,very small,small,medium,med,big,large,very large,extra large,huge",
        "xxs,xs,s,m,l,xl,xxl,xxxl",
        "terrible,very poor,very bad,poor,bad,fair,average,good,very good,great,excellent",
        "never,rarely,seldom,occasionally,sometimes,often,frequently,usually,very often,always",
        "strongly disagree,disagree,somewhat disagree,neutral,neither agree nor disagree,"
        "somewhat agree,agree,strongly agree",
        "very dissatisfied,dissatisfied,neutral,satisfied,very satisfied",
    )
]
_NUMBER = r"[$€£]?\d[\d,]*(?:\.\d+)?k?"
_BELOW = r"(?:<=?|≤|under|below|less than|up to) ?"
_ABOVE = r"(?:>=?|≥|over|above|more than) ?"
_BAND = re.compile(
    rf"(?:(?P<below>{_BELOW})|(?P<above>{_ABOVE}))?[(\[]?(?P<number>{_NUMBER})"
    rf"(?P<upper>(?: ?[-\N{{EN DASH}}] ?| to |, ){_NUMBER}[)\]]?)?"
    r"(?P<more>\+| ?or more| ?plus| and over)?(?P<unit> [a-z]+|%)?"
)
_LEAST_LEVELS, _MOST_LEVELS = 3, 32


def guess_order(keys: Collection[str]) -> tuple[str, ...]:
    """The keys from the lowest to the highest, or nothing if any of them has no plain place."""
    if not _LEAST_LEVELS <= len(keys) <= _MOST_LEVELS:
        return ()
    words = {key: key.lower().replace("_", " ") for key in keys}
    for ladder in _LADDERS:
        if set(words.values()) <= set(ladder):
            return tuple(sorted(keys, key=lambda key: (ladder.index(words[key]), key)))
    bands = {key: band for key in keys if (band := _BAND.fullmatch(words[key]))}
    # Bare numbers that are categories are codes, and have no order.
    is_banded = any(band[0] != band["number"] for band in bands.values())
    units = {band["unit"].removesuffix("s") for band in bands.values() if band["unit"]}
    if len(bands) < len(keys) or not is_banded or len(units) > 1:
        return ()
    places = {key: _place(band) for key, band in bands.items()}
    return tuple(sorted(keys, key=places.__getitem__)) * (len(set(places.values())) == len(keys))


def _place(band: re.Match[str]) -> tuple[float, int]:
    number = float(re.sub(r"[^\d.]", "", band["number"]))
    is_in_thousands = "k" in band["number"] + (band["upper"] or "")
    side = -1 if band["below"] else 1 if band["above"] or band["more"] else 0
    return number * (1000 if is_in_thousands else 1), side
