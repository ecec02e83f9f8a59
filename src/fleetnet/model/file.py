"""The model file. It holds arrays and plain data only, so loading one never runs code from it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from math import isclose, prod
from typing import Any, TypeAlias

import numpy as np

from fleetnet.data.scaling import Scaling
from fleetnet.data.tasks import Classification, MultiLabel, Regression, Task
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.methods.layers import Output
from fleetnet.methods.thresholds import deciding_at
from fleetnet.model.archive import pack_archive, unpack_archive
from fleetnet.model.history import History
from fleetnet.model.inputs import Inputs
from fleetnet.model.intervals import Intervals, Scores, Spread
from fleetnet.model.member import Member, require_alike
from fleetnet.model.network import Network, Tensor
from fleetnet.model.recipe import Recipe

_WIDEST_LABEL = 16  # bytes; text is stored without a width
_MISFITS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


Description: TypeAlias = dict[str, Any]
NamedArrays: TypeAlias = dict[str, Array]


def write_model(
    members: Sequence[Member],
    portfolio_recipe: Recipe | None,
    threshold: float | None = None,
    intervals: Intervals | None = None,
) -> bytes:
    """Members that read their rows in the same way share one entry of `inputs`."""
    inputs = list(dict.fromkeys(member.inputs for member in members))
    sections = {
        "inputs": [_write_inputs(each) for each in inputs],
        "members": [_write_member(member, inputs.index(member.inputs)) for member in members],
    }
    if intervals is not None:
        sections["scores"] = list(map(_write_scores, intervals.scores))
        sections["spread"] = [_write_spread(intervals.spread)] if intervals.spread else []
    description: Description = {
        name: [entry for entry, _ in entries] for name, entries in sections.items()
    }
    if portfolio_recipe is not None:
        description["portfolio_recipe"] = portfolio_recipe.to_data()
    if threshold is not None:
        description["threshold"] = threshold
    arrays = {
        f"{name}.{number}/{key}": array
        for name, entries in sections.items()
        for number, (_, own) in enumerate(entries)
        for key, array in own.items()
    }
    return pack_archive("model", description, arrays)


def read_model(content: bytes, name: str) -> dict[str, Any]:
    """The fields of a `Model`."""
    description, arrays = unpack_archive(content, "model", name)
    if description["format"] == 1:
        description, arrays = _from_format_1(description, arrays)

    def entries(section: str) -> Iterator[tuple[Description, NamedArrays]]:
        for number, entry in enumerate(description[section]):
            prefix = f"{section}.{number}/"
            yield (
                entry,
                {k.removeprefix(prefix): x for k, x in arrays.items() if k.startswith(prefix)},
            )

    try:
        inputs = [_read_inputs(*entry) for entry in entries("inputs")]
        members = [_read_member(*entry, inputs) for entry in entries("members")]
        _require(isclose(sum(member.weight for member in members), 1), "the members' weights")
        require_alike(members)
        recipe = description.get("portfolio_recipe")
        fields: dict[str, Any] = {"members": members}
        fields["portfolio_recipe"] = recipe and Recipe.from_data(recipe)
        if "threshold" in description:
            fields["threshold"] = deciding_at(members[0].task, description["threshold"]).threshold
        if "scores" in description:
            scores = [_read_scores(*entry) for entry in entries("scores")]
            _require(len(scores) == members[0].task.outputs, "the number of intervals")
            spreads = [_read_spread(*entry, len(scores)) for entry in entries("spread")]
            fields["intervals"] = Intervals(scores, *spreads)
    except InputError as error:
        raise InputError(f"Cannot load {name}. {error}") from None
    except _MISFITS as error:
        raise InputError(f"{name} is damaged: its parts do not fit together ({error!r}).") from None
    return fields


def _from_format_1(
    description: Description, arrays: NamedArrays
) -> tuple[Description, NamedArrays]:
    """It held one member and its inputs, side by side under the names that they still have."""
    sections = {"inputs": [description], "members": [description | {"inputs": 0, "weight": 1}]}
    return sections, {f"{name}.0/{key}": x for name in sections for key, x in arrays.items()}


def _write_inputs(inputs: Inputs) -> tuple[Description, NamedArrays]:
    arrays = _scaling_arrays("inputs", inputs.scaling)
    if inputs.bounds is not None:
        # Pixels all have the same.
        is_shared = (inputs.bounds == inputs.bounds[:, :1]).all()
        arrays["inputs.bounds"] = inputs.bounds[:, :1] if is_shared else inputs.bounds
    if inputs.background is not None:
        arrays["inputs.background"] = inputs.background
    description: Description = {
        "input_shape": list(inputs.shape),
        "input_names": inputs.names,
        "input_level": inputs.level,
        "scales_bytes": inputs.scales_bytes,
    }
    if inputs.encoder is not None:
        description["encoder"], knots = inputs.encoder.to_data()
        arrays |= knots
    return description, arrays


def _read_inputs(description: Description, arrays: NamedArrays) -> Inputs:
    shape, encoder = tuple(description["input_shape"]), None
    _require(shape and all(type(n) is int and n > 0 for n in shape), "the shape of the inputs")
    if "encoder" in description:
        from fleetnet.data.columns.encoder import Encoder  # Arrow is slow to load

        encoder = Encoder.from_data(description["encoder"], arrays)
        _require(shape == (len(encoder.categories),), "the encoding")
    names, level = description.get("input_names"), description.get("input_level")
    bounds, background = arrays.get("inputs.bounds"), arrays.get("inputs.background")
    _require(background is None or background.shape[1] >= prod(shape), "the background")
    return Inputs(
        shape,
        _read_scaling("inputs", arrays, prod(shape)),
        None if names is None else tuple(map(str, names)),
        None if level is None else float(level),
        bool(description.get("scales_bytes")),
        encoder,
        None if bounds is None else np.broadcast_to(bounds, (2, prod(shape))),
        background=background,
    )


def _write_member(member: Member, inputs: int) -> tuple[Description, NamedArrays]:
    arrays = _scaling_arrays("targets", getattr(member.task, "scaling", None))
    if (floor := getattr(member.task, "floor", None)) is not None:
        arrays["targets.floor"] = floor
    for number, network in enumerate(member.networks):
        for tensor in network.tensors:
            if number == 0 or tensor not in member.networks[0].tensors:
                arrays |= _tensor_arrays(f"{number}.{tensor.key}", tensor)
    description = {
        "recipe": member.recipe.to_data(),
        "weight": float(member.weight),
        "inputs": inputs,
        "task": _describe_task(member.task),
        "histories": [asdict(history) for history in member.histories],
    }
    return description, arrays


def _read_member(description: Description, arrays: NamedArrays, all_inputs: list[Inputs]) -> Member:
    recipe, inputs = Recipe.from_data(description["recipe"]), all_inputs[description["inputs"]]
    _require(recipe.loss and not isinstance(recipe.layers[-1], Output), "the recipe")
    histories = [History(**history) for history in description["histories"]]
    networks = [Network(recipe.layers, inputs.shape, recipe.dtype) for _ in histories]
    for number, network in enumerate(networks):
        for place, tensor in enumerate(network.tensors):
            name = f"{number}.{tensor.key}"
            if number and name not in arrays and not tensor.declared.is_trained:
                network.tensors[place] = networks[0].tensors[place]  # a shared one is stored once
            else:
                _read_tensor(name, tensor, arrays)
    task = _read_task(description["task"], arrays, prod(networks[0].shapes[-1]))
    return Member(recipe, inputs, task, networks, histories, float(description["weight"]))


def _write_scores(scores: Scores) -> tuple[Description, NamedArrays]:
    description = {"rows": scores.rows, "independent_rows": scores.independent_rows}
    return description, {"quantiles": scores.quantiles}


def _read_scores(description: Description, arrays: NamedArrays) -> Scores:
    scores = Scores(arrays["quantiles"], **description)
    is_rising = scores.quantiles.ndim == 1 and np.diff(scores.quantiles).min() >= 0
    _require(is_rising and min(scores.rows, scores.independent_rows) > 0, "the residuals' scores")
    return scores


def _write_spread(spread: Spread) -> tuple[Description, NamedArrays]:
    inputs, input_arrays = _write_inputs(spread.member.inputs)
    member, member_arrays = _write_member(spread.member, 0)
    own = {"knots": spread.knots, "limits": spread.limits, "powers": spread.powers}
    return inputs | member, input_arrays | member_arrays | own


def _read_spread(description: Description, arrays: NamedArrays, targets: int) -> Spread:
    member = _read_member(description, arrays, [_read_inputs(description, arrays)])
    knots = arrays["knots"].reshape(-1, targets)
    return Spread(
        member, knots, arrays["limits"].reshape(2, targets), arrays["powers"].reshape(targets)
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
        levels = getattr(task, "levels", ())
        return described | {"flat": task.flat, "names": task.names, "levels": levels}
    assert isinstance(task, Classification)
    if can_store(task.classes):
        weights = None if task.class_weights is None else task.class_weights.tolist()
        described |= {"normalizes": task.normalizes, "class_weights": weights}
        return described | _describe_labels(task.classes)
    raise InputError(
        "Only labels that are text, numbers or dates without a time zone can be saved, "
        f"not {task.classes[0]!r}: train on y.astype(str), or pickle the model."
    )


def can_store(classes: Array) -> bool:
    """Whether these labels would come back from a file as they are."""
    try:
        return np.array_equal(_read_labels(_describe_labels(classes)), classes)
    except _MISFITS:
        return False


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
        if (weights := described.get("class_weights")) is not None:
            weights = np.array(weights, float)
            is_sound = (
                weights.shape == classes.shape and 0 <= weights.min() <= weights.max() < np.inf
            )
            _require(is_sound and weights.any(), "the classes' weights")
        return Classification(outputs, classes, bool(described["normalizes"]), weights)
    names = tuple(map(str, described.get("names") or ())) or None
    levels, floor = tuple(map(float, described.get("levels", ()))), arrays.get("targets.floor")
    sizes = {len(each) for each in (names, levels or None, floor) if each is not None}
    _require(sizes <= {outputs}, "the number of targets")
    if name == "multilabel":
        return MultiLabel(outputs, described["flat"], names=names)
    scaling = _read_scaling("targets", arrays, outputs)
    return Regression(outputs, described["flat"], scaling, floor, levels, names=names)


def _require(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"{part} does not fit")
