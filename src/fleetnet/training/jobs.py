"""Runs many fits of the same data, on this machine's cores or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from threading import Lock
from typing import Any, Protocol, TypeAlias

from fleetnet.errors import InputError
from fleetnet.threads import map_on_threads, threads_for_job


class Fitter(Protocol):
    """Holds the data, which each worker of a cluster is sent only once."""

    def fit(self, job: Any, threads: int) -> Any: ...


Receiver: TypeAlias = Callable[[int, Any], None]
"""Takes a job's number and its fit, one at a time, in the order that they end."""
RunJobs: TypeAlias = Callable[[Sequence[Any], Receiver], None]


@contextmanager
def job_runner(fitter: Fitter, threads: int, cluster: Any = None) -> Iterator[RunJobs]:
    if cluster is None:
        yield partial(_run_here, fitter, threads)
        return
    try:
        from fleetnet.training.cluster import connect
    except ModuleNotFoundError:
        raise InputError('A cluster needs Dask: pip install "fleetnet[dask]".') from None
    with connect(cluster, fitter) as run:
        yield run


def _run_here(fitter: Fitter, threads: int, jobs: Sequence[Any], receive: Receiver) -> None:
    turn = Lock()

    def run(number: int) -> None:
        fit = fitter.fit(jobs[number], threads_for_job(number, len(jobs), threads))
        with turn:
            receive(number, fit)

    map_on_threads(run, range(len(jobs)), threads)
