"""`fleetnet cv`."""

from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

from cyclopts import Parameter

from fleetnet.cli.choosing import prepare, suited_to
from fleetnet.cli.options import Output, Reading, Spreading, Ties
from fleetnet.cli.recipe_flags import RecipeFlags
from fleetnet.cli.rows import Rows
from fleetnet.cli.run_folder import PREDICTIONS, run_folder
from fleetnet.cli.scoring import estimates_data, print_estimates
from fleetnet.cli.text import print_json, print_readings, print_table
from fleetnet.methods import settings
from fleetnet.studies.comparison import compare
from fleetnet.studies.cross_validation import cross_validate
from fleetnet.studies.learning_curve import learning_curve
from fleetnet.studies.results import Comparison, CrossValidation, LearningCurve
from fleetnet.training.recipe import Recipe


def cv(
    data: str,
    /,
    *,
    folds: int = 5,
    against: Annotated[Path | None, Parameter(metavar="RECIPE")] = None,
    sizes: str | None = None,
    spreading: Spreading = Spreading(),
    flags: RecipeFlags = RecipeFlags(),
    ties: Ties = Ties(),
    reading: Reading = Reading(),
    output: Output = Output(),
) -> None:
    """Estimate a recipe's error on new data by cross-validation.

    Args:
        data: A named set, a file or a folder. Its own validation and test rows are not used.
        folds: How many parts to hold out, in turn.
        against: A second TOML recipe, to compare with on the same folds.
        sizes: Also score smaller training sets: counts or shares, such as 0.1,0.3,1.0.
    """
    rival = None if against is None else Recipe.load(against)
    counts = None if sizes is None else settings.parse(f"[{sizes}]")
    with run_folder(output, data, "cv") as folder:
        job = prepare(data, flags, reading, ties)
        rows = job.data.parts["train"]
        job.announce({f"in {folds} folds": len(rows)})
        options = {"folds": folds, "metric": ties.metric, **rows.ties, **spreading.arguments}

        began, comparison = perf_counter(), None
        curve = counts and learning_curve(job.recipe, *rows.pair, sizes=counts, **options)
        if rival is None:
            result = cross_validate(job.recipe, *rows.pair, **options)
        else:
            rival = suited_to(job.data, replace(rival, task=rival.task or job.task))
            comparison = compare(job.recipe, rival, *rows.pair, **options)
            result = comparison.first
        seconds = perf_counter() - began

        folder.save(job.recipe)
        _write_predictions(result, rows, folder.path / PREDICTIONS)
        print_readings(result.models[0])
        if output.json:
            facts = {"task": job.task, "rows": len(rows) + job.data.left_out, "seconds": seconds}
            print_json(facts | _to_data(result, comparison, curve) | {"out": str(folder.path)})
        else:
            _print(result, comparison, curve, rows)
        timing = {"Training time": f"{seconds:.1f} s"}
        folder.write_report(result, train=rows.pair, rows=rows.places, facts=timing)


def _write_predictions(result: CrossValidation, rows: Rows, path: Path) -> None:
    from fleetnet.cli.spreadsheet import prediction_columns, write_csv

    columns = prediction_columns(result.predictions, result.probabilities, result.models[0].classes)
    truth = result.out_of_fold.y
    places = rows.place_of(result.rows)
    write_csv({"row": places} | ({"target": truth} if truth.ndim == 1 else {}) | columns, path)


def _to_data(
    result: CrossValidation, comparison: Comparison | None, curve: LearningCurve | None
) -> dict[str, Any]:
    def scores(of: CrossValidation) -> dict[str, Any]:
        return {"scores": of.scores.tolist(), "mean": of.mean, **estimates_data(of.estimates)}

    data = {"folds": len(result.folds), "scored_on": result.scored_on, **scores(result)}
    if comparison is not None:
        test = {name: getattr(comparison, name) for name in ("difference", "interval", "p_value")}
        data |= {"against": scores(comparison.second), "comparison": test}
    return data | ({"learning_curve": asdict(curve)} if curve else {})


def _print(
    result: CrossValidation, comparison: Comparison | None, curve: LearningCurve | None, rows: Rows
) -> None:
    shown = result.headline.format
    print_estimates("Mean", result.estimates, f"{result.scored_on} of {rows}")
    print(f"By fold: {', '.join(map(shown, result.scores))}")
    if comparison is not None:
        print(f"The second recipe has {comparison.second.headline}.\n{comparison}.")
    if curve is not None:
        lines = zip(curve.sizes, curve.train_scores, curve.scores, strict=True)
        print_table(
            ["Training rows", "on them", "held out"],
            ([f"{size:,}", shown(seen), shown(unseen)] for size, seen, unseen in lines),
        )
