"""The folder that a run writes to. What an earlier run left there is never replaced unasked."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from fleetnet.errors import DivergenceError, InputError
from fleetnet.files import require_writable, set_permissions, write_atomically
from fleetnet.model.model import MODEL_FILE, Model
from fleetnet.model.recipe import Recipe
from fleetnet.workflow.loading import is_path
from fleetnet.workflow.messages import log
from fleetnet.workflow.options import FolderOptions

RECIPE, REPORT = "recipe.toml", "report.html"
SPLIT, PREDICTIONS, TRIALS = "split.toml", "out_of_fold.csv", "trials.csv"
_RESULTS = (MODEL_FILE, RECIPE, REPORT, SPLIT, PREDICTIONS, TRIALS)
_RUNS, _LOCK = Path("runs"), ".fleetnet.lock"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    wants_report: bool

    @property
    def checkpoint(self) -> Path:
        """A folder for the state of unfinished training."""
        return self.path / "unfinished"

    @property
    def has_state(self) -> bool:
        return any(self.checkpoint.glob("state*"))

    def save(self, recipe: Recipe, model: Model | None = None, split: str = "") -> None:
        """Once these are whole, the rest of any earlier run goes, lest the two be mixed."""
        if model is not None:
            model.save(self.path / MODEL_FILE)
        recipe.save(self.path / RECIPE)
        for name in (REPORT, SPLIT, PREDICTIONS, TRIALS, *[MODEL_FILE] * (model is None)):
            (self.path / name).unlink(missing_ok=True)
        if split:
            write_atomically(self.path / SPLIT, split)

    def write_report(self, result: Any, **details: Any) -> None:
        if self.wants_report:
            from fleetnet.reports.report import write_report  # matplotlib is slow to load

            write_report(result, self.path / REPORT, **details)

    def unfinished_recipe(self) -> Recipe | None:
        file = self.checkpoint / RECIPE
        return Recipe.load(file) if file.exists() else None

    @contextmanager
    def checkpointing(self, recipe: Recipe, resume: bool) -> Iterator[Path]:
        """The checkpoint is kept if training is cut short, but not if it could never go on."""
        if not resume:
            self.discard_checkpoint()
        if self.has_state:
            log.info(f"Going on from the checkpoint in {self.path}.")
        else:
            recipe.save(self.checkpoint / RECIPE)
        try:
            yield self.checkpoint / "state"
        except DivergenceError:
            self.discard_checkpoint()
            raise
        finally:
            if not self.has_state:
                self.discard_checkpoint()

    def discard_checkpoint(self) -> None:
        for pattern in ("state*", ".*.partial", RECIPE):
            for file in self.checkpoint.glob(pattern):
                file.unlink()
        with suppress(OSError):  # it is not there, or holds something of the user's
            self.checkpoint.rmdir()


@contextmanager
def run_folder(
    output: FolderOptions, data: Any, job: str = "", resume: bool = False
) -> Iterator[RunFolder]:
    """Claims a folder before any work is done, and leaves none behind if nothing is written."""
    name = "-".join(filter(None, [title_of(data).lstrip(".").partition(".")[0] or "run", job]))
    path = Path(output.out) if output.out else _default(name, resume)
    is_new = output.out is None or not path.exists()
    folder = RunFolder(path, output.report)
    state = path / "trials" if job == "sweep" else folder.checkpoint
    path.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(path):
            if not (output.overwrite or (resume and state.exists())):
                _require_unused(folder, resume)
            _clear_drafts(path)
            with _keeping_permissions(path):
                yield folder
    except KeyboardInterrupt:
        if state.exists() and any(state.iterdir()):
            again = f"`resume=True` `out={path.as_posix()!r}`"
            raise KeyboardInterrupt(f"To go on, repeat it with {again}") from None
        raise
    finally:
        if is_new:
            with suppress(OSError):  # it is not empty
                path.rmdir()
                if output.out is None:
                    _RUNS.rmdir()
    written = [result for result in _RESULTS if (path / result).exists()]
    log.info(f"Wrote {', '.join(written)} to {path}")


def belongs_to_a_run(file: Path) -> bool:
    """Whether it is, or would be taken for, a run's result, its checkpoint or one of its trials."""
    file = file.resolve()
    folder = file.parent
    if folder.name in ("unfinished", "trials"):
        folder = folder.parent
    elif file.name not in (*_RESULTS, _LOCK):
        return False
    return any((folder / sign).exists() for sign in (RECIPE, _LOCK, f"unfinished/{RECIPE}"))


def title_of(data: Any) -> str:
    return Path(data).absolute().name if is_path(data) else ""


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


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system holds the lock, and so lets go of it even if the process is killed."""
    from filelock import FileLock, Timeout  # it is slow to load, and only a run needs it

    lock = FileLock(path / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing to {path}. Wait for it to end, or choose another `out=`."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # on Windows, it is the release that removes the file
            (path / _LOCK).unlink()
        lock.release()


@contextmanager
def _keeping_permissions(path: Path) -> Iterator[None]:
    """Some results are removed before their successors are written, which would lose these."""
    earlier = {path / name: (path / name).stat() for name in _RESULTS if (path / name).exists()}
    for file in earlier:
        require_writable(file)
    try:
        yield
    finally:
        for file in filter(Path.exists, earlier):
            set_permissions(file, earlier[file])


def _require_unused(folder: RunFolder, resume: bool) -> None:
    if folder.has_state:
        raise InputError(
            f"{folder.path} holds an interrupted run. Add `resume=True` to finish it, "
            "`overwrite=True` to start afresh, or choose another `out=`."
        )
    if found := [name for name in _RESULTS if (folder.path / name).exists()]:
        news = f"The run in {folder.path} has finished, so there is nothing to resume. " * resume
        raise InputError(
            f"{news}{folder.path} already holds {found[0]}. Add `overwrite=True` to replace it, "
            "or choose another `out=`."
        )


def _clear_drafts(path: Path) -> None:
    """A killed run can leave them. A read-only folder fails here, before any work is done."""
    for name in _RESULTS:
        for draft in path.glob(f".{name}.*.partial"):
            draft.unlink()
    TemporaryFile(dir=path).close()
