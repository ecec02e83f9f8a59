"""`fleetnet train`."""

from math import prod
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fleetnet.cli.options import FolderFlags, Json, ReadFlags, SplitFlags, Switch, Threads
from fleetnet.cli.recipe_flags import RecipeFlags
from fleetnet.cli.text import assessment_data, print_estimates, print_json, print_line, result_data
from fleetnet.evaluation.checks import model_validation
from fleetnet.model.model import Model
from fleetnet.workflow.autofit import autofit
from fleetnet.workflow.options import FolderOptions, ReadOptions, SplitOptions
from fleetnet.workflow.result import Result


def train(
    data: str,
    /,
    *,
    start: Annotated[Path | None, Parameter("--from", metavar="MODEL")] = None,
    time_limit: Annotated[float | None, Parameter(metavar="SECONDS")] = None,
    refit: Switch = False,
    resume: Switch = False,
    threads: Threads = None,
    scheduler: str | None = None,
    flags: RecipeFlags = RecipeFlags(),
    split: SplitFlags = SplitOptions(),
    read: ReadFlags = ReadOptions(),
    output: FolderFlags = FolderOptions(),
    json: Json = False,
) -> None:
    """Train a model, score it on held-out rows, and write a report.

    Args:
        data: mnist, fashion-mnist, a table, a .npz file, or a folder of pictures or IDX files.
        start: A saved model to train on from. Its recipe is the one to start from.
        time_limit: Find the best model that so many seconds allow.
        refit: Once the model is scored, train it again on all the rows, and save that one.
        scheduler: The address of a Dask scheduler, whose workers then train a table's networks.
        resume: Finish an interrupted run, with the weights that it would have ended with.
    """
    preset, recipe, settings = flags.choice
    options: dict[str, Any] = vars(split) | vars(read) | vars(output) | {"out": output.out or True}
    options |= {"preset": preset, "recipe": recipe, "set": settings, "threads": threads}
    options |= {"time_limit": time_limit, "refit": refit, "scheduler": scheduler}
    result = autofit(data, start=start, resume=resume, progress=True, **options)
    if json:
        print_json(result_data(result) | _to_data(result))
        return
    print_estimates(result.headline, result.test.estimates if result.test else {})
    if valid := result.valid:
        score = valid.headline
        print_line(f"Validation {score.metric} {score.format(score.value)}, on {valid.scored_on}.")


def _to_data(result: Result) -> dict[str, Any]:
    model = result.model
    return {
        "features": list(
            model.encoder.features if model.encoder else range(prod(model.inputs.shape))
        ),
        "recipe": model.recipe.to_data(),
        "parameters": model.parameter_count,
        "valid": assessment_data(result.valid) or _inner_validation(model),
        "test": assessment_data(result.test),
        "refitted": result.scored_model is not None,
    }


def _inner_validation(model: Model) -> dict[str, Any] | None:
    if (score := model_validation(model)) is None:
        return None
    is_regression = model.task.name == "regression"
    figure = {"rmse": score.error} if is_regression else {"accuracy": 1 - score.error}
    return {
        "loss": score.loss,
        **figure,
        "scored_on": "the training rows that each network held out",
    }
