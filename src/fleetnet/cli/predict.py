"""`fleetnet predict`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from fleetnet.cli.options import FileFlags, Switch, Threads
from fleetnet.data.dataset import PartName
from fleetnet.workflow.options import FileOptions
from fleetnet.workflow.saved_models import write_predictions


def predict(
    model: Path,
    data: str,
    /,
    *,
    out: Path | None = None,
    overwrite: Switch = False,
    keep: Annotated[tuple[str, ...], Parameter(show_default=False, metavar="COLUMNS")] = (),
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
        part: Which part of a divided data set. By default, its test rows.
    """
    write_predictions(
        model, data, read, out=out, overwrite=overwrite, keep=keep, part=part, threads=threads
    )
