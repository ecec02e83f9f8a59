"""Refuses work that cannot fit in memory.

The system hands out more memory than it has, and kills the process that then uses it, so a
`MemoryError` cannot be waited for.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from fleetnet.errors import InputError

_ALWAYS_FITS = 64 * 2**20
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_memory(needed: int, subject: str, remedy: str) -> None:
    """`needed` is in bytes."""
    if needed > _ALWAYS_FITS and needed > machine_memory():
        raise InputError(
            f"{subject} would need at least {needed // 2**20:,} MiB of memory, "
            f"and this machine has {machine_memory() // 2**20:,} MiB: {remedy}."
        )


@cache
def machine_memory() -> int:
    """The bytes of physical memory, or the share of them that a container or a job has."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in _limit_files():
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(path.read_text()))
    return int(min(limits))


def _limit_files() -> Iterator[Path]:
    """Those of this process's cgroup and of each one above it, whose limits bind it too."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents):
            if not controllers:  # version 2
                yield _CGROUPS / group / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUPS / controllers / group / "memory.limit_in_bytes"
