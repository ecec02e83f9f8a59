"""The folder that a run writes to. What an earlier run left there is never replaced unasked."""

import itertools
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from fleetnet.cli.options import Output
from fleetnet.cli.text import say
from fleetnet.errors import InputError
from fleetnet.training.model import Model
from fleetnet.training.model_file import load
from fleetnet.training.recipe import Recipe

MODEL, RECIPE, REPORT = "model.safetensors", "recipe.toml", "report.html"
SPLIT, PREDICTIONS, TRIALS = "split.toml", "out_of_fold.csv", "trials.csv"
_RESULTS = (MODEL, RECIPE, REPORT, SPLIT, PREDICTIONS, TRIALS)
_RUNS = Path("runs")


def model_file(path: Path) -> Path:
    """A run's folder stands for the model in it."""
    return path / MODEL if path.is_dir() else path


def load_model(path: Path) -> Model:
    return load(model_file(path))


@dataclass(frozen=True)
class RunFolder:
    path: Path
    output: Output
    title: str

    @property
    def checkpoint(self) -> Path:
        """A folder for the state of unfinished training."""
        return self.path / "unfinished"

    @property
    def has_state(self) -> bool:
        return any(self.checkpoint.glob("state*"))

    def save(self, recipe: Recipe, model: Model | None = None) -> None:
        """Once these are whole, the rest of any earlier run goes, lest the two be mixed."""
        if model is not None:
            model.save(self.path / MODEL)
        recipe.save(self.path / RECIPE)
        for name in (REPORT, SPLIT, PREDICTIONS, TRIALS, *[MODEL] * (model is None)):
            (self.path / name).unlink(missing_ok=True)

    def write_report(self, result: Any, **details: Any) -> None:
        if self.output.report:
            from fleetnet.reports.report import write_report

            write_report(result, self.path / REPORT, title=self.title, **details)

    def discard_checkpoint(self) -> None:
        for pattern in ("state*", ".*.partial", RECIPE):
            for file in self.checkpoint.glob(pattern):
                file.unlink()
        with suppress(OSError):  # it is not there, or holds something of the user's
            self.checkpoint.rmdir()


@contextmanager
def run_folder(
    output: Output, source: str, job: str = "", resume: bool = False
) -> Iterator[RunFolder]:
    """Claims a folder before any work is done, and leaves none behind if nothing is written."""
    title = Path(source).absolute().name
    name = "-".join(filter(None, [title.lstrip(".").partition(".")[0] or "run", job]))
    path = output.out or _default(name, resume)
    is_new = output.out is None or not path.exists()
    folder = RunFolder(path, output, title)
    state = path / "trials" if job == "sweep" else folder.checkpoint
    if not (output.overwrite or (resume and state.exists())):
        _require_unused(folder, resume)
    path.mkdir(parents=True, exist_ok=True)
    _clear_drafts(path)
    try:
        yield folder
    except KeyboardInterrupt:
        if state.exists() and any(state.iterdir()):
            again = f"--resume --out {shlex.quote(str(path))}"
            raise KeyboardInterrupt(f"To go on, repeat the command with {again}") from None
        raise
    finally:
        if is_new:
            with suppress(OSError):  # it is not empty
                path.rmdir()
                if output.out is None:
                    _RUNS.rmdir()
    written = [result for result in _RESULTS if (path / result).exists()]
    say(f"Wrote {', '.join(written)} to {path}")


def _default(name: str, resume: bool) -> Path:
    """The first of runs/name, runs/name-2, ... that is free or, to resume, the last in use."""
    _RUNS.mkdir(exist_ok=True)
    last = None
    for number in itertools.count(1):
        path = _RUNS / (name if number == 1 else f"{name}-{number}")
        if resume and last and not path.exists():
            break
        with suppress(FileExistsError):
            path.mkdir()  # in one step, so that two runs cannot take the same
            return path
        last = path
    assert last is not None
    return last


def _require_unused(folder: RunFolder, resume: bool) -> None:
    if folder.has_state:
        raise InputError(
            f"{folder.path} holds an interrupted run. Add --resume to finish it, "
            "--overwrite to start afresh, or choose another --out."
        )
    if found := [name for name in _RESULTS if (folder.path / name).exists()]:
        news = f"The run in {folder.path} has finished, so there is nothing to resume. " * resume
        raise InputError(
            f"{news}{folder.path} already holds {found[0]}. Add --overwrite to replace it, "
            "or choose another --out."
        )


def _clear_drafts(path: Path) -> None:
    """A killed run can leave them. A read-only folder fails here, before any work is done."""
    for name in _RESULTS:
        for draft in path.glob(f".{name}.*.partial"):
            draft.unlink()
    TemporaryFile(dir=path).close()
