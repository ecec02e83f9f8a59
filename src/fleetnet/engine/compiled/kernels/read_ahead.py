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
    staged,
    when,
    write,
)

_MOST_ENTRIES = 4096
_ENTRY_BYTES = 2 * CACHE_LINE
LIST_BYTES = 8 * (_MOST_ENTRIES + 1)
"""A list is a stack of addresses. Its first word counts the bytes of them that are left."""


@staged
def list_row(entries: Int, address: Int, size: Int) -> None:
    used = Variable(read(entries))
    for line in loop(address & -CACHE_LINE, address + size, _ENTRY_BYTES):
        used.value = smaller(used.value + 8, 8 * _MOST_ENTRIES)
        write(entries + used.value, line)
    write(entries, used.value)


def fetch_next(entries: Int) -> None:
    used = read(entries)
    with when(used > 0):
        for offset in range(0, _ENTRY_BYTES, CACHE_LINE):
            prefetch_line(read(entries + used) + offset)
        write(entries, used - 8)
