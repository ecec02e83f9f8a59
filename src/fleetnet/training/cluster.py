"""One job to a worker thread, on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from time import sleep
from typing import Any
from uuid import uuid4

from distributed import Client, WorkerPlugin, as_completed, get_worker

from fleetnet.errors import InputError
from fleetnet.threads import stop_if_cancelled

_POLL_SECONDS = 0.005


class _Shared(WorkerPlugin):
    """Scattered data dies with the workers that hold it. A plugin is sent to the scheduler once,
    and from there to each worker, including those that join late or restart."""

    def __init__(self, fitter: Any) -> None:
        self.fitter, self.name = fitter, f"fleetnet-{uuid4().hex}"


@contextmanager
def connect(cluster: Any, fitter: Any) -> Iterator[Callable[..., None]]:
    """`cluster` is a client, or what makes one: a scheduler's address or a cluster."""
    with ExitStack() as stack:
        client = cluster if isinstance(cluster, Client) else stack.enter_context(_client(cluster))
        shared = _Shared(fitter)
        stack.callback(client.unregister_worker_plugin, shared.name)
        client.register_plugin(shared)

        def run(jobs: Sequence[Any], receive: Callable[[int, Any], None]) -> None:
            numbers = {
                client.submit(_fit, shared.name, job, pure=False, priority=-number): number
                for number, job in enumerate(jobs)
            }
            try:
                ended: Any = as_completed(numbers)  # type: ignore[no-untyped-call]
                while numbers:
                    stop_if_cancelled()
                    for future in ended.next_batch(block=False):
                        receive(numbers[future], future.result())
                        del numbers[future]  # lets the worker forget the model
                    sleep(_POLL_SECONDS)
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


def _fit(name: str, job: Any) -> Any:
    shared: Any = get_worker().plugins[name]
    return shared.fitter.fit(job, threads=1)
