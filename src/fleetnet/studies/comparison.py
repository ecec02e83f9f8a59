"""Whether one recipe is really better than another."""

from collections.abc import Callable
from typing import Any

from fleetnet.data.dataset import Dataset
from fleetnet.model.recipe import Recipe, as_recipe
from fleetnet.studies.cross_validation import validate_each
from fleetnet.studies.folds import mean_over
from fleetnet.studies.results import Comparison


def compare(
    first: Recipe | Callable[..., Recipe],
    second: Recipe | Callable[..., Recipe],
    X: Any,
    y: Any = None,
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
    data = Dataset.of(X, y, sample_weight, groups, time)
    recipes = as_recipe(first, data), as_recipe(second, data)
    a, b = validate_each(recipes, data, folds, metric, threads, cluster, progress)
    mean = mean_over(a.folds, a.scores - b.scores)
    return Comparison(a, b, mean.value, mean.interval, mean.t, mean.p_value)
