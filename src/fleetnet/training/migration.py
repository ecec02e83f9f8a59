"""Lets a run that began in format 1 end as it would have then.

Its weights only suit the rows, the scaling and the task that it began with. Format 1 let copies of
a row fall on both sides of a split, scaled every column to a deviation of 1, augmented rows after
scaling them, never trained on the latest rows, read all times in UTC, and took counts for
classes.
"""

from pathlib import Path

from fleetnet.data.tasks import TaskName
from fleetnet.files import PathLike
from fleetnet.model.archive import unpack_archive


def task_if_begun_in_format_1(checkpoint: PathLike | None) -> TaskName | None:
    if checkpoint is None or not Path(checkpoint).is_file():
        return None
    saved, _ = unpack_archive(Path(checkpoint).read_bytes(), "checkpoint", str(checkpoint))
    return saved["settings"]["task"] if saved.get("begun_in", saved["format"]) == 1 else None
