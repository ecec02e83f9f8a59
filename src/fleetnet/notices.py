"""Notices: what the user should know about their data, although the work can go on.

Each is made by `notify`, which warns of it. The command prints the warning, and a run also
collects its notices for its result and its report.
"""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from fleetnet.errors import DataWarning
from fleetnet.pickling import reduce_by_name
from fleetnet.terminal import printable

NoticeKind: TypeAlias = Literal[
    "skipped", "guessed", "unreadable", "unseen", "repeated", "leak", "drift"
]


@dataclass(frozen=True)
class Notice:
    kind: NoticeKind
    message: str
    column: str | None = None

    def __str__(self) -> str:
        return printable(self.message if self.column is None else f"{self.column}: {self.message}")

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_by_name(self)


_collected: ContextVar[list[Notice] | None] = ContextVar("collected", default=None)
_is_muted = ContextVar("is_muted", default=False)


def notify(kind: NoticeKind, message: str, column: str | None = None) -> None:
    notice, collected = Notice(kind, message, column), _collected.get()
    if _is_muted.get() or notice in (collected or ()):
        return
    if collected is not None:
        collected.append(notice)
    warnings.warn(DataWarning(notice), stacklevel=_frames_of_fleetnet())


@contextmanager
def collecting() -> Iterator[list[Notice]]:
    """Lists the notices of this thread and its helpers. Each is given once."""
    notices: list[Notice] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)


@contextmanager
def muted() -> Iterator[None]:
    """For rows that fleetnet itself held out, which are bound to hold a few new values."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


def _frames_of_fleetnet() -> int:
    """The stack level of the user's own call, which is the line that a warning should name."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fleetnet."):
        frame, level = frame.f_back, level + 1
    return level
