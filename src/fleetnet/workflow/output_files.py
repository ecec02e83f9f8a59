"""Which files `predict` and `export` may replace: unasked, only what they wrote themselves."""

import csv
import re
from collections.abc import Callable, Collection
from itertools import dropwhile, takewhile
from pathlib import Path

from fleetnet.errors import InputError
from fleetnet.files import is_stream, require_writable
from fleetnet.model.model import Model
from fleetnet.workflow.run_folder import belongs_to_a_run

_ANSWER = re.compile(r"prediction(_\d+)?|probability_.*", re.DOTALL)
_REMARK = re.compile(r"(low|high)(_.+)?|(reason|contribution)_.+", re.DOTALL)
"""The columns of intervals and explanations, which follow the answers."""
_LONGEST_HEADER = 1 << 17


def require_replaceable(
    out: Path, inputs: Collection[Path], is_ours: Callable[[Path], bool], overwrite: bool
) -> None:
    """An input may be a folder, whose files are then inputs too."""
    if is_stream(out):
        return
    require_writable(out)
    if belongs_to_a_run(out):
        raise InputError(f"{out} is one of a run's own files: write to another.")
    if not out.exists():
        return
    is_foreign = out.stat().st_size > 0 and not is_ours(out)
    for source in filter(Path.exists, inputs):
        if out.samefile(source) or (is_foreign and source.resolve() in out.resolve().parents):
            raise InputError(f"That would replace {out}, which is an input: write to another file.")
    if is_foreign and not overwrite:
        raise InputError(
            f"{out} is not an earlier output of this command. "
            "Add `overwrite=True` to replace it, or write to another file."
        )


def holds_predictions(path: Path, model: Model, kept: Collection[str]) -> bool:
    """Goes by the header. Data may end in a column named `prediction` too, but has more to it."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        header = next(csv.reader(file.read(_LONGEST_HEADER).splitlines()), [])
    header = list(dropwhile(_REMARK.fullmatch, reversed(header)))
    named = {f"prediction_{name}" for name in model.task.output_names}
    answers = list(takewhile(lambda name: name in named or _ANSWER.fullmatch(name), header))
    if not any(name.startswith("prediction") for name in answers):
        return False
    others = set(header) - {*answers, "file"}
    if len(answers) > 1 or others <= set(kept):
        return True
    encoder = model.encoder
    return (
        encoder is not None
        and others <= {*encoder.readings, encoder.schema.target}
        and not others >= set(encoder.features)
    )


def is_our_onnx(path: Path) -> bool:
    """An ONNX file opens with its version and the name of its producer."""
    with path.open("rb") as file:
        return b"fleetnet" in file.read(16)
