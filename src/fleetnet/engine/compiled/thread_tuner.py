"""Finds the number of threads that runs a plan fastest, by timing the steps as they go by.

No rule could: the same two threads gain a third on a small network when their cores share a cache,
take three times as long when they do not, and stall when another process wants a core. The choice
never changes a result.
"""

from itertools import cycle

_LONGEST_BURST = 0.1
"""Compiled code hands control back this often, in seconds, so that Python can act on Ctrl-C."""
_TRIAL = 0.005
_SHORTEST_WAIT, _LONGEST_WAIT = 0.03, 3.0
_WAIT_PER_LOSS = 100
"""Trials that come to nothing take one part in this many of the time."""


class ThreadTuner:
    """Sets the `size` and `steps` of each burst. Now and then it tries twice, half or just one."""

    def __init__(self, size: int, most: int, guessed_step_seconds: float) -> None:
        self.size = self._settled = size
        self._most, self._factors = most, cycle((2, 0.5, 0))
        self._step_seconds = {size: guessed_step_seconds}
        self._burst, self._wait = _TRIAL, _SHORTEST_WAIT

    @property
    def steps(self) -> int:
        share = min(1, self.size / self._settled)
        return max(1, int(share * self._burst / self._step_seconds[self._settled]))

    def report(self, steps: int, seconds: float) -> None:
        """Takes the time of a burst, and sets up the next."""
        was_trial, known = self.size != self._settled, self._step_seconds
        known[self.size] = seconds / steps
        fastest = min(known, key=known.__getitem__)
        if fastest != self._settled:
            # One timing may mislead, so the loser soon gets another chance.
            self._settled, self._burst, self._wait = fastest, _TRIAL, _SHORTEST_WAIT
        elif was_trial:
            lost = seconds - steps * known[fastest]
            # A trial takes a whole step, so a network with slow steps must wait longer.
            longest = max(_LONGEST_WAIT, _WAIT_PER_LOSS * known[fastest])
            self._wait = min(max(_WAIT_PER_LOSS * lost, _SHORTEST_WAIT), longest)
        else:
            self._wait -= seconds
        if self._wait <= 0 and self._most > 1:
            self.size, self._burst = self._rival(), _TRIAL
        else:
            self.size, self._burst = fastest, min(4 * self._burst, _LONGEST_BURST)

    def _rival(self) -> int:
        sizes = (min(max(round(self._settled * f), 1), self._most) for f in self._factors)
        return next(size for size in sizes if size != self._settled)
