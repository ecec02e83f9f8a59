"""Encoded rows in a form that can be mixed, as each value comes from just one column."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fleetnet.data.arrays import is_sparse
from fleetnet.engine import Array
from fleetnet.model.exposure import Exposure
from fleetnet.model.inputs import Inputs

if TYPE_CHECKING:  # it imports Arrow, which only a table needs
    from fleetnet.data.columns.features import Pair


@dataclass(frozen=True, eq=False)
class Mixable:
    """The matrix of `inputs`, then two category numbers for each pair, and last any exposure.

    A feature of a pair of columns is looked up afresh from its numbers, once rows are mixed.
    """

    inputs: Inputs
    exposure: Exposure | None = None

    @cached_property
    def columns(self) -> list[str]:
        """The column that each value comes from."""
        parts = self.inputs.features
        names = parts if self.inputs.encoder else self.inputs.names or parts
        widths = (part.stop - part.start for part in parts.values())
        own = [name for name, width in zip(names, widths, strict=True) for _ in range(width)]
        paired = [each for name, pair, _ in self._pairs for each in (name, pair.other)]
        return [*own, *paired, *(self.exposure.features if self.exposure else ())]

    def extras(self, X: Any) -> list[Array]:
        """The values that follow the matrix."""
        extras = []
        if self._pairs and self.inputs.encoder:
            read = {x.column.name: x.values for x in self.inputs.encoder.schema.read(X)}
            for name, pair, _ in self._pairs:
                extras += [pair.names(read[name]), pair.other_names(read[pair.other])]
        if self.exposure:
            extras.append(self.exposure.matrix(X)[:, 0])
        return [values.astype(np.float32) for values in extras]

    def rows(self, matrix: Any, extras: list[Array]) -> Array:
        dense = (matrix.toarray() if is_sparse(matrix) else matrix) * self.inputs.unit_of(matrix)
        return np.column_stack([dense, *extras])

    def matrices(self, rows: Array) -> dict[Inputs, Array]:
        """As `Model.matrices` gives them."""
        width = int(np.prod(self.inputs.shape))
        matrix = np.array(rows[:, :width], order="C")
        if self._pairs:
            from fleetnet.data.columns.features import places_among
        for place, (_, pair, part) in enumerate(self._pairs):
            own, other = rows[:, width + 2 * place :][:, :2].T.astype(np.int64)
            keys = pair.keys_of(own, other, pair.other_names)
            matrix[:, part] = pair.table[places_among(pair.keys, keys)]
        return {self.inputs: matrix} | ({self.exposure: rows[:, -1:]} if self.exposure else {})

    @cached_property
    def _pairs(self) -> list[tuple[str, "Pair", slice]]:
        if self.inputs.encoder is None:
            return []
        from fleetnet.data.columns.features import Pair

        return [
            (name, x, part) for name, x, part in self.inputs.encoder.placed if isinstance(x, Pair)
        ]
