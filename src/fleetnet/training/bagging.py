"""Trains a model's networks side by side: a core for each is faster than all cores for one."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from threading import Event, Lock
from typing import TypeVar

from fleetnet.training.loop import Callback, Run

T = TypeVar("T")


def side_by_side(
    fit: Callable[[int, int, Sequence[Callback]], T],
    bags: int,
    threads: int,
    callbacks: Sequence[Callback],
) -> list[T]:
    """Calls `fit(bag, threads, callbacks)` for each bag, sharing out the threads."""
    workers = min(bags, threads)
    if workers == 1:
        return [fit(bag, threads, callbacks) for bag in range(bags)]
    from joblib import Parallel, delayed

    turn, abandoned = Lock(), Event()

    def call_back(run: Run) -> None:
        with turn:
            if abandoned.is_set():
                raise CancelledError
            for callback in callbacks:
                callback(run)

    try:
        jobs = (delayed(fit)(bag, threads // workers, [call_back]) for bag in range(bags))
        return list(Parallel(workers, backend="threading", batch_size=1)(jobs))
    finally:
        # After Ctrl-C or an error the caller does not wait, and the others end with their epochs.
        abandoned.set()
