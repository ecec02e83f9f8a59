"""Keeps finished fits on disk, each named by a digest of everything that decided it."""

import inspect
import json
import secrets
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib

from fleetnet.errors import InputError
from fleetnet.files import PathLike, write_atomically
from fleetnet.methods import settings
from fleetnet.methods.activations import as_activation
from fleetnet.studies.study import Fit, Job, Study
from fleetnet.training.model_file import load


class Store:
    def __init__(self, out: PathLike, study: Study, threads: int) -> None:
        self._folder, self._study, self._threads = Path(out) / "trials", study, threads
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"out must be a folder that can be written to: {error}.") from None
        data = study.data, study.splitter.groups, study.splitter.time
        shared = version("fleetnet"), joblib.hash(data, "sha1")
        self._digests = [joblib.hash((shared, division), "sha1") for division in study.divisions]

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
        own_code = sorted(set(_own_code(job.recipe)))
        name = joblib.hash((self._digests[job.division], recipe, own_code), "sha1")
        return self._folder / f"{name}.safetensors", self._folder / f"{name}.diverged"


def _own_code(value: Any) -> Iterator[str]:
    """The source of the modules that define a user's own pieces, which a recipe only names."""
    if isinstance(value, tuple):
        for item in value:
            yield from _own_code(item)
    elif isinstance(value, settings.Setting):
        for kind in type(value).__mro__[:-1]:
            if not kind.__module__.startswith("fleetnet."):
                yield _source(kind.__module__)
        for name, field in settings.field_values(value).items():
            by_name = name == "activation" and isinstance(field, str)
            yield from _own_code(as_activation(field) if by_name else field)


def _source(module: str) -> str:
    try:
        return inspect.getsource(sys.modules[module])
    except (KeyError, OSError, TypeError):  # as in a notebook: what cannot be checked is not reused
        return secrets.token_hex()
