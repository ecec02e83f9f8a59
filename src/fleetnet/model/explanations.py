"""Each column's share of a prediction, in the user's own columns and units."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from fleetnet.data.tasks import Classification, MultiLabel, Task
from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.memory import require_memory
from fleetnet.model.exposure import Exposure
from fleetnet.model.inputs import Inputs
from fleetnet.model.mixing import Mixable
from fleetnet.model.shapley import Game
from fleetnet.notices import muted
from fleetnet.pickling import reduce_by_name

_MOST_PATCHES_PER_SIDE = 10


@dataclass(frozen=True, eq=False)
class Explanation:
    """`base` and a row's `contributions` add up to its prediction or, for classes, its log-odds."""

    base: Any
    """The mean answer for rows like those of training. It is one number, or one for each of
    several outputs, or one for each row where the rows' `labels` may differ."""
    contributions: Array
    """Shaped (rows, columns) or, for pictures, (rows, height, width). Several targets or labels
    add a last axis."""
    columns: tuple[str, ...]
    """Those that the model reads. An array's go by their positions, and pictures have none."""
    labels: Array | None = None
    """For each row, the class whose log-odds are explained."""

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_by_name(self)


def explain(
    task: Task,
    X: Any,
    matrices: Mapping[Inputs, Any],
    outputs_for: Callable[[Mapping[Inputs, Any]], Array],
    label: Any = None,
) -> Explanation:
    """`matrices` has the rows of X as each of a model's `Inputs`, and any exposure, reads them."""
    exposure = next((key for key in matrices if isinstance(key, Exposure)), None)
    forms = [Mixable(key, exposure) for key in matrices if key is not exposure]
    first, background = forms[0].inputs, _background(forms)
    classes = _classes_to_explain(task, outputs_for(matrices), label)
    columns, players = _players(forms)
    count, shape = matrices[first].shape[0], (len(columns),) if columns else first.shape[:2]
    outputs = task.outputs if classes is None else 1
    require_memory(8 * count * prod(shape) * outputs, "The explanations", "give fewer rows at once")

    # The game sees rows in which each of the model's forms stands beside the others.
    edges = np.cumsum([len(form.columns) for form in forms])[:-1]
    dtype = np.result_type(np.float32, *(matrices[form.inputs].dtype for form in forms))
    extras = [form.extras(X) for form in forms]

    def rows_in(part: slice) -> Array:
        pairs = zip(forms, extras, strict=True)
        rows = [x.rows(matrices[x.inputs][part], [y[part] for y in own]) for x, own in pairs]
        return np.hstack(rows).astype(dtype)

    def answer(rows: Array) -> Array:
        parts = map(Mixable.matrices, forms, np.split(rows, edges, axis=1))
        return _additive(task, outputs_for({k: x for part in parts for k, x in part.items()}))

    contributions = np.empty((count, prod(shape), outputs))
    with muted():  # the rows themselves have had their notices
        game = Game(answer, players, background.astype(dtype))
        for start in range(0, count, game.rows_at_once):
            part = slice(start, start + game.rows_at_once)
            values = game.values(rows := rows_in(part))
            if classes is not None:
                values = np.take_along_axis(values, classes[part, None, None], axis=2)
            if not columns:
                values = _by_pixel(values, rows - background.mean(axis=0), first.shape)
            contributions[part] = values
    contributions = contributions.reshape(count, *shape, outputs)

    if isinstance(task, Classification) and classes is not None:
        is_one_class = label is not None or len(task.classes) == 2
        base = float(game.base[classes[0]]) if is_one_class else game.base[classes]
        return Explanation(base, contributions[..., 0], columns, task.classes[classes])
    if task.decode(np.zeros((1, outputs))).ndim == 1:
        return Explanation(float(game.base[0]), contributions[..., 0], columns)
    return Explanation(game.base, contributions, columns)


def _background(forms: list[Mixable]) -> Array:
    """One of a single row is repeated to the length of the others."""
    parts = [form.inputs.background for form in forms if form.inputs.background is not None]
    if len(parts) < len(forms):
        raise InputError(
            "Explanations need a summary of the training rows, which this model lacks: it comes "
            "from an older version or a study's fold, or saw too few rows. Train it again."
        )
    rows = max(map(len, parts))
    return np.hstack([np.broadcast_to(part, (rows, part.shape[1])) for part in parts])


def _classes_to_explain(task: Task, outputs: Array, label: Any) -> Array | None:
    """The one asked for; or else the second of two, or each row's predicted one."""
    if not isinstance(task, Classification):
        if label is not None:
            raise InputError(f"`label=` chooses a class, but this is {task.name}: leave it out.")
        return None
    if label is None and len(task.classes) > 2:
        return task.encode(task.decode(outputs))[:, 0]
    return np.full(len(outputs), 1 if label is None else task.encode([label], "`label=`")[0, 0])


def _additive(task: Task, outputs: Array) -> Array:
    """What contributions add up to, with a column for each target, class or label."""
    if not isinstance(task, Classification | MultiLabel):
        return task.decode(outputs).reshape(len(outputs), -1).astype(np.float64)
    chances = task.probabilities(outputs).astype(np.float64)
    # The other classes' sum keeps digits that one minus a float32 has lost.
    total, least = (chances.sum(1, keepdims=True), 1e-15) if task.is_exclusive else (1, 2**-25)
    return np.log(np.maximum(chances, least) / np.maximum(total - chances, least))


def _players(forms: list[Mixable]) -> tuple[tuple[str, ...], Array]:
    """The names of the columns, and the number of the column or patch that each value is in."""
    if len(shape := forms[0].inputs.shape) > 1:
        return (), np.tile(_patches(shape), len(forms))
    # In an average, a model of an array takes its names from one of a frame.
    named = next((form.inputs.names for form in forms if form.inputs.names), None)
    owners = [x for form in forms for x in (not form.inputs.encoder and named) or form.columns]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(owners))}
    return tuple(numbers), np.array([numbers[name] for name in owners])


def _patches(shape: Shape) -> Array:
    """For each value of a picture, the number of its square in a coarse grid."""
    down, across = (
        np.arange(side) * min(side, _MOST_PATCHES_PER_SIDE) // side for side in shape[:2]
    )
    return (down[:, None] * (across[-1] + 1) + across).repeat(prod(shape[2:]))


def _by_pixel(values: Array, offsets: Array, shape: Shape) -> Array:
    """Shares each patch's value among its pixels, by how far each is from the background."""
    patches = _patches(shape[:2])
    distances = abs(offsets[:, : prod(shape)]).reshape(len(values), len(patches), -1)
    distances = distances.sum(axis=2, dtype=np.float64) + 1e-30
    totals = np.array([np.bincount(patches, row) for row in distances])
    return values[:, patches] * (distances / totals[:, patches])[..., None]
