"""`fleetnet sweep`."""

from typing import Annotated, Any

from cyclopts import Parameter

from fleetnet.cli.options import (
    Count,
    FolderFlags,
    Json,
    ReadFlags,
    SplitFlags,
    Switch,
    WorkerFlags,
)
from fleetnet.cli.recipe_flags import RecipeFlags, as_setting, split_assignment
from fleetnet.cli.text import (
    estimates_data,
    print_estimates,
    print_json,
    print_line,
    print_table,
    result_data,
)
from fleetnet.methods.settings import written
from fleetnet.studies.results import Sweep, Trial
from fleetnet.studies.search_space import Between
from fleetnet.workflow.options import FolderOptions, ReadOptions, SplitOptions, WorkerOptions
from fleetnet.workflow.run_folder import TRIALS
from fleetnet.workflow.studies import run_sweep

_MOST_LINES = 30


def sweep(
    data: str,
    /,
    *,
    vary: Annotated[tuple[str, ...], Parameter(metavar="PATH=VALUES", show_default=False)] = (),
    draws: Count | None = None,
    restarts: Count = 1,
    halving: Annotated[bool | None, Parameter(show_default=False)] = None,
    time_limit: Annotated[float | None, Parameter(metavar="SECONDS")] = None,
    parameters: Count | None = None,
    folds: int | None = None,
    test_all: Switch = False,
    resume: Switch = False,
    workers: WorkerFlags = WorkerOptions(),
    flags: RecipeFlags = RecipeFlags(),
    split: SplitFlags = SplitOptions(),
    read: ReadFlags = ReadOptions(),
    output: FolderFlags = FolderOptions(),
    json: Json = False,
) -> None:
    """Try many settings, choose on validation rows or by folds, and test the winner once.

    Args:
        data: A named set, a file or a folder.
        vary: A setting and its values, such as optimizer.learning_rate=0.5,0.1 or depth=1,2,3.
            Repeat it for a grid. By default, the usual settings are drawn around the recipe's.
        draws: Try that many combinations at random. A setting's values may then be a range, such
            as "Between(0.001, 1, log=true)".
        restarts: Try each combination from that many seeds.
        halving: Train every trial briefly, and only the best in full. It is the default with a
            time limit, or with nothing to vary.
        time_limit: Try as many trials as so many seconds allow.
        parameters: Give each depth the width that comes nearest this many parameters.
        folds: Score each trial by cross-validation, instead of on validation rows.
        test_all: Score every trial on the test rows, and say so in the report.
        resume: Go on in the folder of an earlier sweep, reusing the trials that still apply.
    """
    space = dict(map(_values, vary)) | ({"parameters": [parameters]} if parameters else {})
    options = flags.choice, read, split, workers, output
    search: dict[str, Any] = {"draws": draws, "restarts": restarts, "test_all": test_all}
    search |= {"halving": halving, "time_limit": time_limit}
    trials, result = run_sweep(data, *options, vary=space, folds=folds, resume=resume, **search)
    if json:
        print_json(result_data(result) | _to_data(trials))
    else:
        _print(trials)


def _values(text: str) -> tuple[str, Any]:
    path, values = split_assignment(text, "--vary optimizer.learning_rate=0.5,0.1")
    if isinstance(values, Between):
        return path, values
    return path, [as_setting(path, x) for x in (values if isinstance(values, list) else [values])]


def _to_data(result: Sweep) -> dict[str, Any]:
    def described(trial: Trial) -> dict[str, Any]:
        return {
            "settings": trial.settings,
            "seed": trial.recipe.seed,
            "score": trial.score,
            "failure": trial.failure or None,
            "test": trial.test and estimates_data(trial.test.estimates),
        }

    assert result.best.validation is not None
    best = described(result.best)
    return {
        "metric": result.best.validation.headline.metric,
        "scored_on": result.scored_on,
        "trials": [described(trial) for trial in result.trials],
        "best": best,
        "test": best["test"],
        "tested_all": result.tested_all,
        "reused": result.reused,
    }


def _print(result: Sweep) -> None:
    assert result.best.validation is not None
    headline, names = result.best.validation.headline, list(result.best.settings)

    def line(trial: Trial) -> list[str]:
        values = (trial.settings[name] for name in names)
        cells = [f"{x:.4g}" if isinstance(x, float) else written(x) for x in values]
        score = "diverged" if trial.diverged else headline.format(trial.score)
        test = [headline.format(trial.test.headline.value)] if trial.test else []
        return [*cells, str(trial.recipe.seed), score, *test * result.tested_all]

    print_line(f"{len(result.trials):,} trials, scored on {result.scored_on}, the best first:")
    header = [*names, "seed", headline.metric, *["test"] * result.tested_all]
    print_table(header, map(line, result.ranked[:_MOST_LINES]))
    if len(result.ranked) > _MOST_LINES:
        print_line(f"The rest are in {TRIALS}.")
    if result.test is None:
        print_line("No rows were kept for a test. Being chosen flatters the best score.")
    else:
        met = "every trial met" if result.tested_all else "only the winner met"
        print_estimates(f"The winner has test {result.test}, which {met}.", result.test.estimates)
