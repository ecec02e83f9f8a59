"""`Dataset`, the one holder of rows: every reader makes one, and training and scoring take it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar, get_args

import numpy as np

from fleetnet.data.arrays import (
    as_array,
    as_numbers,
    as_targets,
    checked_weights,
    column_names,
    per_row,
    require_same_length,
    row_numbers,
    rows_with_weight,
    take_rows,
)
from fleetnet.data.gaps import has_gaps
from fleetnet.data.task_rule import guess_task, require_one_kind
from fleetnet.data.tasks import TaskName
from fleetnet.engine import Array
from fleetnet.errors import InputError

PartName: TypeAlias = Literal["train", "valid", "test"]
PART_WORDS = {"train": "training", "valid": "validation", "test": "test"}
T = TypeVar("T")


class Names(NamedTuple):
    """What a table or a frame called things."""

    columns: tuple[str, ...] | None = None
    """Those of a frame that has become an array."""
    target: str | None = None
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    targets: tuple[str, ...] | None = None
    """If there are several, in place of `target`."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Inputs and targets, with all else that is known of their rows. It unpacks as `(X, y)`.

    A `subset` shares its parent's arrays and lists its own `rows`, so a split copies nothing.
    """

    X: Any
    y: Any
    """None if the rows have no targets. Among several columns, NaN is a gap."""
    weights: Array | None = None
    groups: Array | None = None
    time: Array | None = None
    names: Names = Names()  # noqa: RUF009
    task: TaskName | None = None
    """The task that the source declares, or that its reader took the targets for."""
    selection: Array | None = None
    """The rows of the arrays that are in use, or None for all."""
    source_rows: Array | None = None
    """Each row's position in its source, if some of the source's rows are not in the arrays."""
    files: Array | None = None
    """For pictures, the file that each row came from."""
    scales_bytes: bool = False
    """Whether X is images of uint8 that stand for 0 to 1. They stay bytes, to save memory."""
    origin: str = "rows"
    """Follows the count when a score says what it rests on: "test rows of mnist"."""
    caveat: str = ""
    """Why the rows might not be new to the model that is scored on them."""

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        weights: Any = None,
        groups: Any = None,
        time: Any = None,
        *,
        rows: Any = None,
        y_name: str = "y",
    ) -> "Dataset":
        """Checks a caller's arguments, but leaves X as it is. X may be a whole `Dataset`."""
        data = X if isinstance(X, Dataset) and y is None else cls._with_targets(X, y, y_name)
        count = len(data.y)
        given: dict[str, Any] = {
            "weights": checked_weights(weights, count),
            "groups": per_row(groups, count, "groups"),
            "time": per_row(time, count, "time"),
            "selection": None if rows is None else row_numbers(rows, count),
        }
        data = replace(data, **{name: x for name, x in given.items() if x is not None})
        if has_gaps(data.y) and (is_empty := np.isnan(data.y).all(axis=1)).any():
            # A row without any target has nothing to teach, or to be scored on.
            known = np.ones(count) if data.weights is None else data.weights
            data = replace(data, weights=np.where(is_empty, 0.0, known))
        return data

    @classmethod
    def _with_targets(cls, X: Any, y: Any, y_name: str) -> "Dataset":
        if len(getattr(y, "columns", ())) > 1:
            names = Names(targets=column_names(y))
            if as_array(y, y_name).dtype.kind not in "biuf":
                from fleetnet.data.columns.target_values import read_several  # Arrow is slow

                y = read_several(y)
            return cls(X, as_targets(y, y_name), names=names)
        name, kind = getattr(y, "name", None), str(getattr(y, "dtype", "")).lower()
        names = Names(target=name if isinstance(name, str) and name else None)
        task: TaskName | None = "classification" if kind.startswith(("categor", "enum")) else None
        return cls(X, as_targets(y, y_name), names=names, task=task)

    @classmethod
    def of_pair(cls, given: Any, part: PartName) -> "Dataset":
        """From an argument such as `valid=(X, y)`."""
        if isinstance(given, Dataset):
            return given
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise InputError(f"{part} must be a pair (X, y), or (X, y, sample_weight).")
        data = cls.of(*given, y_name=f"the {PART_WORDS[part]} y")
        return replace(data, origin=f"{PART_WORDS[part]} rows")

    def converted(self, *, is_table: bool) -> Self:
        """With X as a table or as numbers, converted once so that no fit needs its own copy."""
        if is_table:
            from fleetnet.data.columns.frames import as_table  # Arrow is slow to load

            data = replace(self, X=as_table(self.X))
        else:
            names = self.names._replace(columns=column_names(self.X) or self.names.columns)
            data = replace(self, X=as_numbers(self.X), names=names)
        require_same_length(data.X, data.y)
        return data

    @cached_property
    def rows(self) -> Array:
        return np.arange(len(self.y)) if self.selection is None else self.selection

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def is_table(self) -> bool:
        return getattr(self.X, "is_table", False)

    @property
    def is_images(self) -> bool:
        return len(self.X.shape) in (3, 4)

    @property
    def rows_in_source(self) -> Array:
        return self.rows if self.source_rows is None else self.source_rows[self.rows]

    def guess_task(self) -> TaskName:
        if self.task is None and self.names.targets:
            require_one_kind(self.y, self.names.targets)
        return self.task or guess_task(self.y, self.names.target)

    def subset(self, rows: Array, origin: str = "") -> Self:
        """`rows` number the rows of the arrays, whichever of them are in use now."""
        return replace(self, selection=rows, origin=origin or self.origin)

    def is_part_of(self, other: "Dataset") -> bool:
        """Whether both are subsets of the same arrays."""
        return self.selection is not None and self.X is other.X and self.y is other.y

    def with_float_pixels(self) -> Self:
        """With images of bytes turned into the numbers from 0 to 1 that they stand for."""
        if not (self.is_images and self.X.dtype == np.uint8):
            return self
        return replace(self, X=np.divide(self.X, 255, dtype=np.float32), scales_bytes=False)

    def without_weightless_rows(self) -> Self:
        return self.subset(rows_with_weight(self.rows, self.weights))

    def compact(self, *, with_inputs: bool = True) -> Self:
        """With arrays that hold only the rows in use: copies, unless that is all of them."""
        if self.selection is None:
            return self
        arrays = {name: getattr(self, name) for name in ("y", "weights", "groups", "time", "files")}
        taken = {name: take_rows(x, self.rows) for name, x in arrays.items() if x is not None}
        X = take_rows(self.X, self.rows) if with_inputs else None
        return replace(self, X=X, **taken, selection=None, source_rows=self.rows_in_source)

    def __iter__(self) -> Iterator[Any]:
        data = self.compact()
        return iter((data.X, data.y))

    def __getitem__(self, place: Any) -> Any:
        return tuple(self)[place]

    def __repr__(self) -> str:
        count = len(self.X) if self.y is None else self.count
        return f"{count:,} {self.origin}" + (f", {self.caveat}" if self.caveat else "")


class Parts(NamedTuple, Generic[T]):
    """Data sets, or the numbers of their rows. Undivided data is all in `train`."""

    train: T
    valid: T | None = None
    test: T | None = None

    @property
    def by_name(self) -> dict[PartName, T]:
        """The parts that there are."""
        pairs = zip(get_args(PartName), self, strict=True)
        return {name: part for name, part in pairs if part is not None}
