"""`fleetnet prune`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated, Any, Literal, NamedTuple

from cyclopts import Parameter

from fleetnet.cli.holding import divide, usual_valid_share
from fleetnet.cli.loading import load_labelled
from fleetnet.cli.options import Count, Holding, Output, Reading
from fleetnet.cli.recipe_flags import assignments
from fleetnet.cli.rows import Expected
from fleetnet.cli.run_folder import MODEL, load_model, model_file, run_folder
from fleetnet.cli.scoring import Score
from fleetnet.cli.split_record import as_before, save_split, vetted
from fleetnet.cli.text import describe_recipe, print_json, print_table, say
from fleetnet.studies import pruning
from fleetnet.training.model import Model
from fleetnet.training.recipe import Recipe
from fleetnet.training.shorthands import changed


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
    threads: Count | None = None,
    holding: Holding = Holding(),
    reading: Reading = Reading(),
    output: Output = Output(),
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
        threads: The most threads to use. By default, one for each core.
    """
    whole = load_model(model)
    retraining = changed(Recipe.load(recipe) if recipe else whole.recipe, assignments(set))
    expected, size = Expected.by(whole), model_file(model).stat().st_size
    holding = as_before(holding, model)
    with run_folder(output, data, "pruned") as folder:
        loaded = load_labelled(data, reading, holding, expected)
        share = usual_valid_share(retraining)
        rows = divide(loaded, holding, reading, whole.task.name, share, expected)
        rows = vetted(rows, whole, model)
        if epochs != 0:
            shown = changed(retraining, {"epochs": epochs} if epochs and epochs > 0 else {})
            say(f"Recipe, for each of {rounds} rounds:", *describe_recipe(shown))

        began = perf_counter()
        pruned = pruning.prune(
            whole,
            *rows.pool.pair,
            keep=keep,
            by=by,
            valid=rows.valid and rows.valid.pair,
            rounds=rounds,
            epochs=epochs,
            recipe=retraining,
            rows=rows.numbers,
            threads=threads,
            progress=True,
            **rows.pool.ties,
        )
        seconds = perf_counter() - began
        folder.save(pruned.recipe, pruned)
        save_split(folder, holding, rows, pruned)

        judged, train_y = rows.test or rows.valid, rows.pool.y[rows.numbers]

        def stage(of: Model, size: int) -> Stage:
            score = Score(of, judged, holding.metric, threads, train_y) if judged else None
            return Stage(of, size, score)

        before, after = stage(whole, size), stage(pruned, (folder.path / MODEL).stat().st_size)
        if output.json:
            stages = {"before": before.to_data(), "after": after.to_data()}
            print_json(stages | {"seconds": seconds, "out": str(folder.path)})
        else:
            header = ["", "Parameters", "Bytes", f"On {judged}" if judged else ""]
            print_table(header, [["Before", *before.cells()], ["After", *after.cells()]])
        assessment = after.score and after.score.assessment
        folder.write_report(pruned, assessment=assessment, **rows.for_report(seconds))


class Stage(NamedTuple):
    model: Model
    size: int
    score: Score | None

    def to_data(self) -> dict[str, Any]:
        scores = self.score.to_data() if self.score else {}
        return {"parameters": self.model.parameter_count, "bytes": self.size, **scores}

    def cells(self) -> list[str]:
        score = str(self.score.assessment.headline) if self.score else ""
        return [f"{self.model.parameter_count:,}", f"{self.size:,}", score]
