"""Packs the text of a large table, to keep it small."""

import io
from typing import TypeAlias

import polars as pl

Stored: TypeAlias = pl.Series | list[bytes]
"""A column as it is, or packed in consecutive pieces."""


def pack(frame: pl.DataFrame) -> list[bytes]:
    """A piece for each column. Text takes 16 bytes a cell or more in a frame, and 4 like this.

    Turning it into numbers at once would be as small, but only the training rows may decide what
    is a number, and "007" may yet prove to be a category.
    """
    pieces = []
    for cells in frame:
        piece = io.BytesIO()
        cells.rechunk().to_frame().write_parquet(piece, compression_level=1, statistics=False)
        pieces.append(piece.getvalue())
    return pieces


def unpack(column: Stored) -> pl.Series:
    return column if isinstance(column, pl.Series) else pl.read_parquet(column).to_series()
