"""`export_onnx`: a model as a file that runs without fleetnet."""

from importlib.util import find_spec
from typing import Any

from fleetnet.errors import InputError
from fleetnet.files import PathLike, write_atomically
from fleetnet.model.model import as_model


def export_onnx(model: Any, path: PathLike) -> None:
    """Writes a model as ONNX.

    The graph has an input for each column of a table, or takes an array's unscaled rows as `X`.
    Its output `prediction` is what `predict` gives and, for classes and labels, `probabilities` is
    what `predict_proba` gives.
    """
    model = as_model(model)
    if len({member.inputs.encoder is None for member in model.members}) > 1:
        raise InputError("Models of tables and of arrays cannot be exported together: export each.")
    if len({tuple(getattr(member.task, "unweighting", ())) for member in model.members}) > 1:
        raise InputError(
            "Models with different class weights cannot be exported together: export each."
        )
    if find_spec("onnx") is None:
        raise InputError("Exporting needs the onnx package: pip install 'fleetnet[onnx]'.")
    from fleetnet.export.onnx_model import to_onnx

    write_atomically(path, to_onnx(model).SerializeToString())
