"""`fleetnet prune`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fleetnet.cli.options import Count, FolderFlags, Json, ReadFlags, SplitFlags, Threads
from fleetnet.cli.recipe_flags import assignments
from fleetnet.cli.text import assessment_data, print_json, print_table, result_data
from fleetnet.workflow.options import FolderOptions, ReadOptions, RecipeChoice, SplitOptions
from fleetnet.workflow.studies import Stage, run_pruning


def prune(
    model: Path,
    data: str,
    /,
    *,
    keep: float,
    by: Literal["weights", "units"] = "weights",
    rounds: Count = 3,
    epochs: int | None = None,
    recipe: Path | None = None,
    set: Annotated[tuple[str, ...], Parameter(metavar="PATH=VALUE", show_default=False)] = (),
    threads: Threads = None,
    split: SplitFlags = SplitOptions(),
    read: ReadFlags = ReadOptions(),
    output: FolderFlags = FolderOptions(),
    json: Json = False,
) -> None:
    """Shrink a model by removing weights or whole units, with retraining between rounds.

    Args:
        model: A model file, or the folder of a run.
        data: What it was trained on. By default, the same rows are held out as then.
        keep: The share of the weights, or of each hidden layer's units, that remains.
        by: What to remove. Units shrink the matrices, so the model also gets faster.
        rounds: In how many steps to get there.
        epochs: How long each round retrains, if not as long as the recipe says. 0 only cuts.
        recipe: How to retrain, if not as the model was trained. Its layers are not used.
        set: A change to how it retrains, such as l2=1e-4. It may be repeated.
    """
    options = RecipeChoice(None, recipe, assignments(set)), read, split, output
    how: dict[str, Any] = {"keep": keep, "by": by, "rounds": rounds, "epochs": epochs}
    before, after, result = run_pruning(model, data, *options, threads=threads, **how)
    if json:
        print_json(result_data(result) | {"before": _to_data(before), "after": _to_data(after)})
    else:
        basis = f"On {after.assessment.scored_on}" if after.assessment else ""
        lines = [["Before", *_cells(before)], ["After", *_cells(after)]]
        print_table(["", "Parameters", "Bytes", basis], lines)


def _to_data(stage: Stage) -> dict[str, Any]:
    sizes = {"parameters": stage.parameters, "bytes": stage.bytes}
    return sizes | (assessment_data(stage.assessment) or {})


def _cells(stage: Stage) -> list[str]:
    score = str(stage.assessment.headline) if stage.assessment else ""
    return [f"{stage.parameters:,}", f"{stage.bytes:,}", score]
