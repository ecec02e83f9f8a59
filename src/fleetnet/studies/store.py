"""Keeps finished fits on disk, each named by a digest of everything that decided it."""

import inspect
import json
import secrets
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib

from fleetnet.data.dataset import Dataset
from fleetnet.errors import InputError
from fleetnet.files import PathLike, write_atomically
from fleetnet.methods import settings
from fleetnet.model.model import load
from fleetnet.studies.study import Fit, Job, Study


class Store:
    def __init__(self, out: PathLike, study: Study, threads: int) -> None:
        self._folder, self._study, self._threads = Path(out) / "trials", study, threads
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"out must be a folder that can be written to: {error}.") from None
        shared = version("fleetnet"), joblib.hash(_arrays(study.data), "sha1")
        self._digests = []
        for train, held, role in study.splits:
            other = held and (held.rows, _arrays(held) if study.rows_of(held) is None else None)
            self._digests.append(joblib.hash((shared, train.rows, other, role), "sha1"))

    def find(self, job: Job) -> Fit | None:
        model_file, failure_file = self._files(job)
        if failure_file.exists():
            return Fit(None, failure=failure_file.read_text(encoding="utf-8"))
        try:
            model = load(model_file)
        except InputError:  # missing or damaged: either way, it is trained again
            return None
        return self._study.recall(model, job, self._threads)

    def keep(self, job: Job, fit: Fit) -> None:
        model_file, failure_file = self._files(job)
        if fit.model is None:
            write_atomically(failure_file, fit.failure)
        else:
            fit.model.save(model_file)

    def _files(self, job: Job) -> tuple[Path, Path]:
        recipe = json.dumps(job.recipe.to_data(), sort_keys=True)
        # A recipe only names the user's own pieces, so their source must be digested too.
        own = (base for kind in settings.own_classes(job.recipe) for base in kind.__mro__[:-1])
        own_code = sorted({_source(x.__module__) for x in own if not settings.is_built_in(x)})
        name = joblib.hash((self._digests[job.split], recipe, own_code), "sha1")
        return self._folder / f"{name}.safetensors", self._folder / f"{name}.diverged"


def _arrays(data: Dataset) -> tuple[Any, ...]:
    return data.X, data.y, data.weights, data.groups, data.time, data.names.columns


def _source(module: str) -> str:
    try:
        return inspect.getsource(sys.modules[module])
    except (KeyError, OSError, TypeError):  # as in a notebook: what cannot be checked is not reused
        return secrets.token_hex()
