"""An exposure, such as years insured. Networks learn a rate, and a count is the rate times it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fleetnet.data.arrays import as_numbers
from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import Regression, Task
from fleetnet.engine import Array, Shape
from fleetnet.errors import InputError
from fleetnet.model.inputs import Inputs

if TYPE_CHECKING:  # it imports Arrow, which only a table needs
    from fleetnet.data.columns.schema import Schema


@dataclass(frozen=True, eq=False, kw_only=True)
class Exposure(Inputs):
    """One more of a model's inputs, which multiplies its outputs instead of entering a network."""

    column: str
    schema: "Schema | None" = None
    """That of the model's inputs, by which a table without a header gets its names."""
    shape: Shape = (1,)

    @property
    def features(self) -> dict[str, slice]:
        return {self.column: slice(0, 1)}

    def matrix(self, X: Any, name: str = "X") -> Array:
        from fleetnet.data.columns.frames import as_table  # Arrow is slow to load
        from fleetnet.data.columns.target_values import read_amounts

        table = as_table(X) if self.schema is None else self.schema.align(as_table(X))
        return read_amounts(table, table.find(self.column), "an exposure")[:, None]

    def rates(self, data: Dataset) -> Dataset:
        """Each rate is weighted by its exposure. The Poisson loss is then that of the counts."""
        data = data.converted(is_table=True)
        exposures = self.matrix(data.X)
        counts = as_numbers(data.y.reshape(len(data.y), -1), "y")
        if count := np.count_nonzero(((counts > 0) & (exposures == 0))[data.rows].any(axis=1)):
            raise InputError(
                f"The exposure {self.column!r} is zero in {count:,} of the rows whose target is "
                "not: mend them, or leave them out."
            )
        y = (counts / np.where(exposures > 0, exposures, 1)).reshape(data.y.shape)
        weights = exposures[:, 0] * (1 if data.weights is None else data.weights)
        return replace(data, y=y, weights=weights)

    def counts(self, rates: Dataset) -> Dataset:
        """The inverse of `rates`."""
        assert rates.weights is not None
        exposures = self.matrix(rates.X)[:, 0]
        weights = rates.weights / np.where(exposures > 0, exposures, 1)
        return replace(rates, y=(rates.y.T * exposures).T, weights=weights)


def exposed(task: Task, outputs: Array, exposures: Array) -> Array:
    """From outputs that stand for rates to those that stand for counts."""
    assert isinstance(task, Regression)
    zero = task.scaled(np.zeros(task.outputs))
    return zero + (outputs - zero) * exposures
