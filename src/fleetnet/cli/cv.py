"""`fleetnet cv`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fleetnet.cli.options import FolderFlags, Json, ReadFlags, ScoreFlags, WorkerFlags
from fleetnet.cli.recipe_flags import RecipeFlags
from fleetnet.cli.text import estimates_data, print_estimates, print_json, print_line, print_table
from fleetnet.methods.settings import parse
from fleetnet.studies.results import CrossValidation
from fleetnet.workflow.options import FolderOptions, ReadOptions, ScoreOptions, WorkerOptions
from fleetnet.workflow.studies import CrossValidated, run_cross_validation


def cv(
    data: str,
    /,
    *,
    folds: int = 5,
    against: Annotated[Path | None, Parameter(metavar="RECIPE")] = None,
    sizes: str | None = None,
    workers: WorkerFlags = WorkerOptions(),
    flags: RecipeFlags = RecipeFlags(),
    scoring: ScoreFlags = ScoreOptions(),
    read: ReadFlags = ReadOptions(),
    output: FolderFlags = FolderOptions(),
    json: Json = False,
) -> None:
    """Estimate a recipe's error on new data by cross-validation.

    Args:
        data: A named set, a file or a folder. Its own validation and test rows are not used.
        folds: How many parts to hold out, in turn.
        against: A second TOML recipe, to compare with on the same folds.
        sizes: Also score smaller training sets: counts or shares, such as 0.1,0.3,1.0.
    """
    counts = None if sizes is None else parse(f"[{sizes}]")
    options = flags.choice, read, scoring, workers, output
    done = run_cross_validation(data, *options, folds=folds, against=against, sizes=counts)
    if json:
        print_json(_to_data(done))
    else:
        _print(done)


def _to_data(done: CrossValidated) -> dict[str, Any]:
    def scores(of: CrossValidation) -> dict[str, Any]:
        return {"scores": of.scores.tolist(), "mean": of.mean, **estimates_data(of.estimates)}

    result, comparison, curve, source, seconds, folder, notices = done
    rows = source.parts.train.count + source.rows_without_target
    data: dict[str, Any] = {
        "task": result.models[0].task.name,
        "rows": rows,
        "seconds": seconds,
        "out": str(folder),
    }
    data["notices"] = list(map(asdict, notices))
    data |= {"folds": len(result.folds), "scored_on": result.scored_on, **scores(result)}
    if comparison is not None:
        test = {name: getattr(comparison, name) for name in ("difference", "interval", "p_value")}
        data |= {"against": scores(comparison.second), "comparison": test}
    return data | ({"learning_curve": asdict(curve)} if curve else {})


def _print(done: CrossValidated) -> None:
    result, comparison, curve, source, *_ = done
    basis, shown = f"{result.scored_on} of {source.parts.train}", result.headline.format
    print_estimates(f"Mean {result.headline}, on {basis}.", result.estimates)
    print_line(f"By fold: {', '.join(map(shown, result.scores))}")
    if comparison is not None:
        print_line(f"The second recipe has {comparison.second.headline}.\n{comparison}.")
    if curve is not None:
        lines = zip(curve.sizes, curve.train_scores, curve.scores, strict=True)
        print_table(
            ["Training rows", "on them", "held out"],
            ([f"{size:,}", shown(seen), shown(unseen)] for size, seen, unseen in lines),
        )
