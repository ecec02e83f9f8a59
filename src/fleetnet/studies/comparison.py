"""Whether one recipe is really better than another."""

from typing import Any

from fleetnet.studies.cross_validation import validate_each
from fleetnet.studies.folds import mean_over
from fleetnet.studies.results import Comparison
from fleetnet.studies.study import Study
from fleetnet.training.recipe import Recipe


def compare(
    first: Recipe,
    second: Recipe,
    X: Any,
    y: Any,
    *,
    folds: Any = 10,
    groups: Any = None,
    time: Any = None,
    metric: Any = None,
    sample_weight: Any = None,
    threads: int | None = None,
    cluster: Any = None,
    progress: bool = False,
) -> Comparison:
    """Cross-validates both on the same folds, and tests the difference. See `cross_validate`."""
    study = Study.of([first, second], X, y, sample_weight, groups, time)
    a, b = validate_each([first, second], study, folds, metric, threads, cluster, progress)
    mean = mean_over(a.folds, a.scores - b.scores)
    return Comparison(a, b, mean.value, mean.interval, mean.t, mean.p_value)
