"""The flags that several commands share, as panels of `--help`."""

from typing import Annotated, TypeAlias

from cyclopts import Group, Parameter, validators

from fleetnet.workflow.options import (
    FileOptions,
    FolderOptions,
    ReadOptions,
    ScoreOptions,
    SplitOptions,
    WorkerOptions,
)

RECIPE = Group("Recipe", sort_key=1)
SETTINGS = Group("Every setting of a recipe, written as in Python", sort_key=2)
_HELD_OUT = Parameter(name="*", group=Group("Held-out rows", sort_key=3))
_READING = Parameter(name="*", group=Group("Reading data", sort_key=4), show_default=False)
_OUTPUT = Group("Output", sort_key=5)

Switch: TypeAlias = Annotated[bool, Parameter(negative=(), show_default=False)]
Json: TypeAlias = Annotated[Switch, Parameter(group=_OUTPUT, help="Print the results as JSON.")]
Count: TypeAlias = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Threads: TypeAlias = Annotated[
    Count | None, Parameter(help="The most threads to use. By default, one for each core.")
]
FileFlags: TypeAlias = Annotated[FileOptions, _READING]
ReadFlags: TypeAlias = Annotated[ReadOptions, _READING]
ScoreFlags: TypeAlias = Annotated[ScoreOptions, _HELD_OUT]
SplitFlags: TypeAlias = Annotated[SplitOptions, _HELD_OUT]
WorkerFlags: TypeAlias = Annotated[WorkerOptions, Parameter(name="*")]
FolderFlags: TypeAlias = Annotated[FolderOptions, Parameter(name="*", group=_OUTPUT)]
