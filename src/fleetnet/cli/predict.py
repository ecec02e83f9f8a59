"""`fleetnet predict`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fleetnet.cli.options import FileFlags, Switch, Threads
from fleetnet.data.dataset import PartName
from fleetnet.workflow.options import FileOptions
from fleetnet.workflow.saved_models import Answers, write_predictions


def predict(
    model: Path,
    data: str,
    /,
    *,
    out: Path | None = None,
    overwrite: Switch = False,
    keep: Annotated[tuple[str, ...], Parameter(show_default=False, metavar="COLUMNS")] = (),
    interval: Annotated[float | None, Parameter(metavar="LEVEL")] = None,
    explain: Annotated[int | None, Parameter(metavar="N")] = None,
    threshold: Annotated[float | None, Parameter(metavar="PROBABILITY")] = None,
    part: PartName | None = None,
    threads: Threads = None,
    read: FileFlags = FileOptions(),
) -> None:
    """Write a model's predictions as CSV, with a row for each row of the data, in order.

    Args:
        model: A model file, or the folder of a run.
        data: A named set, a file or a folder.
        out: The file to write. By default, standard output.
        overwrite: Replace that file even if it does not hold earlier predictions.
        keep: Columns of a table to copy to the output, separated by commas.
        interval: Add the ends between which this share of targets lies, such as 0.9.
        explain: Add the N columns that moved each prediction most, and by how much.
        threshold: Predict the second of two classes from this probability, not the model's own.
        part: Which part of a divided data set. By default, its test rows.
    """
    answers = Answers(interval, explain, threshold)
    write_predictions(
        model,
        data,
        read,
        answers,
        out=out,
        overwrite=overwrite,
        keep=keep,
        part=part,
        threads=threads,
    )
