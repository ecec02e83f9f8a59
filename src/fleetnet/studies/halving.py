"""Successive halving for a sweep: every trial trains briefly, and the best of them for longer."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil, inf, log
from time import perf_counter

from fleetnet.studies.results import Trial, ranking
from fleetnet.training.sizing import sized

_FACTOR, _MOST_ROUNDS = 3, 3
_SAFETY = 0.95


def halved(
    trials: list[Trial],
    validate: Callable[[list[Trial], float], list[Trial | None]],
    rows: int,
    deadline: float,
    *,
    is_refitted: bool,
) -> list[Trial]:
    """A third go on after each round, to three times the epochs. Each is as its last round left it.

    `validate` scores trials in their order for so many seconds, and gives None for the rest.
    If the winner `is_refitted` afterwards, that is given the time of a round.
    """
    rounds = min(_MOST_ROUNDS, 1 + int(log(len(trials), _FACTOR) + 1e-9))
    scored: dict[int, Trial] = {}
    runners = list(range(len(trials)))
    for number in range(rounds):
        share = _FACTOR ** (number + 1 - rounds)
        shortened = [_shortened(trials[place], share, rows) for place in runners]
        end = perf_counter() + _SAFETY * (deadline - perf_counter()) / (
            rounds - number + is_refitted
        )
        # Without one trial there would be no model.
        sure = validate(shortened[:1], inf) if deadline < inf and not scored else []
        results = sure + validate(shortened[len(sure) :], end - perf_counter())
        ended = {place: x for place, x in zip(runners, results, strict=True) if x is not None}
        scored |= ended
        places, order = list(ended), ranking(list(ended.values()))
        runners = [places[at] for at in order[: ceil(len(order) / _FACTOR)]]
    return [scored[place] for place in sorted(scored)]


def _shortened(trial: Trial, share: float, rows: int) -> Trial:
    epochs = max(1, round(share * int(sized(trial.recipe, rows, parameters=1).epochs)))
    recipe, settings = trial.recipe.with_settings(epochs=epochs), {"epochs": epochs}
    return replace(trial, recipe=recipe, settings=trial.settings | settings, share_of_epochs=share)
