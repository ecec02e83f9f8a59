"""The options that several jobs share. The command makes a panel of flags from each class."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from fleetnet.files import PathLike
from fleetnet.model.recipe import Recipe

PresetName: TypeAlias = Literal[
    "convnet", "digits", "photographs", "signals", "dense", "table", "plain"
]


@dataclass(frozen=True)
class FileOptions:
    header: bool | None = None
    """Whether a table's first row names its columns."""
    separator: str | None = None
    """The character between a table's cells."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February."""
    sheet: str | None = None
    """The sheet of a workbook."""
    encoding: str = "utf-8"
    """The encoding of a text file."""


@dataclass(frozen=True)
class ReadOptions(FileOptions):
    target: str | None = None
    """The column to predict, or several with commas: names or positions. By default, the last."""
    ignore: tuple[str, ...] = ()
    """Columns to leave out, separated by commas."""
    categorical: tuple[str, ...] = ()
    """Columns to read as categories."""
    numeric: tuple[str, ...] = ()
    """Columns to read as numbers."""
    text: tuple[str, ...] = ()
    """Columns to read as free text."""
    image_size: int | None = None
    """The longer side of pictures, in pixels. By default their own, up to 64."""


@dataclass(frozen=True)
class ScoreOptions:
    group: str | None = None
    """A column whose equal values keep rows on one side of every split. It is not an input."""
    time: str | None = None
    """A column of dates or numbers. Every split then holds out the latest rows."""
    weight: str | None = None
    """A column that says how much each row counts, in training and in scores. It is no input."""
    metric: str | None = None
    """The headline figure: any scorer of scikit-learn. By default, accuracy or RMSE."""


@dataclass(frozen=True)
class SplitOptions(ScoreOptions):
    test: str | None = None
    """Rows for the final score: DATA, a share, or 0. By default the data's own, or else 0.2."""
    valid: str | None = None
    """Rows that guide training and choices: DATA, a share, or 0. By default the data's own."""
    split_seed: int | None = None
    """Chooses which rows are held out. Unlike the recipe's seed, it has no part in training."""


@dataclass(frozen=True)
class WorkerOptions:
    threads: int | None = None
    """How many networks to train at once. By default, one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers then do the training."""


@dataclass(frozen=True)
class FolderOptions:
    out: Path | None = None
    """The folder for the results. By default, a new one under runs/."""
    overwrite: bool = False
    """Replace an earlier run in that folder."""
    report: bool = True
    """Whether to write report.html."""


class RecipeChoice(NamedTuple):
    """A preset or a recipe to start from, and the changes that `with_settings` is to make."""

    preset: PresetName | None = None
    recipe: Recipe | PathLike | None = None
    settings: Mapping[str, Any] = {}


Options = TypeVar("Options")


def options_among(kind: type[Options], values: Mapping[str, Any]) -> Options:
    return kind(**{field.name: values[field.name] for field in fields(kind)})  # type: ignore[arg-type]
