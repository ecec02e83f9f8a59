"""The one rule by which targets suggest a task, for arrays and tables alike."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fleetnet.data.arrays import as_labels
from fleetnet.data.tasks import TaskName
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.notices import notify

_FEW_LEVELS, _SEVERAL_LEVELS = 10, 20
_WIDEST_CODES = 100
"""Round numbers that lie further apart than this are amounts, such as 100, 250 and 500."""
_CLASS_WORDS = {"class", "label", "type", "category", "kind", "species", "cluster", "digit"}
_COUNT_WORDS = {"count", "counts", "visits", "claims", "children", "quantity", "qty"}


def guess_task(y: Any, name: str | None = None) -> TaskName:
    """The task that targets suggest by themselves, and by the `name` of their column."""
    y = as_labels(y)
    if y.ndim == 2:
        if y.dtype.kind not in "biuf" or np.nanmin(y) < 0 or np.nanmax(y) > 1:
            return "regression"
        if are_probabilities(y):
            return "classification"
        return "regression" if has_fractions(y) else "multilabel"
    is_classes = y.dtype.kind not in "iuf" or _are_classes(y, name)
    return "classification" if is_classes else "regression"


def hold_yes_or_no(y: Array) -> Array:
    """For each of several targets, whether it holds only 0, 1 and gaps."""
    return (np.isin(y, (0, 1)) | (y != y)).all(axis=0)


def require_one_kind(y: Array, names: Sequence[str]) -> None:
    """One loss serves all the targets, so labels and numbers cannot share a model."""
    are_binary = hold_yes_or_no(y)
    are_labels = are_binary & (y == 1).any(axis=0)
    if are_labels.any() and not are_binary.all():
        raise InputError(
            f"The target {names[int(are_labels.argmax())]!r} holds yes or no, but "
            f"{names[int(are_binary.argmin())]!r} holds numbers. Train a model for each kind, "
            "or set `task='regression'` to read yes and no as 1 and 0."
        )


def are_probabilities(rows: Array) -> bool:
    return bool(np.allclose(rows.sum(axis=1), 1, atol=1e-3))


def has_fractions(y: Array) -> bool:
    return y.dtype.kind == "f" and bool((y > np.floor(y)).any())


def _are_classes(y: Array, name: str | None) -> bool:
    levels, counts = np.unique(y, return_counts=True)
    recur, words = len(y) >= 2 * len(levels), words_of(name or "")
    if has_fractions(levels):
        return len(levels) == 2 and recur
    if len(levels) <= 2:
        return True
    if not recur or _is_named_a_count(words):
        return False
    if _CLASS_WORDS.intersection(words):
        return True
    if levels[0] == 0 and len(levels) > 3 and _tails_off(counts):
        message = "the targets look like counts, so the task is regression and not classification"
        notify("guessed", message, name)
        return False
    span = float(levels[-1]) - float(levels[0])
    if len(levels) <= _FEW_LEVELS:
        return span < _WIDEST_CODES or bool((levels % 5).any())
    if levels[0] not in (0, 1) or span + 1 != len(levels):
        return False
    are_balanced = counts.min() >= max(5, counts.max() / 4)
    return bool(are_balanced or (len(levels) <= _SEVERAL_LEVELS and not _has_one_peak(counts)))


def _is_named_a_count(words: list[str]) -> bool:
    """Such as doctor_visits or n_rooms, but not claims_class."""
    is_number_of = len(words) > 1 and words[0] in ("n", "num", "number")
    return is_number_of or bool(_COUNT_WORDS.intersection(words[-1:]))


def _tails_off(counts: Array) -> bool:
    """Whether low values are common and high ones ever rarer. Zero may be commoner still."""
    is_thin = counts[-1] <= counts.max() / 10 and counts[-2] <= counts.max() / 3
    return bool(is_thin and counts.argmax() < len(counts) / 2 and _has_one_peak(counts[1:]))


def _has_one_peak(counts: Array) -> bool:
    """Whether the counts rise and then fall, but for what chance would explain."""
    away_from_peak = np.where(np.arange(len(counts) - 1) < counts.argmax(), -1, 1)
    rises = away_from_peak * np.diff(counts)
    return bool((rises <= 3 * np.sqrt(counts[1:] + counts[:-1])).all())


def words_of(name: str) -> list[str]:
    """The same two words for PassengerId, passenger_id and PASSENGER ID."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#", name)]
