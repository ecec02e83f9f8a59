"""Shapley values, by walks that turn a background row into the row at hand, a player at a time.

Each walk credits a player with the change in the answer at its step, so the credits add up
exactly. Every order is walked in reverse too, which is exact for interactions of two players.
"""

from collections.abc import Callable

import numpy as np

from fleetnet.engine import Array

_STEPS_PER_ROW = 400
_FEWEST_REFERENCES = 2
_BLOCK_ELEMENTS = 1 << 21


class Game:
    def __init__(self, answer: Callable[[Array], Array], players: Array, background: Array) -> None:
        """`answer` maps rows to (rows, outputs). `players` numbers the owner of each feature."""
        self._answer, self._players, self._background = answer, players, background
        self._count = int(players.max()) + 1
        self._at_background = answer(background)
        self.base = self._at_background.mean(axis=0)
        affordable = max(_FEWEST_REFERENCES, _STEPS_PER_ROW // (2 * self._count))
        self._references = np.arange(min(1 << affordable.bit_length() - 1, 64)) % len(background)
        # Every row takes the same walks, so its values do not depend on the rows beside it.
        random = np.random.default_rng(0)
        walks = max(len(self._references), len(background))
        self._orders = np.array([random.permutation(self._count) for _ in range(walks)], np.int32)
        # Rows walk only from a few references. The way from the whole background to those is the
        # same for all of them, and so is walked once.
        everyone = np.arange(len(background))
        ends = background[self._references[everyone % len(self._references)]]
        self._shared = self._credits(everyone, ends, everyone).mean(axis=0)

    @property
    def rows_at_once(self) -> int:
        per_row = 2 * len(self._references) * max(len(self._players), self._count * len(self.base))
        return max(1, _BLOCK_ELEMENTS // 8 // per_row)

    def values(self, rows: Array) -> Array:
        """Shaped (rows, players, outputs). With `base`, each row's add up to its answer."""
        count = len(self._references)
        orders = np.tile(np.arange(count), len(rows))
        credits = self._credits(self._references[orders], rows.repeat(count, axis=0), orders)
        return self._shared + credits.reshape(len(rows), count, self._count, -1).mean(axis=1)

    def _credits(self, starts: Array, ends: Array, orders: Array) -> Array:
        """For walks from some background rows to `ends`: the mean of each order and its reverse."""
        forward = self._orders[orders]
        return sum(self._walk(starts, ends, order) for order in (forward, forward[:, ::-1])) / 2  # type: ignore[return-value]

    def _walk(self, starts: Array, ends: Array, orders: Array) -> Array:
        origins = self._background[starts]
        # A player whose features are the same at both ends needs no step.
        differs = np.zeros(orders.shape, bool)
        walks, features = np.nonzero(origins != ends)
        differs[walks, self._players[features]] = True
        walks, steps = np.nonzero(np.take_along_axis(differs, orders, axis=1))
        turns = np.argsort(orders, axis=1).astype(np.int32)[:, self._players]

        answers = np.empty((len(walks), len(self.base)))
        size = max(1, _BLOCK_ELEMENTS // ends.shape[1])
        for part in (slice(start, start + size) for start in range(0, len(walks), size)):
            some = walks[part]
            has_turned = turns[some] <= steps[part, None]
            answers[part] = self._answer(np.where(has_turned, ends[some], origins[some]))

        is_first = np.diff(walks, prepend=-1)[:, None] > 0
        before = np.where(is_first, self._at_background[starts[walks]], np.roll(answers, 1, axis=0))
        credits = np.zeros((*orders.shape, len(self.base)))
        credits[walks, orders[walks, steps]] = answers - before
        return credits
