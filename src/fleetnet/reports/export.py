"""`export_onnx`: a model as a file that runs without fleetnet."""

from importlib.util import find_spec

from fleetnet.errors import InputError
from fleetnet.files import PathLike, write_atomically
from fleetnet.studies.averaging import Ensemble
from fleetnet.training.model import Model


def export_onnx(model: Model | Ensemble, path: PathLike) -> None:
    """Writes a model over arrays as ONNX.

    The graph's input `X` takes unscaled rows. Its output `prediction` is what `predict` gives and,
    for classes and labels, `probabilities` is what `predict_proba` gives.
    """
    models = model.models if isinstance(model, Ensemble) else [model]
    if not isinstance(models[0], Model):
        raise InputError(
            f"export_onnx takes a fleetnet model, not {type(model).__name__}. "
            "For a fitted estimator, pass its model_."
        )
    if any(member.encoder is not None for member in models):
        raise InputError(
            "This model reads a table's text and dates itself, which ONNX cannot do. Serve it with "
            "fleetnet.load, or train on an array of numbers, without an encoding, and export that."
        )
    if find_spec("onnx") is None:
        raise InputError("Exporting needs the onnx package: pip install 'fleetnet[onnx]'.")
    from fleetnet.reports.onnx_model import to_onnx

    write_atomically(path, to_onnx(models).SerializeToString())
