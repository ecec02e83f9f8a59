"""Successive halving: many variants train on a few folds, and the best of them on more."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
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
_HEATS, _MOST_MISSES = 6, 5
_FEWEST_NETWORKS = 4
"""In a heat, so that the cores are kept busy."""
_FEWEST_SURVIVORS = 4
_LEAST_WEIGHT = 0.01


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
    weight: float = 0.0
    """In the latest mean that it was weighed for."""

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
    def whole(self) -> float:
        return self.spent + max(self.left, 0)

    @property
    def share_spent(self) -> float:
        return self.spent / self.whole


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
    most_winners: int

    def winners(self, entrants: Iterable[Entrant]) -> tuple[list[Entrant], Array, int]:
        """The heaviest first, their weights, and the number of folds that they all have."""
        bags = self.first_bags
        runners = self._first_round(iter(entrants))
        while runners and bags < self.bags:
            ranked, _ = self._ranked(runners, bags)
            survivors, more = self._next_round(ranked, bags)
            self._run_in_time([(one, bag) for bag in range(bags, more) for one in survivors])
            # One that has diverged stays behind, and so may any that the deadline cut short.
            reached = sorted(one.bags for one in survivors)[len(survivors) // 2]
            if reached == bags:
                break
            runners, bags = [one for one in survivors if one.bags >= reached], reached
        if not runners:
            return [], np.zeros(0), bags
        ranked, weights = self._ranked(runners, bags)
        kept = min(self.most_winners, max(1, int((weights >= _LEAST_WEIGHT).sum())))
        return *self._ranked(ranked[:kept], bags), bags

    def _first_round(self, waiting: Iterator[Entrant]) -> list[Entrant]:
        """In heats, so that the pace and the standings so far can guide what follows."""
        runners: list[Entrant] = []
        while heat := self._next_heat(waiting, is_first=not runners):
            longest_first = sorted(heat, key=lambda one: -one.work)  # so that no core idles long
            networks = [(one, bag) for one in longest_first for bag in range(self.first_bags)]
            if runners:
                self._run_in_time(networks)
            else:  # without one variant there would be no model
                self.run(networks)
            runners += [one for one in heat if one.bags == self.first_bags]
            if runners:
                self._ranked(runners, self.first_bags)
        return runners

    def _next_heat(self, waiting: Iterator[Entrant], *, is_first: bool) -> list[Entrant]:
        """An entrant for which there is no room is passed over."""
        whole = self.budget.whole * (_FIRST_SHARE if self.first_bags < self.bags else 1)
        heat: list[Entrant] = []
        work, misses = 0.0, 0
        for entrant in waiting:
            more = entrant.work * self.first_bags
            if self.budget.spent + work + more <= whole or (is_first and not heat):
                heat.append(entrant)
                work += more
            else:
                misses += 1
            is_full = work >= whole / _HEATS and len(heat) * self.first_bags >= _FEWEST_NETWORKS
            if is_full or misses == _MOST_MISSES:
                break
        return heat

    def _next_round(self, ranked: list[Entrant], bags: int) -> tuple[list[Entrant], int]:
        """The better half goes on to twice the folds, as far as the work that is left allows."""
        more, left = min(2 * bags, self.bags), self.budget.left
        room = left if more == self.bags else left * _FIRST_SHARE
        ranked = ranked[: max(ceil(len(ranked) / 2), self.most_winners)]
        totals = np.cumsum([one.work for one in ranked])
        survivors = ranked[: max(_FEWEST_SURVIVORS, int(np.sum(totals * (more - bags) <= room)))]
        return survivors, min(more, bags + int(max(left, 0) / totals[len(survivors) - 1]))

    def _ranked(self, runners: list[Entrant], bags: int) -> tuple[list[Entrant], Array]:
        """By weight rather than by loss, so that one that adds something new goes on."""
        weights = self.weigh(runners, bags)
        for runner, weight in zip(runners, weights.tolist(), strict=True):
            runner.weight = weight
        order = np.argsort(-weights, kind="stable")
        return [runners[place] for place in order], weights[order]

    def _run_in_time(self, heat: Heat) -> None:
        with cancelled_after(self.budget.seconds_left):
            self.run(heat)
