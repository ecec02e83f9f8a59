"""Runs a study's fits: those already on disk are read, and the rest go to cores or a cluster."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Any, TypeAlias

from fleetnet.errors import InputError, TrainingWarning
from fleetnet.files import PathLike
from fleetnet.studies.store import Store
from fleetnet.studies.study import Fit, Job, Study
from fleetnet.threads import checked_threads, map_on_threads, threads_for_job

Receiver: TypeAlias = Callable[[int, Fit], None]
"""Takes a job's number and its fit, one at a time, in the order that they end."""


@dataclass
class Workers:
    threads: int
    _spread: Callable[[Sequence[Job], Receiver], None]
    _store: Store | None
    _progress: bool
    reused: int = 0

    def run(self, jobs: Sequence[Job], receive: Receiver) -> None:
        with _counter(len(jobs), self._progress) as count:
            waiting = []
            for number, job in enumerate(jobs):
                if self._store is not None and (fit := self._store.find(job)) is not None:
                    self.reused += 1
                    receive(number, fit)
                    count()
                else:
                    waiting.append(number)

            def finish(place: int, fit: Fit) -> None:
                if self._store is not None:
                    self._store.keep(jobs[waiting[place]], fit)
                receive(waiting[place], fit)
                count()

            self._spread([jobs[number] for number in waiting], finish)


@contextmanager
def workers_for(
    study: Study, threads: int | None, cluster: Any, progress: bool, out: PathLike | None = None
) -> Iterator[Workers]:
    threads = checked_threads(threads)
    store = None if out is None else Store(out, study, threads)
    with ExitStack() as stack:
        # Poor fits are to be expected among many, and each score stands beside a constant's.
        stack.enter_context(warnings.catch_warnings(action="ignore", category=TrainingWarning))
        spread: Any = partial(_run_here, study, threads)
        if cluster is not None:
            spread = stack.enter_context(_dask().connect(cluster, study))
        yield Workers(threads, spread, store, progress)


def _run_here(study: Study, threads: int, jobs: Sequence[Job], receive: Receiver) -> None:
    turn = Lock()

    def run(number: int) -> None:
        fit = study.fit(jobs[number], threads_for_job(number, len(jobs), threads))
        with turn:
            receive(number, fit)

    map_on_threads(run, range(len(jobs)), threads)


def _dask() -> Any:
    try:
        from fleetnet.studies import cluster
    except ModuleNotFoundError:
        raise InputError('A cluster needs Dask: pip install "fleetnet[dask]".') from None
    return cluster


@contextmanager
def _counter(total: int, shown: bool) -> Iterator[Callable[[], None]]:
    if not shown or not total:
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, disable=not console.is_terminal) as display:
        bar = display.add_task("training", total=total)

        def count() -> None:
            display.advance(bar)
            if not console.is_terminal:
                console.print(f"finished fit {display.tasks[0].completed:.0f}/{total}")

        yield count
