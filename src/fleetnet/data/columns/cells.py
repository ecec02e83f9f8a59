"""What holds for cells of every type: their spacing, the marks for a gap, the words for yes."""

import numpy as np
import polars as pl

SAMPLE_SIZE = 5_000

GAPS = frozenset(
    {"", "?", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "NaT", r"\N"}
    | {"#N/A", "#NA", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!"}
)
"""Marks for a gap in any column."""
LIKELY_GAPS = frozenset({"NA", "-"})
"""Gaps too, unless the other categories make them Namibia or a minus."""
_GAPS_AMONG_NUMBERS = sorted(
    {mark.lower() for mark in GAPS | LIKELY_GAPS}
    | {"none", "nil", "missing", "unknown", "n.a.", "n.a", "-nan", ".", "..", "...", "--", "---"}
    | {"\N{EN DASH}", "\N{EM DASH}"}
)

TRUTHS = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}


def as_text(cells: pl.Series) -> pl.Series:
    """Cells as trimmed text. 3.0 is "3", since a gap makes pandas turn integers into floats."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype.is_nested() or cells.dtype in (pl.Duration, pl.Binary):
        return pl.Series(cells.name, [None if c is None else str(c) for c in cells], pl.String)
    return cells.cast(pl.String).str.strip_chars()


def tidy(text: pl.Series) -> pl.Series:
    """Single plain spaces, and one spelling for each accented or full-width letter."""
    return text.str.normalize("NFKC").str.replace_all(r"\s+", " ")


def is_gap(cells: pl.Series) -> pl.Series:
    """Which cells are gaps, in a column of numbers, dates or booleans."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).is_null()
    if not is_text(cells):
        return cells.is_null()
    return as_text(cells).str.to_lowercase().is_in(_GAPS_AMONG_NUMBERS).fill_null(True)


def is_text(cells: pl.Series) -> bool:
    return cells.dtype == pl.String or is_declared_category(cells)


def is_declared_category(cells: pl.Series) -> bool:
    return isinstance(cells.dtype, pl.Categorical | pl.Enum)


def sample(cells: pl.Series) -> pl.Series:
    """Enough of the filled cells to judge a column by, drawn from its whole length."""
    filled = (cells.fill_nan(None) if cells.dtype.is_float() else cells).drop_nulls()
    if len(filled) <= SAMPLE_SIZE:
        return filled
    rows = np.random.default_rng(0).choice(len(filled), SAMPLE_SIZE, replace=False)
    return filled.gather(np.sort(rows))


def spread(distinct: pl.Series, results: pl.Series, cells: pl.Series) -> pl.Series:
    """Each cell's result, given those of the distinct cells."""
    pairs = pl.DataFrame({"cell": distinct, "result": results})
    joined = cells.to_frame("cell").join(pairs, on="cell", how="left", maintain_order="left")
    return joined["result"].alias(cells.name)
