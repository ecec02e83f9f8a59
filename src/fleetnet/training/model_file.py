"""The model file. It holds arrays and plain data only, so loading one never runs code from it."""

from contextlib import suppress
from dataclasses import asdict
from math import prod
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.files import PathLike
from fleetnet.methods.layers import Output
from fleetnet.training.archive import read_archive, write_archive
from fleetnet.training.history import History
from fleetnet.training.inputs import Inputs, Scaling
from fleetnet.training.model import Model
from fleetnet.training.network import Network, Tensor
from fleetnet.training.recipe import Recipe
from fleetnet.training.tasks import Classification, MultiLabel, Regression, Task

_WIDEST_LABEL = 16  # bytes; text is stored without a width
_MISFITS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


def save(model: Model, path: PathLike) -> None:
    arrays = _scaling_arrays("inputs", model.inputs.scaling)
    arrays |= _scaling_arrays("targets", getattr(model.task, "scaling", None))
    for number, network in enumerate(model.networks):
        for tensor in network.tensors:
            arrays |= _tensor_arrays(f"{number}.{tensor.key}", tensor)
    description = {
        "recipe": model.recipe.to_data(),
        "input_shape": list(model.inputs.shape),
        "input_names": model.inputs.names,
        "input_level": model.inputs.level,
        "task": _describe_task(model.task),
        "histories": [asdict(history) for history in model.histories],
    }
    if model.encoder is not None:
        description["encoder"], knots = model.encoder.to_data()
        arrays |= knots
    write_archive(path, "model", description, arrays)


def load(path: PathLike) -> Model:
    """Reads a model that `Model.save` or the command wrote."""
    description, arrays = read_archive(path, "model")
    try:
        return _read_model(description, arrays)
    except InputError as error:
        raise InputError(f"Cannot load {path}. {error}") from None
    except _MISFITS as error:
        raise InputError(f"{path} is damaged: its parts do not fit together ({error!r}).") from None


def _read_model(description: dict[str, Any], arrays: dict[str, Array]) -> Model:
    recipe = Recipe.from_data(description["recipe"])
    _require(recipe.loss and not isinstance(recipe.layers[-1], Output), "the recipe")
    inputs = _read_inputs(description, arrays)
    shape = inputs.shape
    histories = [History(**history) for history in description["histories"]]
    _require(histories, "the number of networks")
    networks = []
    for number in range(len(histories)):
        networks.append(Network(recipe.layers, shape, recipe.dtype))
        for tensor in networks[-1].tensors:
            _read_tensor(f"{number}.{tensor.key}", tensor, arrays)
    task = _read_task(description["task"], arrays, prod(networks[0].shapes[-1]))
    model = Model(recipe, inputs, task, networks, histories)
    if "encoder" in description:
        from fleetnet.data.encoding import Encoder

        model.encoder = Encoder.from_data(description["encoder"], arrays)
        _require(shape == (len(model.encoder.categories),), "the encoding")
    return model


def _read_inputs(description: dict[str, Any], arrays: dict[str, Array]) -> Inputs:
    shape = tuple(description["input_shape"])
    _require(shape and all(type(n) is int and n > 0 for n in shape), "the shape of the inputs")
    names, level = description.get("input_names"), description.get("input_level")
    return Inputs(
        shape,
        _read_scaling("inputs", arrays, prod(shape)),
        None if names is None else tuple(map(str, names)),
        None if level is None else float(level),
    )


def _tensor_arrays(name: str, tensor: Tensor) -> dict[str, Array]:
    """A pruned tensor is stored as the weights that remain, and a bit for each place."""
    if tensor.mask is None:
        return {name: tensor.values.reshape(tensor.declared.shape)}
    kept = tensor.mask != 0
    return {name: tensor.values[kept], f"{name}.kept": np.packbits(kept)}


def _read_tensor(name: str, tensor: Tensor, arrays: dict[str, Array]) -> None:
    values = tensor.values
    if f"{name}.kept" in arrays:
        _require(arrays[f"{name}.kept"].size == -(-values.size // 8), f"the pruning of {name}")
        kept = np.unpackbits(arrays[f"{name}.kept"], count=values.size).reshape(values.shape) == 1
        values[kept] = arrays[name]
        tensor.prune(kept)
    else:
        values[...] = arrays[name].reshape(values.shape)


def _scaling_arrays(name: str, scaling: Scaling | None) -> dict[str, Array]:
    return {} if scaling is None else {f"{name}.scaling": np.stack(scaling)}


def _read_scaling(name: str, arrays: dict[str, Array], width: int) -> Scaling | None:
    if (stored := arrays.get(f"{name}.scaling")) is None:
        return None
    sound = stored.shape == (2, width) and np.isfinite(stored).all() and stored[1].min() > 0
    _require(sound, f"the scaling of the {name}")
    return Scaling(*stored.astype(np.float64))


def _describe_task(task: Task) -> dict[str, Any]:
    described: dict[str, Any] = {"name": task.name, "outputs": task.outputs}
    if isinstance(task, MultiLabel | Regression):
        return described | {"flat": task.flat}
    assert isinstance(task, Classification)
    with suppress(*_MISFITS):
        labels = _describe_labels(task.classes)
        if np.array_equal(_read_labels(labels), task.classes):  # or the file would be of no use
            return described | labels | {"normalizes": task.normalizes}
    raise InputError(
        "Only labels that are text, numbers or dates without a time zone can be saved, "
        f"not {task.classes[0]!r}: train on y.astype(str), or pickle the model."
    )


def _describe_labels(classes: Array) -> dict[str, Any]:
    as_objects = classes.dtype == object
    if as_objects:  # NumPy knows how to write dates and its own scalars as text
        is_date = hasattr(classes[0], "isoformat") and not getattr(classes[0], "tzinfo", None)
        classes = classes.astype("datetime64") if is_date else np.array(classes.tolist())
    kind = classes.dtype.kind
    plain = classes if kind in "biufU" else classes.astype(np.int64 if kind == "m" else str)
    dtype = kind if kind in "SU" else classes.dtype.str
    return {"classes": plain.tolist(), "dtype": dtype, "objects": as_objects}


def _read_labels(described: dict[str, Any]) -> Array:
    dtype = np.dtype(described["dtype"])
    _require(dtype.itemsize <= _WIDEST_LABEL, "the labels' type")
    classes = np.array(described["classes"], dtype)
    _require(classes.ndim == 1, "the number of classes")
    return classes.astype(object) if described["objects"] else classes


def _read_task(described: dict[str, Any], arrays: dict[str, Array], outputs: int) -> Task:
    name = described["name"]
    _require(described["outputs"] == outputs, "the number of outputs")
    if name == "classification":
        classes = _read_labels(described)
        _require(len(classes) == max(outputs, 2), "the number of classes")
        return Classification(outputs, classes, bool(described["normalizes"]))
    if name == "multilabel":
        return MultiLabel(outputs, described["flat"])
    return Regression(outputs, described["flat"], _read_scaling("targets", arrays, outputs))


def _require(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"{part} does not fit")
