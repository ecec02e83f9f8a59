"""The `fleetnet` command: flags in, calls down, text out."""

import atexit
import gc
import io
import logging
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fleetnet.errors import DataWarning, DivergenceError, InputError, TrainingWarning
from fleetnet.terminal import printable

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_OPTION, _QUOTES = re.compile(r"`([a-z_]+)=([^`]*)`"), "'\""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    if arguments is None:  # the process is ours
        _collect_garbage_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's encoding lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from fleetnet.cli.app import dispatch  # here, so that Ctrl-C is caught from the start

        with warnings.catch_warnings(), _showing_the_log():
            warnings.simplefilter("default", TrainingWarning)
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = _show_warning
            dispatch(arguments)
        sys.stdout.flush()
    except (InputError, DivergenceError) as error:
        return _fail(f"Error: {error}")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return _PIPE_CLOSED
    except OSError as error:
        place = error.filename2 or error.filename
        return _fail(f"Error: {place}: {error.strerror}." if place else f"Error: {error}.")
    except MemoryError:
        return _fail("Error: out of memory. Use fewer rows, a smaller network or a smaller batch.")
    except KeyboardInterrupt as interrupt:
        return _fail(" ".join(["Interrupted.", *interrupt.args]), _INTERRUPTED)
    return 0


def _collect_garbage_seldom() -> None:
    """The libraries make many objects that live to the end, and a full collection visits all."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


@contextmanager
def _showing_the_log() -> Iterator[None]:
    log, handler = logging.getLogger("fleetnet"), logging.StreamHandler()
    handler.setFormatter(_WithFlags())
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


class _WithFlags(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _OPTION.sub(_as_flag, record.getMessage())


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    kind = "Notice" if isinstance(message, DataWarning) else "Warning"
    print(f"{kind}: {printable(message)}", file=sys.stderr)


def _fail(message: str, status: int = 1) -> int:
    print(printable(_OPTION.sub(_as_flag, message)), file=sys.stderr)
    return status


def _as_flag(option: re.Match[str]) -> str:
    """`day_first=False` is --no-day-first, and `encoding='utf-16'` is --encoding utf-16."""
    name, value = option[1].replace("_", "-"), option[2]
    if value in ("", "True", "False"):
        return f"--no-{name}" if value == "False" else f"--{name}"
    return f"--{name} {shlex.quote(value.strip(_QUOTES))}"
