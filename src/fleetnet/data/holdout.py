"""The one hold-out policy: which rows train, which validate and which test."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, TypeAlias, get_args

import numpy as np

from fleetnet.data.arrays import as_targets, checked_weights
from fleetnet.data.dataset import PART_WORDS, Dataset, PartName, Parts
from fleetnet.data.splits import RowSplit, Splitter
from fleetnet.data.tasks import TaskName
from fleetnet.engine import Array
from fleetnet.errors import InputError

HeldOut: TypeAlias = Dataset | float | None
"""Other rows, a share of the data's own, or nothing."""

TEST_SHARE = 0.2
CHOOSING_SHARE = 0.2
"""Of rows that choose among many models."""


def split(
    X: Any,
    y: Any,
    *,
    valid: float = 0.1,
    test: float = 0.2,
    sample_weight: Any = None,
    **options: Any,
) -> Parts[Dataset]:
    """Copies the rows into `.train`, `.valid` and `.test`. See `split_rows` for the options."""
    shape = (len(X),) if isinstance(X, Sequence) else getattr(X, "shape", ())
    if shape[:1] != (len(as_targets(y)),):
        raise InputError("X must be an array, list or frame with the same number of rows as y.")
    whole = Dataset(X, y, checked_weights(sample_weight, len(y)))
    parts = split_rows(y, X=X, valid=valid, test=test, **options)
    return Parts(**{name: whole.subset(rows).compact() for name, rows in parts.by_name.items()})


def split_rows(
    y: Any,
    *,
    X: Any = None,
    valid: float = 0.0,
    test: float = TEST_SHARE,
    groups: Any = None,
    time: Any = None,
    task: TaskName | None = None,
    seed: int = 0,
) -> Parts[Array]:
    """Sets aside those shares of the rows, keeping the proportions of any classes.

    Rows that share a value in `groups` stay together, as do copies of a row of `X`. With `time`,
    the latest rows test, and those before them validate. By default the targets decide whether
    the `task` has classes.
    """
    if task not in (None, *get_args(TaskName)):
        raise InputError(f"task must be one of {', '.join(get_args(TaskName))}, not {task!r}.")
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, not {seed!r}.")
    data = Dataset.of(X, y, groups=groups, time=time)
    if X is not None:
        with suppress(InputError):  # such as a list of sentences, in which no copies are sought
            data = data.converted(is_table=hasattr(X, "columns"))
    splitter = Splitter.of(data, task or data.guess_task(), seed)
    parts = hold_out(data, splitter, _share(valid, "valid"), _share(test, "test"))
    return Parts(**{name: part.rows for name, part in parts.by_name.items()})


def as_held_out(given: Any, part: PartName) -> HeldOut:
    """From an argument that is a pair `(X, y)`, a share or None."""
    if given is None or isinstance(given, Real):
        return None if given is None else _share(given, part)
    if not isinstance(given, tuple | list | Dataset):
        raise InputError(f"{part} must be a pair (X, y), or a share of the rows such as 0.2.")
    return Dataset.of_pair(given, part)


def hold_out(
    data: Dataset, splitter: Splitter, valid: HeldOut = None, test: HeldOut = None
) -> Parts[Dataset]:
    """A share is of all the data's rows. The test rows go first, so `valid` cannot change them."""
    valid_share, test_share = (0 if isinstance(x, Dataset) else x or 0 for x in (valid, test))
    if valid_share + test_share >= 1:
        raise InputError("valid and test leave no rows to train on: make them smaller.")
    held = {"valid": valid, "test": test}
    for name, share in ("test", test_share), ("valid", valid_share / (1 - test_share)):
        if share:
            kept, rows = splitter.hold_out(data.rows, share)
            held[name] = data.subset(rows, f"{PART_WORDS[name]} rows held out {_manner(data)}")
            data = data.subset(kept)
    return Parts(data, *(x if isinstance(x, Dataset) else None for x in held.values()))


def make_folds(data: Dataset, splitter: Splitter, folds: Any) -> tuple[list[Parts[Dataset]], str]:
    """Each fold's `train` and `valid` rows, and a phrase for them such as "5 stratified folds".

    `folds` is their number, a scikit-learn splitter, or pairs of row numbers.
    """
    if isinstance(folds, Integral) and int(folds) >= 2:
        splits, kind = splitter.folds(data.rows, int(folds)), "folds"
        if data.time is not None:
            kind = "folds in time order"
        elif data.groups is not None:
            kind = "folds of whole groups"
        elif splitter.classes is not None:
            kind = "stratified folds"
    else:
        splits, kind = _given_folds(data, splitter, folds), "given folds"
    return [Parts(data.subset(a), data.subset(b)) for a, b in splits], f"{len(splits)} {kind}"


def make_bags(data: Dataset, splitter: Splitter, bags: int, share: float) -> list[Parts[Dataset]]:
    """For networks that each need validation rows: a fold each if they can, or else one share."""
    if bags == 1 or data.time is not None:
        return [hold_out(data, splitter, valid=share)] * bags
    units = splitter.units(data.rows, least=2).max() + 1
    folds, _ = make_folds(data, splitter, min(bags, units))
    return [folds[bag % len(folds)] for bag in range(bags)]


def _share(given: Any, part: PartName) -> float:
    if not isinstance(given, Real) or not 0 <= float(given) < 1:
        raise InputError(f"{part} must be a share of the rows, such as 0.2, not {given!r}.")
    return float(given)


def _manner(data: Dataset) -> str:
    group, time = data.names.group, data.names.time
    if data.time is not None:
        return f"as the latest by {time or 'time'}"
    return "at random" if data.groups is None else "in whole groups" + f" of {group}" * bool(group)


def _given_folds(data: Dataset, splitter: Splitter, folds: Any) -> list[RowSplit]:
    everything, rows, groups = np.arange(len(data.y)), data.rows, data.groups
    try:
        if hasattr(folds, "get_n_splits"):
            folds = folds.split(everything, data.y, groups)
        splits = [
            (np.intersect1d(everything[kept], rows), np.intersect1d(everything[held], rows))
            for kept, held in folds
        ]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            "folds must be a whole number from 2 up, a scikit-learn splitter, "
            f"or pairs of row numbers ({error})."
        ) from None
    if len(splits) < 2 or not all(len(part) for split in splits for part in split):
        raise InputError("There must be two or more folds, each with rows to train and to score.")
    units = everything if groups is None else groups
    if any(np.isin(units[held], units[kept]).any() for kept, held in splits):
        kind = "rows" if groups is None else "groups"
        raise InputError(f"A fold trains on {kind} that it is scored on: keep them apart.")
    if splitter.time is not None:
        moments = splitter.units(everything)
        if any(moments[kept].max() >= moments[held].min() for kept, held in splits):
            raise InputError("With time, each fold must be scored on later rows than it trains on.")
    return splits
