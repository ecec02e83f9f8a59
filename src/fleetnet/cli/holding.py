"""Decides which rows train, which validate and which test."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fleetnet.cli.loading import load_labelled
from fleetnet.cli.options import Holding, Reading, Ties
from fleetnet.cli.rows import PART_WORDS, Data, Expected, Rows
from fleetnet.data.dataset import PartName
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.studies.metrics import metrics_for
from fleetnet.training.inputs import Inputs, level_of, require_finite
from fleetnet.training.recipe import Recipe, TaskName
from fleetnet.training.splits import split_rows
from fleetnet.training.tasks import as_labels

_TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Division:
    pool: Rows
    """The training rows, and any that were held out from among them."""
    numbers: Array
    """Those of the pool that train."""
    valid: Rows | None
    test: Rows | None
    test_is_from_pool: bool

    @property
    def train(self) -> Rows:
        """A copy, unless nothing was held out."""
        if len(self.numbers) == len(self.pool):
            return self.pool
        return self.pool.take(self.numbers, "training rows")

    @property
    def counts(self) -> dict[str, int]:
        held = {"valid": len(self.valid or ()), "test": len(self.test or ())}
        return {"train": len(self.numbers), **held}

    def for_report(self, seconds: float) -> dict[str, Any]:
        """The arguments of `write_report`."""
        named = {"Validated on": self.valid, "Tested on": self.test}
        facts = {name: str(rows) for name, rows in named.items() if rows is not None}
        train = self.train
        return {
            "train": train.pair,
            "valid": self.valid and self.valid.pair,
            "test": self.test and self.test.pair,
            "rows": (self.test or self.valid or train).places,
            "facts": facts | {"Training time": f"{seconds:.1f} s"},
        }


def usual_valid_share(recipe: Recipe) -> float:
    """Rows for the learning curves, unless training holds out its own."""
    return 0 if recipe.early_stopping or recipe.bags > 1 else recipe.validation_fraction


def divide(
    data: Data,
    holding: Holding,
    reading: Reading,
    task: TaskName,
    valid_share: float,
    expected: Expected | None = None,
) -> Division:
    """Flags outrank the data's own parts, and those the default shares.

    The test rows depend on the data and `holding` alone, so every command holds out the same ones.
    """
    metrics_for(task, holding.metric)  # a misspelt name is refused before training, not after
    pool = data.parts["train"]
    held: dict[PartName, Rows | None] = {}
    shares: dict[PartName, float] = {"valid": valid_share, "test": _TEST_SHARE}
    for name, default in dict(shares).items():
        given = getattr(holding, name)
        share = default if given is None else _share(given)
        if share is None:
            expected = expected or _expected(data, task)
            held[name] = _other_rows(given, name, reading, holding, expected, data.source)
        else:
            held[name] = data.parts.get(name) if given is None else None
        shares[name] = share if share is not None and held[name] is None else 0
    for name, rows in held.items():
        if rows is not None and data.kind != "table":
            matrix = Inputs(pool.X.shape[1:]).matrix(rows.X, f"the {PART_WORDS[name]} X")
            require_finite(matrix, f"The {PART_WORDS[name]} X")
        if rows is not None and task == "classification":
            _require_known_labels(rows, pool)
    parts = split_rows(
        pool.y,
        valid=shares["valid"],
        test=shares["test"],
        task=task,
        seed=holding.split_seed or 0,
        **pool.ties,
    )
    how = f"in whole groups of {holding.group}" if holding.group else "at random"
    how = f"as the latest by {holding.time}" if holding.time else how
    for name in held:
        if (numbers := getattr(parts, name)) is not None:
            held[name] = pool.take(numbers, f"{PART_WORDS[name]} rows held out {how}")
    return Division(pool, parts.train, held["valid"], held["test"], parts.test is not None)


def _share(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _expected(data: Data, task: TaskName) -> Expected:
    pool = data.parts["train"]
    has_labels = task == "classification" and as_labels(pool.y).ndim == 1
    classes = np.unique(pool.y) if has_labels else None
    if data.kind != "table":
        return Expected(pool.X.shape[1:], task, classes, level=level_of(pool.X))
    from fleetnet.cli import tables

    return Expected(None, task, classes, tables.preview_schema(data))


def _other_rows(
    source: str, name: PartName, reading: Reading, ties: Ties, expected: Expected, own: str
) -> Rows:
    """A table is read for the same target, which need not be in the same place."""
    reading = replace(reading, target=None, ignore=(), categorical=(), numeric=())
    data = load_labelled(source, reading, Ties(ties.group, ties.time), expected)
    if len(data.parts) > 1:
        return data.part(name)
    if Path(source).expanduser().resolve() == Path(own).expanduser().resolve():
        raise InputError(f"--{name} names the training data itself: give it a share, such as 0.2.")
    return replace(data.parts["train"], origin=f"{PART_WORDS[name]} rows of {source}")


def _require_known_labels(rows: Rows, pool: Rows) -> None:
    """It is better to hear of this before training than after."""
    labels, known = as_labels(rows.y), as_labels(pool.y)
    if labels.ndim == known.ndim == 1 and (new := set(labels.tolist()) - set(known.tolist())):
        raise InputError(
            f"The {rows.origin} have the label {min(new, key=str)!r}, which no training row has. "
            "Remove those rows, or add some to the training rows."
        )
