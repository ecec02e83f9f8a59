"""The results that the commands print, as text and as JSON."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fleetnet.evaluation.estimates import Assessment, Estimate
from fleetnet.methods.settings import to_data
from fleetnet.terminal import printable
from fleetnet.workflow.result import Result


def print_line(text: str) -> None:
    print(printable(text))


def print_json(results: dict[str, Any]) -> None:
    print(json.dumps(_without_nan(to_data(results)), indent=2, default=lambda x: x.tolist()))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nan(x) for name, x in value.items()}
    if isinstance(value, list):
        return [_without_nan(x) for x in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in header:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(x)) for x in row))  # as Text, [brackets] are not markup
    console = Console()
    if not console.is_terminal:
        console.width = 1000
    console.print(table)


def estimates_data(estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Each metric's value, and the details of the first."""
    headline = asdict(next(iter(estimates.values())))
    values = {name: estimate.value for name, estimate in estimates.items()}
    return values | {key: headline[key] for key in ("metric", "interval", "baseline")}


def assessment_data(found: Assessment | None) -> dict[str, Any] | None:
    if found is None:
        return None
    place = {"rows": len(found.predictions), "scored_on": found.scored_on}
    return {"loss": found.loss, **estimates_data(found.estimates), **place}


def result_data(result: Result) -> dict[str, Any]:
    return {
        "task": result.model.task.name,
        "rows": result.rows_read,
        "notices": list(map(asdict, result.notices)),
        "seconds": result.seconds,
        "out": str(result.folder),
    }


def print_estimates(headline: str, estimates: dict[str, Estimate]) -> None:
    """The sentence on the first metric, and a table of the others."""
    print_line(headline)
    if others := list(estimates.values())[1:]:
        rows = ([f"  {e.metric}", e.format(e.value), e.format(e.baseline)] for e in others)
        print_table(["", "model", "a constant"], rows)
