"""`fleetnet evaluate`."""

from dataclasses import asdict
from pathlib import Path

from fleetnet.cli.options import FileFlags, Json, ScoreFlags, Threads
from fleetnet.cli.text import assessment_data, print_estimates, print_json
from fleetnet.data.dataset import PartName
from fleetnet.notices import collecting
from fleetnet.workflow.options import FileOptions, ReadOptions, ScoreOptions
from fleetnet.workflow.saved_models import assess_on


def evaluate(
    model: Path,
    data: str,
    /,
    *,
    part: PartName | None = None,
    target: str | None = None,
    json: Json = False,
    threads: Threads = None,
    scoring: ScoreFlags = ScoreOptions(),
    read: FileFlags = FileOptions(),
) -> None:
    """Score a model on rows whose targets are known.

    Args:
        model: A model file, or the folder of a run.
        data: A named set, a file or a folder.
        part: Which part of a divided data set. By default, its test rows.
        target: A table's column of targets, if it has another name than in training.
    """
    reading = ReadOptions(**vars(read), target=target)
    with collecting() as notices:
        found = assess_on(model, data, reading, scoring, part=part, threads=threads)
    if json:
        about = {"task": found.predictions.task.name, "notices": list(map(asdict, notices))}
        print_json(about | (assessment_data(found) or {}))
    else:
        print_estimates(f"The model has {found}.", found.estimates)
