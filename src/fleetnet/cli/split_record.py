"""Remembers which rows a run held out, so that further work on its model tests on the same."""

import tomllib
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

import numpy as np
import tomli_w
from pydantic import TypeAdapter

from fleetnet.cli.holding import Division
from fleetnet.cli.options import Holding
from fleetnet.cli.rows import Rows
from fleetnet.cli.run_folder import MODEL, SPLIT, RunFolder, model_file
from fleetnet.errors import InputError
from fleetnet.files import write_atomically
from fleetnet.training.checkpoint import fingerprint
from fleetnet.training.model import Model

_DOUBT = "which the model's earlier training may have seen"
_SEEN = "which include those that it was trained on, and so flatter it"
_ROWS_SAMPLED = 100


@dataclass(frozen=True)
class _Record:
    flags: Holding
    test_rows: str
    """A digest of the rows that training never saw."""
    data: str = ""
    """A digest of those that the training rows were drawn from."""


def save_split(folder: RunFolder, holding: Holding, rows: Division, model: Model) -> None:
    flags = {name: x for name, x in asdict(holding).items() if x is not None and name != "metric"}
    for name in ("test", "valid"):
        if name in flags and Path(flags[name]).exists():
            flags[name] = str(Path(flags[name]).absolute())
    unseen = _test_digest(rows) if rows.test and not rows.test.doubt else ""
    record = {"data": _data_digest(rows.pool, model), "test_rows": unseen, "flags": flags}
    write_atomically(folder.path / SPLIT, tomli_w.dumps(record))


def as_before(holding: Holding, model: Path) -> Holding:
    """Each flag that was not given is as it was when the model was trained."""
    before = _read(model).flags
    unset = [f.name for f in fields(Holding) if getattr(holding, f.name) is None]
    return replace(holding, **{name: getattr(before, name) for name in unset})


def vetted(rows: Division, model: Model, path: Path) -> Division:
    """Marks test rows that the model at `path` may have been trained on."""
    if rows.test is None:
        return rows
    if not rows.test_is_from_pool:
        return replace(rows, test=marked_if_seen(rows.test, model, path))
    is_same = _read(path).test_rows == _test_digest(rows)
    return rows if is_same else replace(rows, test=replace(rows.test, doubt=_DOUBT))


def marked_if_seen(rows: Rows, model: Model, path: Path) -> Rows:
    """Marks rows that are the very data that the model at `path` was trained from."""
    return replace(rows, doubt=_SEEN) if _read(path).data == _data_digest(rows, model) else rows


def _test_digest(rows: Division) -> str:
    assert rows.test is not None
    y = rows.pool.y
    return fingerprint(rows.test.places, y.astype(str) if y.dtype == object else y)


def _data_digest(rows: Rows, model: Model) -> str:
    """Taken after encoding, it is the same for a table in any format."""
    some = np.arange(0, len(rows), max(1, len(rows) // _ROWS_SAMPLED))
    return f"{len(rows)}-{fingerprint(model.matrix(rows.X[some]))}"


def _read(model: Path) -> _Record:
    path = model_file(model).with_name(SPLIT)
    if model_file(model).name != MODEL or not path.exists():
        return _Record(Holding(), "")
    try:
        return TypeAdapter(_Record).validate_python(tomllib.loads(path.read_text(encoding="utf-8")))
    except ValueError:
        raise InputError(f"{path} is damaged: delete it.") from None
