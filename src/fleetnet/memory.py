"""Refuses work that cannot fit in memory.

The system hands out more memory than it has, and kills the process that then uses it, so a
`MemoryError` cannot be waited for.
"""

from contextlib import suppress
from functools import cache
from pathlib import Path

from fleetnet.errors import InputError

_ALWAYS_FITS = 64 * 2**20
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(needed: int, subject: str, remedy: str) -> None:
    """`needed` is in bytes."""
    if needed > _ALWAYS_FITS and needed > machine_memory():
        raise InputError(
            f"{subject} would need at least {needed // 2**20:,} MiB of memory, "
            f"and this machine has {machine_memory() // 2**20:,} MiB: {remedy}."
        )


@cache
def machine_memory() -> int:
    """The bytes of physical memory, or a container's share of them."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(Path(path).read_text()))
    return int(min(limits))
