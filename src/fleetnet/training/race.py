"""Successive halving: many variants train on a few folds, and the best of them on more."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from math import ceil, inf
from time import perf_counter
from typing import NamedTuple, TypeAlias

import numpy as np

from fleetnet.engine import Array
from fleetnet.model.history import History
from fleetnet.model.network import Weights
from fleetnet.model.portfolio import Variant
from fleetnet.threads import cancelled_after

_FIRST_SHARE = 0.5
"""Of the work, for a first round that others will follow."""
_FEWEST_SURVIVORS, _MOST_MEMBERS = 4, 10
_LEAST_WEIGHT = 0.02


class Trained(NamedTuple):
    """One network of a variant."""

    weights: Weights
    history: History
    outputs: Array
    """For the rows that its fold held out."""


@dataclass(eq=False)
class Entrant:
    variant: Variant
    work: float
    """Of one network, in the units of `sizing.work_of`."""
    folds: dict[int, Trained] = field(default_factory=dict)

    @property
    def bags(self) -> int:
        """How many folds it has finished, from the first on."""
        return next(bag for bag in count() if bag not in self.folds)


Heat: TypeAlias = Sequence[tuple[Entrant, int]]
"""Networks to train side by side: for each, an entrant and a fold."""


@dataclass
class Budget:
    """The work that is left: a fixed amount, or as much as the pace so far allows by a deadline."""

    total: float
    """With a deadline, this is a first guess."""
    deadline: float = inf
    """On `perf_counter`."""
    spent: float = 0.0
    began: float = field(default_factory=perf_counter)

    @property
    def seconds_left(self) -> float:
        return self.deadline - perf_counter()

    @property
    def left(self) -> float:
        if self.deadline == inf or not self.spent:
            return self.total - self.spent
        return max(self.seconds_left, 0) * self.spent / (perf_counter() - self.began)

    @property
    def share_spent(self) -> float:
        return self.spent / max(self.spent + self.left, self.spent, 1e-9)


@dataclass(frozen=True)
class Race:
    run: Callable[[Heat], None]
    """Trains a heat, into its entrants' `folds`. It spends the budget as each network ends."""
    weigh: Callable[[Sequence[Entrant], int], Array]
    """The weights of some entrants' best mean, on so many folds."""
    budget: Budget
    first_bags: int
    """The folds of the first round: enough rows to tell the good from the bad."""
    bags: int

    def winners(self, entrants: Iterable[Entrant]) -> tuple[list[Entrant], Array, int]:
        """The heaviest first, their weights, and the number of folds that they all have."""
        bags = self.first_bags
        field = self._first_round(iter(entrants))
        while field and bags < self.bags:
            ranked, _ = self._ranked(field, bags)
            survivors, more = self._next_round(ranked, bags)
            self._run_in_time([(one, bag) for bag in range(bags, more) for one in survivors])
            # One that has diverged stays behind, and so may any that the deadline cut short.
            reached = sorted(one.bags for one in survivors)[len(survivors) // 2]
            if reached == bags:
                break
            field, bags = [one for one in survivors if one.bags >= reached], reached
        if not field:
            return [], np.zeros(0), bags
        ranked, weights = self._ranked(field, bags)
        kept = min(_MOST_MEMBERS, max(1, int((weights >= _LEAST_WEIGHT).sum())))
        return *self._ranked(ranked[:kept], bags), bags

    def _first_round(self, waiting: Iterator[Entrant]) -> list[Entrant]:
        """In heats that grow, since a deadline's worth of work is known only from the pace."""
        share, budget = _FIRST_SHARE if self.first_bags < self.bags else 1, self.budget
        field: list[Entrant] = []
        while True:
            room = share * (budget.spent + budget.left) - budget.spent
            if budget.deadline < inf:
                room = min(room, max(3 * budget.spent, room / 16))
            heat, waiting = _as_many_as_fit(waiting, room / self.first_bags, least=not field)
            if not heat:
                return field
            networks = [(one, bag) for one in heat for bag in range(self.first_bags)]
            if field:
                self._run_in_time(networks)
            else:  # without one variant there would be no model
                self.run(networks)
            field += [one for one in heat if one.bags == self.first_bags]

    def _next_round(self, ranked: list[Entrant], bags: int) -> tuple[list[Entrant], int]:
        """The better half goes on to twice the folds, as far as the work that is left allows."""
        more, left = min(2 * bags, self.bags), self.budget.left
        room = left if more == self.bags else left * _FIRST_SHARE
        most = max(ceil(len(ranked) / 2), _MOST_MEMBERS)
        survivors, _ = _as_many_as_fit(iter(ranked[:most]), room / (more - bags), _FEWEST_SURVIVORS)
        return survivors, min(more, bags + int(left / sum(one.work for one in survivors)))

    def _ranked(self, field: list[Entrant], bags: int) -> tuple[list[Entrant], Array]:
        """By weight rather than by loss, so that one that adds something new goes on."""
        weights = self.weigh(field, bags)
        order = np.argsort(-weights, kind="stable")
        return [field[place] for place in order], weights[order]

    def _run_in_time(self, heat: Heat) -> None:
        with cancelled_after(self.budget.seconds_left):
            self.run(heat)


def _as_many_as_fit(
    waiting: Iterator[Entrant], room: float, least: int
) -> tuple[list[Entrant], Iterator[Entrant]]:
    """The first entrants whose work adds up to no more than `room`, and the rest."""
    taken: list[Entrant] = []
    for entrant in waiting:
        room -= entrant.work
        if room < 0 and len(taken) >= least:
            return taken, chain([entrant], waiting)
        taken.append(entrant)
    return taken, waiting
