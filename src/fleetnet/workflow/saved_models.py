"""Puts a saved model to work: its predictions, its score, or its export."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fleetnet.data.arrays import require_count
from fleetnet.data.dataset import PartName
from fleetnet.errors import InputError
from fleetnet.evaluation.estimates import Assessment
from fleetnet.export.onnx_file import export_onnx
from fleetnet.files import PathLike, is_stream
from fleetnet.methods.thresholds import deciding_at
from fleetnet.model.intervals import predict_interval
from fleetnet.model.model import Model, model_file
from fleetnet.notices import muted
from fleetnet.terminal import printable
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
from fleetnet.workflow.output_files import holds_predictions, is_our_onnx, require_replaceable
from fleetnet.workflow.reasons import reason_columns
from fleetnet.workflow.result import assess_with_loss
from fleetnet.workflow.split_record import SplitRecord
from fleetnet.workflow.spreadsheet import prediction_columns, write_csv

_NOT_CSV = (".xlsx", ".xls", ".parquet", ".json", ".npy", ".npz", ".gz", ".zip", ".safetensors")


class Answers(NamedTuple):
    """What is asked of a model, beyond its usual predictions."""

    interval: float | None = None
    explain: int | None = None
    threshold: float | None = None


def write_predictions(
    model: PathLike,
    data: PathLike,
    read: FileOptions,
    answers: Answers,
    *,
    out: Path | None,
    overwrite: bool,
    keep: Sequence[str],
    part: PartName | None,
    threads: int | None,
) -> None:
    """As CSV, with a row for each row of the data. Without `out`, to standard output."""
    trained = find_model(model)
    if out is not None and out.suffix.lower() in _NOT_CSV:
        raise InputError(
            f"Predictions are written as CSV: use `out={out.with_suffix('.csv').as_posix()!r}`."
        )
    X, kept = load_unlabelled(data, read, keep, part, Expected.by(trained))
    if out is not None:
        is_ours = partial(holds_predictions, model=trained, kept=kept)
        require_replaceable(out, [model_file(model), Path(data).expanduser()], is_ours, overwrite)
    columns = _answer_columns(trained, X, answers, checked_threads(threads))
    kept = {f"{name}_kept" if name in columns else name: x for name, x in kept.items()}
    columns = kept | columns
    if sys.stdout.isatty() if out is None else out.is_char_device():
        columns = {printable(name): _for_a_terminal(x) for name, x in columns.items()}
    write_csv(columns, out)
    if out is not None:
        log.info(f"Wrote {X.shape[0]:,} rows to {out}")


def _answer_columns(model: Model, X: Any, answers: Answers, threads: int) -> dict[str, Any]:
    task, matrices = deciding_at(model.task, answers.threshold), model.matrices(X)
    outputs = model.mean_outputs(matrices, threads)
    probabilities = task.probabilities(outputs) if hasattr(task, "probabilities") else None
    columns = prediction_columns(
        task.decode(outputs), probabilities, model.classes, task.output_names
    )
    suffixes = [
        name.removeprefix("prediction") for name in columns if name.startswith("prediction")
    ]
    if answers.interval is not None:
        ends = predict_interval(model.intervals, task, matrices, outputs, answers.interval, threads)
        lows, highs = (end.reshape(outputs.shape).T for end in ends)
        for suffix, low, high in zip(suffixes, lows, highs, strict=True):
            columns |= {f"low{suffix}": low, f"high{suffix}": high}
    if answers.explain is not None:
        require_count(answers.explain, "`explain=`")
        with muted():
            explanation = model.explain(X, threads=threads)
        columns |= reason_columns(explanation, answers.explain, suffixes)
    return columns


def _for_a_terminal(column: Any) -> Any:
    cells = column.to_list() if hasattr(column, "to_list") else column
    if not any(isinstance(cell, str) and cell != printable(cell) for cell in cells):
        return column
    return [None if cell is None else printable(cell) for cell in cells]


def write_onnx(model: PathLike, out: Path, *, overwrite: bool) -> None:
    if out.suffix.lower() != ".onnx" and not is_stream(out):
        raise InputError(f"The name of the file to write must end in .onnx, unlike {out}.")
    require_replaceable(out, [model_file(model)], is_our_onnx, overwrite)
    export_onnx(find_model(model), out)
    log.info(f"Wrote {out}")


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
