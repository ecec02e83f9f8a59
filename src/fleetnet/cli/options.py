"""The flags that several commands share. Each class is a panel of `--help`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from cyclopts import Group, Parameter, validators

Switch: TypeAlias = Annotated[bool, Parameter(negative=(), show_default=False)]
Count: TypeAlias = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Names: TypeAlias = Annotated[tuple[str, ...], Parameter(show_default=False, metavar="COLUMNS")]

RECIPE = Group("Recipe", sort_key=1)
SETTINGS = Group("Every setting of a recipe, written as in Python", sort_key=2)
_HELD_OUT = Group("Held-out rows", sort_key=3)
_READING = Group("Reading data", sort_key=4)
_OUTPUT = Group("Output", sort_key=5)


@Parameter(name="*", group=_READING)
@dataclass(frozen=True)
class Format:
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


@Parameter(name="*", group=_READING)
@dataclass(frozen=True)
class Reading(Format):
    target: str | None = None
    """The column to predict: a name, or a position from 0. By default, the last."""
    ignore: Names = ()
    """Columns to leave out, separated by commas."""
    categorical: Names = ()
    """Columns to read as categories."""
    numeric: Names = ()
    """Columns to read as numbers."""
    image_size: Count | None = None
    """The longer side of pictures, in pixels. By default their own, up to 64."""


@Parameter(name="*", group=_HELD_OUT)
@dataclass(frozen=True)
class Ties:
    group: str | None = None
    """A column whose equal values keep rows on one side of every split. It is not an input."""
    time: str | None = None
    """A column of dates or numbers. Every split then holds out the latest rows."""
    metric: str | None = None
    """The headline figure: any scorer of scikit-learn. By default, accuracy or RMSE."""


@Parameter(name="*", group=_HELD_OUT)
@dataclass(frozen=True)
class Holding(Ties):
    test: str | None = None
    """Rows for the final score: DATA, a share, or 0. By default the data's own, or else 0.2."""
    valid: str | None = None
    """Rows that guide training and choices: DATA, a share, or 0. By default the data's own."""
    split_seed: Annotated[int | None, Parameter(validator=validators.Number(gte=0))] = None
    """Chooses which rows are held out. Unlike --seed, it has no part in training."""


@Parameter(name="*")
@dataclass(frozen=True)
class Spreading:
    threads: Count | None = None
    """How many networks to train at once. By default, one for each core."""
    scheduler: Annotated[str | None, Parameter(metavar="ADDRESS")] = None
    """A Dask scheduler, whose workers then do the training."""

    @property
    def arguments(self) -> dict[str, Any]:
        return {"threads": self.threads, "cluster": self.scheduler, "progress": True}


@Parameter(name="*", group=_OUTPUT)
@dataclass(frozen=True)
class Output:
    out: Path | None = None
    """The folder for the results. By default, a new one under runs/."""
    overwrite: Switch = False
    """Replace an earlier run in that folder."""
    report: Annotated[bool, Parameter(show_default=False)] = True
    """Whether to write report.html."""
    json: Switch = False
    """Print the results as JSON."""
