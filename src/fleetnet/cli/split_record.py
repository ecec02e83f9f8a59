"""Remembers which rows a run held out, so that further work on its model tests on the same."""

import tomllib
from dataclasses import asdict, fields, replace
from pathlib import Path

import tomli_w
from pydantic import TypeAdapter

from fleetnet.cli.holding import Division
from fleetnet.cli.options import Holding
from fleetnet.cli.run_folder import MODEL, SPLIT, RunFolder, model_file
from fleetnet.errors import InputError
from fleetnet.files import write_atomically
from fleetnet.training.checkpoint import fingerprint

_DOUBT = "which the model's earlier training may have seen"


def save_split(folder: RunFolder, holding: Holding, rows: Division) -> None:
    flags = {name: x for name, x in asdict(holding).items() if x is not None and name != "metric"}
    for name in ("test", "valid"):
        if name in flags and Path(flags[name]).exists():
            flags[name] = str(Path(flags[name]).absolute())
    unseen = _digest(rows) if rows.test and not rows.test.doubt else ""
    write_atomically(folder.path / SPLIT, tomli_w.dumps({"test_rows": unseen, "flags": flags}))


def as_before(holding: Holding, model: Path) -> Holding:
    """Each flag that was not given is as it was when the model was trained."""
    before = _read(model)[1]
    unset = [f.name for f in fields(Holding) if getattr(holding, f.name) is None]
    return replace(holding, **{name: getattr(before, name) for name in unset})


def vetted(rows: Division, model: Path) -> Division:
    """Marks test rows that were taken from the data, unless they are those of the model's run."""
    if rows.test is None or not rows.test_is_from_pool:
        return rows
    is_same = _read(model)[0] == _digest(rows)
    return rows if is_same else replace(rows, test=replace(rows.test, doubt=_DOUBT))


def _digest(rows: Division) -> str:
    assert rows.test is not None
    y = rows.pool.y
    return fingerprint(rows.test.places, y.astype(str) if y.dtype == object else y)


def _read(model: Path) -> tuple[str, Holding]:
    path = model_file(model).with_name(SPLIT)
    if model_file(model).name != MODEL or not path.exists():
        return "", Holding()
    try:
        record = tomllib.loads(path.read_text(encoding="utf-8"))
        return record["test_rows"], TypeAdapter(Holding).validate_python(record["flags"])
    except (KeyError, ValueError):
        raise InputError(f"{path} is damaged: delete it.") from None
