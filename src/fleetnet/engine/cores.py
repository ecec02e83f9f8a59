"""How many threads this process may usefully run, and where."""

import ctypes
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from threading import Thread


def available_cores() -> int:
    """The usable cores, but no more than `OMP_NUM_THREADS`.

    joblib and Dask set that variable in their workers, to share the cores between them.
    """
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(usable_cores(), int(limit)) if limit.isdigit() and int(limit) else usable_cores()


@cache
def usable_cores() -> int:
    """The cores within this process's affinity and CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


def keep_off_this_core(threads: Sequence[Thread]) -> None:
    """Linux may leave a new thread beside its parent for many milliseconds, with cores idle."""
    if sys.platform == "linux" and threads:
        others = os.sched_getaffinity(0) - {_libc().sched_getcpu()}
        for thread in threads:
            with suppress(OSError):  # there is no other core, or the thread has already ended
                os.sched_setaffinity(thread.native_id or 0, others)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.PyDLL(None)
