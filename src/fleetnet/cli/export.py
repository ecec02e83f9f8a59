"""`fleetnet export`."""

from pathlib import Path

from fleetnet.errors import InputError
from fleetnet.export.onnx_file import export_onnx
from fleetnet.workflow.loading import find_model
from fleetnet.workflow.messages import log


def export(model: Path, file: Path, /) -> None:
    """Write a model as ONNX.

    Args:
        model: A model file, or the folder of a run.
        file: The file to write, whose name ends in .onnx.
    """
    if file.suffix.lower() != ".onnx":
        raise InputError(f"The name of the file to write must end in .onnx, unlike {file}.")
    export_onnx(find_model(model), file)
    log.info(f"Wrote {file}")
