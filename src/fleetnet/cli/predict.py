"""`fleetnet predict`."""

from pathlib import Path

from fleetnet.cli.loading import load_unlabelled, say_notices
from fleetnet.cli.options import Count, Format, Names
from fleetnet.cli.rows import Expected
from fleetnet.cli.run_folder import load_model, model_file
from fleetnet.cli.text import say
from fleetnet.data.dataset import PartName
from fleetnet.errors import InputError

_NOT_CSV = (".xlsx", ".xls", ".parquet", ".json", ".npy", ".npz", ".gz", ".zip", ".safetensors")


def predict(
    model: Path,
    data: str,
    /,
    *,
    out: Path | None = None,
    keep: Names = (),
    part: PartName | None = None,
    threads: Count | None = None,
    form: Format = Format(),
) -> None:
    """Write a model's predictions as CSV, with a row for each row of the data, in order.

    Args:
        model: A model file, or the folder of a run.
        data: A named set, a file or a folder.
        out: The file to write. By default, standard output.
        keep: Columns of a table to copy to the output, separated by commas.
        part: Which part of a divided data set. By default, its test rows.
        threads: The most threads to use. By default, one for each core.
    """
    from fleetnet.cli.spreadsheet import prediction_columns, write_csv

    trained = load_model(model)
    for source in (model_file(model), Path(data)):
        if out is not None and out.exists() and source.exists() and out.samefile(source):
            raise InputError(f"The predictions would replace {source}: choose another --out.")
    if out is not None and out.suffix.lower() in _NOT_CSV:
        raise InputError(f"Predictions are written as CSV: use --out {out.with_suffix('.csv')}.")
    X, kept = load_unlabelled(data, form, keep, part, Expected.by(trained))
    say_notices(trained, X)
    outputs, task = trained.outputs(X, threads=threads), trained.task
    probabilities = task.probabilities(outputs) if hasattr(task, "probabilities") else None
    columns = prediction_columns(task.decode(outputs), probabilities, trained.classes)
    kept = {f"{name}_kept" if name in columns else name: x for name, x in kept.items()}
    write_csv(kept | columns, out)
    if out is not None:
        say(f"Wrote {len(outputs):,} rows to {out}")
