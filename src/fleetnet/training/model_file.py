"""The model file. It holds arrays and plain data only, so loading one never runs code from it."""

from dataclasses import asdict
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.files import PathLike
from fleetnet.training.archive import read_archive, write_archive
from fleetnet.training.history import History
from fleetnet.training.inputs import Inputs, Scaling
from fleetnet.training.model import Model
from fleetnet.training.network import Network, Tensor
from fleetnet.training.recipe import Recipe
from fleetnet.training.tasks import Classification, MultiLabel, Regression, Task


def save(model: Model, path: PathLike) -> None:
    arrays = _scaling_arrays("inputs", model.inputs.scaling)
    arrays |= _scaling_arrays("targets", getattr(model.task, "scaling", None))
    for number, network in enumerate(model.networks):
        for tensor in network.tensors:
            arrays |= _tensor_arrays(f"{number}.{tensor.key}", tensor)
    description = {
        "recipe": model.recipe.to_data(),
        "input_shape": list(model.inputs.shape),
        "task": _describe_task(model.task),
        "histories": [asdict(history) for history in model.histories],
    }
    write_archive(path, "model", description, arrays)


def load(path: PathLike) -> Model:
    """Reads a model that `Model.save` or the command wrote."""
    description, arrays = read_archive(path, "model")
    try:
        recipe = Recipe.from_data(description["recipe"])
        inputs = Inputs(tuple(description["input_shape"]), _read_scaling("inputs", arrays))
        histories = [History(**history) for history in description["histories"]]
        networks = [Network(recipe.layers, inputs.shape, recipe.dtype) for _ in histories]
        for number, network in enumerate(networks):
            for tensor in network.tensors:
                _read_tensor(f"{number}.{tensor.key}", tensor, arrays)
        return Model(recipe, inputs, _read_task(description["task"], arrays), networks, histories)
    except InputError as error:
        raise InputError(f"Cannot load {path}. {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged: its parts do not fit together ({error!r}).") from None


def _tensor_arrays(name: str, tensor: Tensor) -> dict[str, Array]:
    """A pruned tensor is stored as the weights that remain, and a bit for each place."""
    if tensor.mask is None:
        return {name: tensor.values.reshape(tensor.declared.shape)}
    kept = tensor.mask != 0
    return {name: tensor.values[kept], f"{name}.kept": np.packbits(kept)}


def _read_tensor(name: str, tensor: Tensor, arrays: dict[str, Array]) -> None:
    values = tensor.values
    if f"{name}.kept" in arrays:
        kept = np.unpackbits(arrays[f"{name}.kept"], count=values.size).reshape(values.shape) == 1
        values[kept] = arrays[name]
        tensor.prune(kept)
    else:
        values[...] = arrays[name].reshape(values.shape)


def _scaling_arrays(name: str, scaling: Scaling | None) -> dict[str, Array]:
    return {} if scaling is None else {f"{name}.scaling": np.stack(scaling)}


def _read_scaling(name: str, arrays: dict[str, Array]) -> Scaling | None:
    return Scaling(*arrays[f"{name}.scaling"]) if f"{name}.scaling" in arrays else None


def _describe_task(task: Task) -> dict[str, Any]:
    described: dict[str, Any] = {"name": task.name, "outputs": task.outputs}
    if isinstance(task, MultiLabel | Regression):
        return described | {"flat": task.flat}
    assert isinstance(task, Classification)
    classes = task.classes
    if classes.dtype == object:  # NumPy knows how to write dates and its own scalars as text
        typed = np.array(classes.tolist())
        is_date = hasattr(classes[0], "isoformat")
        classes = classes.astype("datetime64") if is_date else typed
        if classes.dtype == object or classes.ndim != 1:
            raise InputError("Only labels that are text, numbers or dates can be saved.")
    labels = classes.tolist() if classes.dtype.kind in "biufU" else classes.astype(str).tolist()
    as_objects = task.classes.dtype == object
    return described | {"classes": labels, "dtype": classes.dtype.str, "objects": as_objects}


def _read_task(described: dict[str, Any], arrays: dict[str, Array]) -> Task:
    name, outputs = described["name"], described["outputs"]
    if name == "classification":
        classes = np.array(described["classes"], described["dtype"])
        return Classification(outputs, classes.astype(object) if described["objects"] else classes)
    if name == "multilabel":
        return MultiLabel(outputs, described["flat"])
    return Regression(outputs, described["flat"], _read_scaling("targets", arrays))
