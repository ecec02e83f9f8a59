"""Taking the target out of a table, and guessing the task from it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fleetnet.data.columns import column_filter, guessing
from fleetnet.data.columns.cells import Cells, Coded, is_gap, missing, spell
from fleetnet.data.columns.frames import as_cells, as_table
from fleetnet.data.columns.numbers import read_number
from fleetnet.data.columns.table import Key, Table, counted, listing
from fleetnet.data.columns.target_values import read_numbers, read_several
from fleetnet.data.columns.types import Boolean, Column, Number
from fleetnet.data.dataset import Dataset, Names
from fleetnet.data.task_rule import guess_task, hold_yes_or_no, require_one_kind
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.notices import notify

_INTEGER = re.compile(r"[+-]?(0|[1-9]\d*)(\.0)?")


def split_target(
    data: Any,
    target: Key | None = None,
    *,
    task: str | None = None,
    classes: Any = None,
) -> Dataset:
    """Separates the target, by default the last column, and leaves out the rows that have none.

    Labels that differ from a model's `classes` only in spelling come back as those.
    The targets of a regression are floats, and labels are spelt as the table had them.
    """
    table = as_table(data)
    name = table.find(target) if target is not None else table.target or table.names[-1]
    _require_inputs(table, [name])
    if task not in (None, "classification", "regression"):
        raise InputError(f"A table's task is classification or regression, not {task!r}.")

    cells, is_stated = table.column(name), task is not None
    column = guessing.guess_type(cells.sample())
    if task is None and classes is None:
        task = _guess_task(column, cells)
    values = (
        read_numbers(cells, table)
        if task == "regression"
        else _labels(cells, column, classes, is_stated)
    )
    present = ~missing(values)
    if not present.any():
        raise InputError(
            f"The target {name!r} holds no {'numbers' if task == 'regression' else 'labels'}. "
            "Choose another with `target=`, or another `task=`."
        )
    X, y, rows = replace(table.drop([name]), target=name), values[present], None
    if not present.all():
        X, rows = X[present], np.flatnonzero(present)
        _notify_of(cells[~present])
    return Dataset(
        X,
        _typed(y, cells, classes) if isinstance(y, Coded) else y,
        weights=X.of_rows(X.weights),
        groups=X.of_rows(X.groups),
        names=Names(target=name),
        task="regression" if task == "regression" else "classification",
        source_rows=rows,
    )


def split_targets(table: Table, names: Sequence[str], *, task: str | None = None) -> Dataset:
    """The same for several targets. It leaves out only the rows that lack them all."""
    if len(set(names)) < len(names):
        raise InputError(f"`target=` names a column twice: {listing(names)}.")
    _require_inputs(table, names)
    if task not in (None, "multilabel", "regression"):
        raise InputError(f"The task for several targets is regression or multilabel, not {task!r}.")
    y = read_several(table, names)
    if task is None:
        require_one_kind(y, names)
        task = "multilabel" if hold_yes_or_no(y).all() else "regression"
    X, rows = replace(table.drop(names), target=", ".join(names)), None
    if not (present := ~np.isnan(y).all(axis=1)).any():
        raise InputError(f"The targets {listing(names)} are empty. Choose others with `target=`.")
    if not present.all():
        X, rows = X[present], np.flatnonzero(present)
        notify("skipped", f"Left out {counted(len(y) - len(rows), 'row')} without any target.")
    return Dataset(
        X,
        y[present],
        weights=X.of_rows(X.weights),
        groups=X.of_rows(X.groups),
        names=Names(targets=tuple(names)),
        task="regression" if task == "regression" else "multilabel",
        source_rows=rows,
    )


def _require_inputs(table: Table, targets: Sequence[str]) -> None:
    if table.shape[1] <= len(targets):
        raise InputError(
            f"The table has no column to learn from but its target, {listing(targets)}. "
            "If its columns were not told apart, name the `separator=`."
        )


def _guess_task(column: Column, cells: Cells) -> str:
    if isinstance(column, Number):
        values = column.parse(cells)
        values = values[~np.isnan(values)]
        return guess_task(values, cells.name) if len(values) else "classification"
    if column.kind in ("date", "time"):
        problem = f"a {column.kind}"
    elif not cells.is_nominal and column_filter.reason_to_leave_out(
        column, column.parse(cells)
    ) in (
        "identifier",
        "free text",
    ):
        problem = "text that differs in most rows"
    else:
        return "classification"
    raise InputError(
        f"The target {cells.name!r} holds {problem}. Choose another column with `target=`, "
        "or pass `task='classification'` if these are the classes."
    )


def _labels(cells: Cells, column: Column, classes: Any, is_stated: bool) -> Coded:
    """Each row's label as text, in the spelling that `classes` has or else the commonest."""
    texts = cells.coded().merged(spell)
    counts, known = (
        texts.counts(),
        [] if classes is None else list(map(spell, np.asarray(classes).tolist())),
    )
    model = Cells(cells.name, np.array(known, object), is_nominal=True) if known else cells
    category = guessing.as_category(model)
    is_boolean = isinstance(guessing.guess_type(model) if known else column, Boolean)
    slips = set()
    if isinstance(column, Number):
        # A word among numbers is a class if the user, the model or its many rows say so.
        words = {text for text in counts if np.isnan(read_number(text, unit=column.unit))}
        rarest = min((counts[text] for text in counts.keys() - words), default=0)
        least = np.inf if known else 0 if is_stated else max(3, rarest / 4)
        slips = {word for word in words if is_gap(word) or counts[word] < least} - set(known)
        if not known and all(map(_INTEGER.fullmatch, counts.keys() - slips)):
            category = replace(category, numeric=True)  # 1 and 1.0 come from two programs

    def key(text: str) -> Any:
        truth = Boolean.read(text) if is_boolean else np.nan
        return truth if truth == truth else None if text in slips else category.read(text)

    commonest_last = sorted(counts, key=lambda text: (-counts[text], text), reverse=True)
    spellings = {key(text): text for text in (*commonest_last, *known)} | {None: None}
    return texts.merged(lambda text: spellings[key(text)])


def _typed(labels: Coded, cells: Cells, classes: Any) -> Array:
    """Labels in the type of the classes, or else of the cells. Text such as 7 becomes a number."""
    source = cells.sample() if classes is None else as_cells("", np.asarray(classes))
    types, texts = set(map(type, source.to_list())), list(labels.counts())
    readers: list[Any] = [int] if classes is None else []
    if types == {bool}:
        readers = ["true".__eq__]
    elif types <= {int, float}:
        readers = [np.int64, float]
    for read in readers:
        with suppress(ValueError, OverflowError):
            typed = np.array([read(text) for text in texts])
            if list(map(spell, typed.tolist())) == texts and typed.dtype != object:
                return labels.map(dict(zip(texts, typed, strict=True)).get, object).astype(
                    typed.dtype
                )
    return labels.map(lambda text: text, object)


def _notify_of(lost: Cells) -> None:
    unread = list(map(spell, lost.without_gaps().to_list()))
    such = f" ({len(unread):,} not a number, such as {unread[0][:40]!r})" if unread else ""
    notify("skipped", f"Left out {counted(len(lost), 'row')} without a target{such}.")
