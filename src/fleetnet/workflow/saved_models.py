"""Puts a saved model to work on a source of data: its predictions, or its score."""

from collections.abc import Sequence
from pathlib import Path

from fleetnet.data.dataset import PartName
from fleetnet.errors import InputError
from fleetnet.evaluation.estimates import Assessment
from fleetnet.files import PathLike
from fleetnet.model.model import model_file
from fleetnet.threads import checked_threads
from fleetnet.workflow.loading import (
    Expected,
    chosen_part,
    find_model,
    load_labelled,
    load_unlabelled,
)
from fleetnet.workflow.messages import log
from fleetnet.workflow.options import FileOptions, ReadOptions, ScoreOptions
from fleetnet.workflow.result import assess_with_loss
from fleetnet.workflow.split_record import SplitRecord
from fleetnet.workflow.spreadsheet import prediction_columns, write_csv

_NOT_CSV = (".xlsx", ".xls", ".parquet", ".json", ".npy", ".npz", ".gz", ".zip", ".safetensors")


def write_predictions(
    model: PathLike,
    data: PathLike,
    read: FileOptions,
    *,
    out: Path | None,
    keep: Sequence[str],
    part: PartName | None,
    threads: int | None,
) -> None:
    """As CSV, with a row for each row of the data. Without `out`, to standard output."""
    trained = find_model(model)
    for source in (model_file(model), Path(data)):
        if out is not None and out.exists() and source.exists() and out.samefile(source):
            raise InputError(f"The predictions would replace {source}: choose another `out=`.")
    if out is not None and out.suffix.lower() in _NOT_CSV:
        raise InputError(
            f"Predictions are written as CSV: use `out={str(out.with_suffix('.csv'))!r}`."
        )
    X, kept = load_unlabelled(data, read, keep, part, Expected.by(trained))
    outputs, task = trained.outputs(X, threads=checked_threads(threads)), trained.task
    probabilities = task.probabilities(outputs) if hasattr(task, "probabilities") else None
    columns = prediction_columns(task.decode(outputs), probabilities, trained.classes)
    kept = {f"{name}_kept" if name in columns else name: x for name, x in kept.items()}
    write_csv(kept | columns, out)
    if out is not None:
        log.info(f"Wrote {len(outputs):,} rows to {out}")


def assess_on(
    model: PathLike,
    data: PathLike,
    read: ReadOptions,
    scoring: ScoreOptions,
    *,
    part: PartName | None,
    threads: int | None,
) -> Assessment:
    trained = find_model(model)
    rows = chosen_part(load_labelled(data, read, scoring, Expected.by(trained)).parts, part)
    rows = SplitRecord.beside(model).marked_if_seen(rows, trained)
    return assess_with_loss(trained, rows, scoring.metric, threads)
