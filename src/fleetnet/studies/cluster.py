"""One job to a worker thread, on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from uuid import uuid4

from distributed import Client, WorkerPlugin, as_completed, get_worker

from fleetnet.errors import InputError
from fleetnet.studies.study import Fit, Job, Study


class _Shared(WorkerPlugin):
    """Scattered data dies with the workers that hold it. A plugin is sent to the scheduler once,
    and from there to each worker, including those that join late or restart."""

    def __init__(self, study: Study) -> None:
        self.study, self.name = study, f"fleetnet-{uuid4().hex}"


@contextmanager
def connect(cluster: Any, study: Study) -> Iterator[Callable[..., None]]:
    """`cluster` is a client, or what makes one: a scheduler's address or a cluster."""
    with ExitStack() as stack:
        client = cluster if isinstance(cluster, Client) else stack.enter_context(_client(cluster))
        shared = _Shared(study)
        stack.callback(client.unregister_worker_plugin, shared.name)
        client.register_plugin(shared)

        def run(jobs: Sequence[Job], receive: Callable[[int, Fit], None]) -> None:
            numbers = {
                client.submit(_fit, shared.name, job, pure=False): number
                for number, job in enumerate(jobs)
            }
            try:
                for future in as_completed(numbers):  # type: ignore[no-untyped-call]
                    receive(numbers[future], future.result())
                    del numbers[future]  # lets the worker forget the model
            finally:
                client.cancel(list(numbers))

        yield run


def _client(cluster: Any) -> Client:
    if not isinstance(cluster, str) and not hasattr(cluster, "scheduler_address"):
        raise InputError(f"cluster must be a Dask client or its scheduler's address: {cluster!r}.")
    try:
        return Client(cluster, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {cluster}: {error}.") from None


def _fit(name: str, job: Job) -> Fit:
    shared: Any = get_worker().plugins[name]
    return shared.study.fit(job, threads=1)
