"""`fleetnet export`."""

from pathlib import Path

from fleetnet.cli.options import Switch
from fleetnet.workflow.saved_models import write_onnx


def export(model: Path, file: Path, /, *, overwrite: Switch = False) -> None:
    """Write a model as ONNX.

    Args:
        model: A model file, or the folder of a run.
        file: The file to write, whose name ends in .onnx.
        overwrite: Replace that file even if fleetnet did not export it.
    """
    write_onnx(model, file, overwrite=overwrite)
