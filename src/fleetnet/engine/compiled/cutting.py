"""Where to cut work, and how a sum is made in parts."""

from dataclasses import dataclass
from typing import Any

from fleetnet.engine.arrays import Array
from fleetnet.engine.formulas import Values
from fleetnet.engine.operations import Operation
from fleetnet.engine.plan import Plan

MOST_PARTS = 16


@dataclass(eq=False)
class Parts:
    """Operations that share no output, so that each can go to a thread whole."""

    operations: list[Any]
    divisible: bool = True
    """Whether each may be cut further, when there are more threads than parts."""


def sum_of_parts(partial: list[Array], out: Array) -> list[Operation]:
    total = Plan(out.dtype)
    total.map(_add, *partial[:2], out=out)
    for part in partial[2:]:
        total.map(_add, out, part, out=out)
    return total.operations


def even_edges(length: int, parts: int, granule: int = 1) -> list[int]:
    """Where to cut a length into at most `parts` near-equal multiples of a granule."""
    granules = -(-length // granule)
    return sorted({min(length, -(-granules * i // parts) * granule) for i in range(parts + 1)})


def row_edges(rows: int, parts: int) -> list[int]:
    """Many rows are cut where the columns of their transpose would be."""
    return even_edges(rows, parts, 16 if rows >= 256 else 1)


def _add(a: Values, b: Values) -> Values:
    return a + b
