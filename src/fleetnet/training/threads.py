"""Spreads work over threads. Compiled code releases the GIL, so they share one process."""

import ctypes
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Integral
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from fleetnet.engine import available_cores
from fleetnet.engine.cores import keep_off_this_core
from fleetnet.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

_PATIENCE_SECONDS = 0.3


def checked_threads(threads: int | None) -> int:
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise InputError(f"threads must be a whole number from 1 up, not {threads!r}.")
    return available_cores() if threads is None else int(threads)


def run_on_threads(
    work: Callable[[Job, int], Result],
    threads: int,
    jobs: Sequence[Job],
    receive: Callable[[int, Result], None],
) -> None:
    """Calls `work(job, its_threads)` for each job, and `receive(number, result)` on this thread.

    An error anywhere, or Ctrl-C, stops the jobs that are under way.
    """
    if threads == 1 or len(jobs) == 1:
        for number, job in enumerate(jobs):
            receive(number, work(job, threads))
        return
    waiting = deque(enumerate(jobs))
    ended: SimpleQueue[tuple[int, Any] | BaseException] = SimpleQueue()
    last_round = len(jobs) % threads

    def serve() -> None:
        try:
            while job := _next(waiting):
                # Jobs too few to fill the last round share out the cores that would stand idle.
                share = threads // last_round if job[0] >= len(jobs) - last_round else 1
                ended.put((job[0], work(job[1], share)))
        except BaseException as error:
            ended.put(error)

    crew = [Thread(target=serve, daemon=True) for _ in range(min(threads, len(jobs)))]
    try:
        for thread in crew:
            thread.start()
        for _ in jobs:
            if isinstance(outcome := _wait(ended), BaseException):
                raise outcome
            receive(*outcome)
    except BaseException:
        waiting.clear()
        # An exception can be swallowed, by a finaliser for one, so it is sent until it works.
        while alive := [thread for thread in crew if thread.is_alive()]:
            for thread in alive:
                _interrupt(thread)
            for thread in alive:
                thread.join(_PATIENCE_SECONDS)
        raise
    for thread in crew:
        thread.join()


def share_out(work: Callable[[Job], None], threads: int, jobs: Sequence[Job]) -> None:
    """Calls `work(job)` for each job, until the first error.

    It is for jobs of a millisecond, which need no interrupting. This thread does its share, since
    one that only waits, as in `run_on_threads`, makes them a tenth slower.
    """
    waiting, errors = deque(jobs), list[BaseException]()

    def serve() -> None:
        try:
            while not errors and (job := _next(waiting)) is not None:
                work(job)
        except BaseException as error:
            errors.append(error)

    helpers = [Thread(target=serve) for _ in range(min(threads, len(jobs)) - 1)]
    for helper in helpers:
        helper.start()
    keep_off_this_core(helpers)
    serve()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors[0]


def _next(waiting: deque[Job]) -> Job | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def _wait(ended: SimpleQueue[Result]) -> Result:
    """Wakes now and then, since a thread that is blocked cannot be interrupted."""
    while True:
        with suppress(Empty):
            return ended.get(timeout=0.1)


def _interrupt(thread: Thread) -> None:
    """Python gives Ctrl-C to the main thread alone, and a flag would wait for the epoch's end."""
    identity = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(identity, ctypes.py_object(SystemExit))
