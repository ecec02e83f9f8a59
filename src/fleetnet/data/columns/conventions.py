"""Telling which of two conventions a column follows: is 1.234 a thousand, is 01/02 in January?"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

from fleetnet.data.columns.cells import Cells

Convention = TypeVar("Convention")


@dataclass(frozen=True)
class Evidence(Generic[Convention]):
    votes: Counter[Convention] = field(default_factory=Counter)
    """For each convention, how many cells it alone can read."""
    doubts: int = 0
    """How many cells the two read differently."""
    example: str = ""
    """One of those."""

    @classmethod
    def weigh(
        cls, text: Cells, read: Callable[[str, Convention], float], *both: Convention
    ) -> Self:
        """`read` gives NaN for a cell that a convention cannot read."""
        votes, doubtful = Counter[Convention](), Counter[str]()
        for cell, count in text.coded().counts().items():
            values = {way: value for way in both if (value := read(cell, way)) == value}
            if len(values) == 1:
                votes[next(iter(values))] += count
            elif len(set(values.values())) > 1:
                doubtful[cell.strip()] += count
        return cls(votes, doubtful.total(), next(iter(doubtful), ""))

    @classmethod
    def pool(cls, columns: Iterable[Self]) -> Self:
        pooled = cls()
        for own in columns:
            pooled = cls(
                pooled.votes + own.votes, pooled.doubts + own.doubts, pooled.example or own.example
            )
        return pooled

    @property
    def verdict(self) -> Convention | None:
        """The clear winner, if any. One typing slip does not decide for a hundred cells."""
        if not self.votes:
            return None
        ((winner, votes),) = self.votes.most_common(1)
        is_clear = votes >= 0.8 * self.votes.total() and votes >= 0.02 * self.doubts
        return winner if is_clear else None

    def choose(self, usual: Convention | None) -> Convention | None:
        """The verdict or, if no cell speaks against it, what is usual elsewhere."""
        if self.verdict is not None:
            return self.verdict
        return usual if set(self.votes) <= {usual} else None

    def revise(self, learnt: Convention | None, peers: Callable[[], Self]) -> Convention | None:
        """Training's convention, unless the column has plainly changed to the other one.

        A column whose own cells cannot tell changes with its `peers`, which shared its convention.
        """
        own = self._revised(learnt)
        is_open = own == learnt and self.doubts and learnt not in self.votes
        return peers()._revised(learnt) if is_open else own

    def _revised(self, learnt: Convention | None) -> Convention | None:
        if learnt is None or (learnt not in self.votes and self.votes.total() > 1):
            return learnt if self.verdict is None else self.verdict
        return learnt


def consensus(columns: Iterable[Evidence[Convention]]) -> Convention | None:
    """The convention of all the columns that show one, if they agree."""
    verdicts = {evidence.verdict for evidence in columns} - {None}
    return verdicts.pop() if len(verdicts) == 1 else None
