"""Fetches the next batch from main memory while a product keeps the processor busy.

A gather would wait for its rows, and can ask for only a few lines at once. So it lists those of the
next step, and each tile that skips zeros asks for one entry of that list. Beside dense products,
which take much longer, the wait hardly counts.
"""

from fleetnet.engine.arrays import CACHE_LINE
from fleetnet.engine.compiled.processor import prefetch_line
from fleetnet.engine.compiled.staging import (
    Int,
    Variable,
    loop,
    read,
    smaller,
    when,
    write,
)

_MOST_ENTRIES = 4096
_ENTRY_BYTES = 2 * CACHE_LINE
LIST_BYTES = 8 * (_MOST_ENTRIES + 1)
"""A list is a stack of addresses. Its first word counts the bytes of them that are left."""


def list_rows(entries: Int, source: Int, stride: Int, indices: Int, count: Int, size: Int) -> None:
    """Lists the first `size` bytes of each of the rows that the indices name."""
    used = Variable(0)
    for i in loop(0, count):
        row = source + read(indices + 8 * i) * stride
        for line in loop(row & -CACHE_LINE, row + size, _ENTRY_BYTES):
            used.value = smaller(used.value + 8, 8 * _MOST_ENTRIES)
            write(entries + used.value, line)
    write(entries, used.value)


def fetch_next(entries: Int) -> None:
    used = read(entries)
    with when(used > 0):
        for offset in range(0, _ENTRY_BYTES, CACHE_LINE):
            prefetch_line(read(entries + used) + offset)
        write(entries, used - 8)
