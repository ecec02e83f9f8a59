"""Runs a study's fits: those already on disk are read, and the rest go to cores or a cluster."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

from fleetnet.errors import TrainingWarning
from fleetnet.files import PathLike
from fleetnet.studies.store import Store
from fleetnet.studies.study import Fit, Job, Study
from fleetnet.threads import checked_threads
from fleetnet.training.jobs import RunJobs, job_runner
from fleetnet.training.progress import progress_display


@dataclass
class Workers:
    threads: int
    _run_jobs: RunJobs
    _store: Store | None
    _progress: bool
    reused: int = 0

    def run(self, jobs: Sequence[Job], receive: Callable[[int, Fit], None]) -> None:
        """`receive` takes a job's number and its fit, one at a time, in the order that they end."""
        with progress_display(self._progress and bool(jobs)) as advance:
            waiting, counter = list[int](), count(1)

            def report(number: int, fit: Fit) -> None:
                receive(number, fit)
                done = next(counter)
                advance(done / len(jobs), f"fit {done}/{len(jobs)}")

            def finish(place: int, fit: Fit) -> None:
                if self._store is not None:
                    self._store.keep(jobs[waiting[place]], fit)
                report(waiting[place], fit)

            for number, job in enumerate(jobs):
                if self._store is not None and (fit := self._store.find(job)) is not None:
                    self.reused += 1
                    report(number, fit)
                else:
                    waiting.append(number)
            self._run_jobs([jobs[number] for number in waiting], finish)


@contextmanager
def workers_for(
    study: Study, threads: int | None, cluster: Any, progress: bool, out: PathLike | None = None
) -> Iterator[Workers]:
    threads = checked_threads(threads)
    store = None if out is None else Store(out, study, threads)
    with (
        # Poor fits are to be expected among many, and each score stands beside a constant's.
        warnings.catch_warnings(action="ignore", category=TrainingWarning),
        job_runner(study, threads, cluster) as run_jobs,
    ):
        yield Workers(threads, run_jobs, store, progress)
