"""`fleetnet train`."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

from cyclopts import Parameter

from fleetnet.cli.choosing import prepare
from fleetnet.cli.holding import divide, usual_valid_share
from fleetnet.cli.options import Count, Holding, Output, Reading, Switch
from fleetnet.cli.recipe_flags import RecipeFlags
from fleetnet.cli.rows import Expected
from fleetnet.cli.run_folder import RECIPE, RunFolder, load_model, run_folder
from fleetnet.cli.scoring import Score, inner_validation, print_scores
from fleetnet.cli.split_record import as_before, save_split, vetted
from fleetnet.cli.text import print_json, print_readings, say
from fleetnet.errors import DivergenceError
from fleetnet.training import train as training
from fleetnet.training.model import Model
from fleetnet.training.recipe import Recipe


def train(
    data: str,
    /,
    *,
    start: Annotated[Path | None, Parameter("--from", metavar="MODEL")] = None,
    resume: Switch = False,
    threads: Count | None = None,
    flags: RecipeFlags = RecipeFlags(),
    holding: Holding = Holding(),
    reading: Reading = Reading(),
    output: Output = Output(),
) -> None:
    """Train a model, score it on held-out rows, and write a report.

    Args:
        data: mnist, fashion-mnist, a table, a .npz file, or a folder of pictures or IDX files.
        start: A saved model to train on from. Its recipe is the one to start from.
        resume: Finish an interrupted run, with the weights that it would have ended with.
        threads: The most threads to use. By default, one for each core.
    """
    earlier = None if start is None else load_model(start)
    holding = holding if start is None else as_before(holding, start)
    with run_folder(output, data, resume=resume) as folder:
        job = prepare(data, flags, reading, holding, earlier, _unfinished(folder, resume))
        recipe = job.recipe
        expected = None if earlier is None else Expected.by(earlier)
        rows = divide(job.data, holding, reading, job.task, usual_valid_share(recipe), expected)
        rows = vetted(rows, earlier, start) if earlier and start else rows
        job.announce(rows.counts)

        began = perf_counter()
        with _checkpoint(folder, recipe, resume) as checkpoint:
            model = training.train(
                recipe,
                *rows.pool.pair,
                rows=rows.numbers,
                valid=rows.valid and rows.valid.pair,
                weights=earlier,
                threads=threads,
                progress=True,
                checkpoint=checkpoint,
                **rows.pool.ties,
            )
        seconds = perf_counter() - began
        folder.save(model.recipe, model)
        save_split(folder, holding, rows, model)
        print_readings(model)
        say(f"Trained {model.parameter_count:,} parameters in {seconds:.1f} s; {_ending(model)}.")

        train_y = rows.pool.y[rows.numbers]
        valid, test = (
            Score(model, part, holding.metric, threads, train_y) if part else None
            for part in (rows.valid, rows.test)
        )
        if output.json:
            facts = {"task": job.task, "rows": sum(rows.counts.values()) + job.data.left_out}
            ending = {"seconds": seconds, "out": str(folder.path)}
            print_json(facts | _to_data(model, valid, test) | ending)
        else:
            print_scores(valid, test)
        assessment = judged.assessment if (judged := test or valid) else None
        folder.write_report(model, assessment=assessment, **rows.for_report(seconds))
        folder.discard_checkpoint()


def _to_data(model: Model, valid: Score | None, test: Score | None) -> dict[str, Any]:
    columns = model.encoder.features if model.encoder else range(prod(model.inputs.shape))
    return {
        "features": list(columns),
        "recipe": model.recipe.to_data(),
        "parameters": model.parameter_count,
        "valid": valid.to_data() if valid else inner_validation(model),
        "test": test and test.to_data(),
    }


def _unfinished(folder: RunFolder, resume: bool) -> Recipe | None:
    if resume and (folder.checkpoint / RECIPE).exists():
        return Recipe.load(folder.checkpoint / RECIPE)
    return None


@contextmanager
def _checkpoint(folder: RunFolder, recipe: Recipe, resume: bool) -> Iterator[Path]:
    """It is kept if training is cut short, but not if it could never go on."""
    if not resume:
        folder.discard_checkpoint()
    if folder.has_state:
        say(f"Going on from the checkpoint in {folder.path}.")
    else:
        recipe.save(folder.checkpoint / RECIPE)
    try:
        yield folder.checkpoint / "state"
    except DivergenceError:
        folder.discard_checkpoint()
        raise
    finally:
        if not folder.has_state:
            folder.discard_checkpoint()


def _ending(model: Model) -> str:
    history = model.history
    if len(model.histories) > 1:
        return f"the model averages {len(model.histories)} networks"
    kept = f", and kept epoch {history.best_epoch}" if model.recipe.early_stopping else ""
    return f"it stopped after epoch {len(history)} because {history.stop_reason}{kept}"
