"""`fleetnet export`."""

from pathlib import Path

from fleetnet.cli.run_folder import load_model
from fleetnet.cli.text import say
from fleetnet.errors import InputError


def export(model: Path, file: Path, /) -> None:
    """Write a model as ONNX.

    Args:
        model: A model file, or the folder of a run.
        file: The file to write, whose name ends in .onnx.
    """
    if file.suffix.lower() != ".onnx":
        raise InputError(f"The name of the file to write must end in .onnx, unlike {file}.")
    from fleetnet.reports.export import export_onnx

    export_onnx(load_model(model), file)
    say(f"Wrote {file}")
