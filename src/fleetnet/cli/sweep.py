"""`fleetnet sweep`."""

from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

from cyclopts import Parameter

from fleetnet.cli.choosing import prepare
from fleetnet.cli.holding import divide
from fleetnet.cli.options import Count, Holding, Output, Reading, Spreading, Switch
from fleetnet.cli.recipe_flags import RecipeFlags, as_setting, split_assignment
from fleetnet.cli.run_folder import TRIALS, run_folder
from fleetnet.cli.scoring import Score, estimates_data, print_estimates
from fleetnet.cli.split_record import save_split
from fleetnet.cli.text import print_json, print_readings, print_table, say, written
from fleetnet.errors import InputError
from fleetnet.studies import sweep as sweeping
from fleetnet.studies.results import Assessment, Sweep, Trial
from fleetnet.studies.search_space import Between

_VALID_SHARE = 0.2
_MOST_LINES = 30


def sweep(
    data: str,
    /,
    *,
    vary: Annotated[tuple[str, ...], Parameter(metavar="PATH=VALUES", show_default=False)] = (),
    draws: Count | None = None,
    restarts: Count = 1,
    parameters: Count | None = None,
    folds: int | None = None,
    test_all: Switch = False,
    resume: Switch = False,
    spreading: Spreading = Spreading(),
    flags: RecipeFlags = RecipeFlags(),
    holding: Holding = Holding(),
    reading: Reading = Reading(),
    output: Output = Output(),
) -> None:
    """Try many settings, choose on validation rows or by folds, and test the winner once.

    Args:
        data: A named set, a file or a folder.
        vary: A setting and its values, such as optimizer.learning_rate=0.5,0.1 or depth=1,2,3.
            Repeat it for a grid.
        draws: Try that many combinations at random. A setting's values may then be a range, such
            as "Between(0.001, 1, log=true)".
        restarts: Try each combination from that many seeds.
        parameters: Give each depth the width that comes nearest this many parameters.
        folds: Score each trial by cross-validation, instead of on validation rows.
        test_all: Score every trial on the test rows, and say so in the report.
        resume: Go on in the folder of an earlier sweep, reusing the trials that still apply.
    """
    space = dict(map(_values, vary)) | ({"parameters": [parameters]} if parameters else {})
    if not space and restarts == 1:
        raise InputError("Say what to try, as in --vary optimizer.learning_rate=0.01,0.001.")
    if folds is not None and holding.valid is not None:
        raise InputError("Give --folds or --valid, not both.")
    with run_folder(output, data, "sweep", resume) as folder:
        job = prepare(data, flags, reading, holding, varied=space)
        by_folds = replace(holding, valid="0")
        rows = divide(
            job.data, holding if folds is None else by_folds, reading, job.task, _VALID_SHARE
        )
        if folds is None and rows.valid is None:
            raise InputError(
                "A sweep needs rows to choose on: give --valid a share, or use --folds."
            )
        job.announce(rows.counts)

        began, train = perf_counter(), rows.train
        result = sweeping.sweep(
            job.recipe,
            space,
            train.X,
            train.y,
            valid=rows.valid and rows.valid.pair,
            test=rows.test and rows.test.pair,
            folds=folds,
            metric=holding.metric,
            draws=draws,
            restarts=restarts,
            test_all=test_all,
            out=folder.path,
            **train.ties,
            **spreading.arguments,
        )
        seconds = perf_counter() - began

        winner = result.best.fitted
        assert winner is not None
        if rows.test and (holding.group or holding.time):  # tied rows widen the interval
            score = Score(winner, rows.test, holding.metric, spreading.threads, train.y)
            result = _with_test(result, score.assessment)
        folder.save(result.best.recipe, winner)
        save_split(folder, holding, rows, winner)
        _write_trials(result, folder.path / TRIALS)
        print_readings(winner)
        if result.reused:
            say(f"Reused {result.reused:,} fits from an earlier run.")
        if output.json:
            facts = {"task": job.task, "rows": sum(rows.counts.values()) + job.data.left_out}
            print_json(facts | _to_data(result) | {"seconds": seconds, "out": str(folder.path)})
        else:
            _print(result, str(rows.test))
        folder.write_report(result, **rows.for_report(seconds))


def _values(text: str) -> tuple[str, Any]:
    path, values = split_assignment(text, "--vary optimizer.learning_rate=0.5,0.1")
    if isinstance(values, Between):
        return path, values
    return path, [as_setting(path, x) for x in (values if isinstance(values, list) else [values])]


def _with_test(result: Sweep, test: Assessment) -> Sweep:
    best = replace(result.best, test=test)
    trials = [best if trial is result.best else trial for trial in result.trials]
    return replace(result, trials=trials, ranked=[best, *result.ranked[1:]])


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


def _write_trials(result: Sweep, path: Path) -> None:
    from fleetnet.cli.spreadsheet import write_csv

    trials = result.ranked
    columns = {name: [written(t.settings[name]) for t in trials] for name in trials[0].settings}
    scores = {
        "seed": [trial.recipe.seed for trial in trials],
        "score": [None if trial.diverged else trial.score for trial in trials],
        "test": [trial.test and trial.test.headline.value for trial in trials],
        "failure": [trial.failure or None for trial in trials],
    }
    write_csv(columns | scores, path)


def _print(result: Sweep, test_rows: str) -> None:
    assert result.best.validation is not None
    headline, names = result.best.validation.headline, list(result.best.settings)

    def line(trial: Trial) -> list[str]:
        values = (trial.settings[name] for name in names)
        cells = [f"{x:.4g}" if isinstance(x, float) else written(x) for x in values]
        score = "diverged" if trial.diverged else headline.format(trial.score)
        test = [headline.format(trial.test.headline.value)] if trial.test else []
        return [*cells, str(trial.recipe.seed), score, *test * result.tested_all]

    print(f"{len(result.trials):,} trials, scored on {result.scored_on}, the best first:")
    header = [*names, "seed", headline.metric, *["test"] * result.tested_all]
    print_table(header, map(line, result.ranked[:_MOST_LINES]))
    if len(result.ranked) > _MOST_LINES:
        print(f"The rest are in {TRIALS}.")
    if result.test is None:
        print("No rows were kept for a test. Being chosen flatters the best score.")
    else:
        met = "every trial met" if result.tested_all else "only the winner met"
        print_estimates("The winner has test", result.test.estimates, f"{test_rows}, which {met}")
