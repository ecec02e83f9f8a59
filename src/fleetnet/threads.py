"""Runs work on threads. Compiled code releases the GIL, so they share one process."""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import islice
from math import inf
from numbers import Integral, Real
from threading import Thread, Timer
from time import perf_counter
from typing import Any, TypeVar

from fleetnet.errors import InputError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_failures: ContextVar[tuple[list[BaseException], ...]] = ContextVar("failures", default=())
"""The errors so far of each `map_on_threads` that the running code is a part of."""


class Cancelled(BaseException):
    """Ends work whose result is no longer wanted."""


def map_on_threads(
    work: Callable[[Item], Answer], items: Iterable[Item], threads: int | None = None
) -> list[Answer]:
    """`map` on several threads. An error in one, or Ctrl-C, cancels the others.

    The calling thread does its share, because one that only waits slows short jobs by a tenth.
    """
    waiting, errors = deque(enumerate(items)), list[BaseException]()
    answers: list[Any] = [None] * len(waiting)

    def serve() -> None:
        _failures.set((*_failures.get(), errors))
        try:
            while not errors:
                try:
                    number, item = waiting.popleft()
                except IndexError:
                    return
                answers[number] = work(item)
        except BaseException as error:
            errors.append(error)

    count = min(checked_threads(threads), len(waiting))
    helpers = [Thread(target=copy_context().run, args=[serve]) for _ in range(count - 1)]
    try:
        for helper in helpers:
            helper.start()
        keep_off_this_core(helpers)
        copy_context().run(serve)
        _join(helpers)
    except BaseException as error:
        errors.append(error)
        _join(helpers)
    if errors:
        raise errors[0]
    return answers


def map_lazily(
    work: Callable[[Item], Answer], items: Iterable[Item], few: int = 0
) -> Iterator[Answer]:
    """`map_on_threads`, a few items at a time, so that only a few answers wait in memory."""
    remaining, threads = iter(items), min(available_cores(), 4)
    while some := list(islice(remaining, few or 2 * threads)):
        yield from map_on_threads(work, some, threads)


def stop_if_cancelled() -> None:
    """Long work calls this often, since Python gives Ctrl-C to the main thread alone."""
    if any(_failures.get()):
        raise Cancelled


def deadline_after(time_limit: float | None) -> float:
    """A reading of `perf_counter`, which is infinite if there is no limit."""
    if time_limit is not None and not (isinstance(time_limit, Real) and 0 < time_limit < inf):
        raise InputError(f"`time_limit=` must be a number of seconds, not {time_limit!r}.")
    return perf_counter() + (time_limit or inf)


@contextmanager
def cancelled_after(seconds: float) -> Iterator[None]:
    """Work that is still going on by then is abandoned, and the program goes on after the block."""
    errors: list[BaseException] = []
    timer = Timer(seconds, errors.append, [TimeoutError()])
    token = _failures.set((*_failures.get(), errors))
    try:
        if seconds < inf:
            timer.start()
        yield
    except Cancelled:
        if not errors:
            raise
    finally:
        timer.cancel()
        _failures.reset(token)


def threads_for_job(number: int, jobs: int, threads: int) -> int:
    """One each, but jobs too few to fill the last round share out the cores that would be idle."""
    last_round = jobs % threads
    return threads // last_round if number >= jobs - last_round else 1


def _join(threads: Sequence[Thread]) -> None:
    for thread in threads:
        while thread.is_alive():
            thread.join(0.1)  # on Windows, a wait without an end would not hear Ctrl-C


def checked_threads(threads: int | None) -> int:
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r}.")
    return available_cores() if threads is None else int(threads)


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
        others = os.sched_getaffinity(os.getpid()) - {_libc().sched_getcpu()}
        for thread in threads:
            with suppress(OSError):  # there is no other core, or the thread has already ended
                os.sched_setaffinity(thread.native_id or 0, others)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.PyDLL(None)
