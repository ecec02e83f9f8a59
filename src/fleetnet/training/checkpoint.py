"""Keeps a run's state on disk, so that it can end as if it had never been interrupted."""

from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter
from typing import Any

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.files import write_atomically
from fleetnet.methods import settings
from fleetnet.model.archive import pack_archive, unpack_archive
from fleetnet.model.history import History
from fleetnet.model.recipe import Recipe
from fleetnet.training.descent import Descent
from fleetnet.training.loop import Run

_TIME_BETWEEN_SAVES = 50
"""In units of the time that one takes, so that saving costs about 2% of a run."""


class Checkpoint:
    """Restores a run from `path` if that exists, and joins its callbacks to keep it current.

    `identity` describes the recipe and the data, which must be the same when the run goes on.
    """

    def __init__(self, path: Path, run: Run, method: Descent, identity: dict[str, Any]) -> None:
        # Holding the run as well would make a cycle, which keeps its data in memory.
        self._path, self._method, self._identity = path, method, identity
        self._due = 0.0
        self._own_reason = ""
        self._origin: dict[str, int] = {}
        if path.exists():
            self._restore(run)
        run.callbacks = [self._note_reason, *run.callbacks, self._save_if_due]

    def _note_reason(self, run: Run) -> None:
        """A run that a callback stops is only paused, unlike one that its recipe stops."""
        self._own_reason = run.history.stop_reason

    def _save_if_due(self, run: Run) -> None:
        began = perf_counter()
        if began < self._due and not run.stopped:
            return
        optimizer = self._method.updates.optimizer.tabulated(run.epochs)
        description = {
            **self._identity,
            **self._origin,
            "history": asdict(replace(run.history, stop_reason=self._own_reason)),
            "optimizer": settings.to_data(optimizer),
            "steps": self._method.steps_taken,
            "loss_limit": run.loss_limit,
        }
        best = {f"best.{index}": values for index, values in enumerate(run.best)}
        write_atomically(
            self._path, pack_archive("checkpoint", description, self._live_arrays() | best)
        )
        self._due = began + _TIME_BETWEEN_SAVES * (perf_counter() - began)

    def _restore(self, run: Run) -> None:
        saved, arrays = unpack_archive(self._path.read_bytes(), "checkpoint", str(self._path))
        # Read and written again, an older recipe gains the settings that have been added since.
        saved["settings"] = Recipe.from_data(saved["settings"]).to_data()
        for part, present in self._identity.items():
            if saved.get(part) != present:
                raise InputError(
                    f"The checkpoint {self._path} comes from a run with other {part}. "
                    "Repeat that run's settings, or delete the file to start afresh."
                )
        for name, array in self._live_arrays().items():
            array[...] = arrays.pop(name)
        # A run goes on by the rules of the format that it began in, however often it is resumed.
        self._origin = {"begun_in": saved.get("begun_in", saved["format"])}
        run.best = [arrays[f"best.{index}"] for index in range(len(arrays))]
        run.history, run.loss_limit = History(**saved["history"]), saved["loss_limit"]
        self._method.updates.optimizer = settings.from_data(saved["optimizer"])
        self._method.steps_taken = saved["steps"]

    def _live_arrays(self) -> dict[str, Array]:
        method, state = self._method, self._method.updates.state
        arrays = {
            f"{tensor.key}.{slot}": array
            for tensor in method.learner.network.tensors
            for slot, array in enumerate([tensor.values, *state.get(tensor, ())])
        }
        if method.learner is not method.objective:
            arrays |= {f"{t.key}.average": t.values for t in method.objective.network.tensors}
        return arrays
