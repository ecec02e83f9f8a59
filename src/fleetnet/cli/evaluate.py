"""`fleetnet evaluate`."""

from pathlib import Path

from fleetnet.cli.loading import load_labelled, say_notices
from fleetnet.cli.options import Count, Format, Reading, Switch, Ties
from fleetnet.cli.rows import Expected
from fleetnet.cli.run_folder import load_model
from fleetnet.cli.scoring import Score, print_estimates
from fleetnet.cli.split_record import marked_if_seen
from fleetnet.cli.text import print_json
from fleetnet.data.dataset import PartName


def evaluate(
    model: Path,
    data: str,
    /,
    *,
    part: PartName | None = None,
    target: str | None = None,
    json: Switch = False,
    threads: Count | None = None,
    ties: Ties = Ties(),
    form: Format = Format(),
) -> None:
    """Score a model on rows whose targets are known.

    Args:
        model: A model file, or the folder of a run.
        data: A named set, a file or a folder.
        part: Which part of a divided data set. By default, its test rows.
        target: A table's column of targets, if it has another name than in training.
        json: Print the results as JSON.
        threads: The most threads to use. By default, one for each core.
    """
    trained = load_model(model)
    reading = Reading(**vars(form), target=target)
    rows = load_labelled(data, reading, ties, Expected.by(trained)).part(part)
    say_notices(trained, rows.X)
    score = Score(trained, marked_if_seen(rows, trained, model), ties.metric, threads)
    if json:
        print_json({"task": trained.task.name, **score.to_data()})
    else:
        print_estimates("The model has", score.estimates, score.rows)
