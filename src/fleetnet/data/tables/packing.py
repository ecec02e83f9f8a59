"""What keeps a large table small and quick: packed text, and work spread over the cores."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias, TypeVar

import polars as pl

Stored: TypeAlias = pl.Series | list[bytes]
"""A column as it is, or packed in consecutive pieces."""
Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 4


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


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on a few threads, as Polars releases the GIL. Only that many results wait in memory."""
    threads = min(pl.thread_pool_size(), _MOST_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
