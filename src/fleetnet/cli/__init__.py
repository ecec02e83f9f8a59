"""The `fleetnet` command: flags in, calls down, text out."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from fleetnet.errors import DivergenceError, InputError, TrainingWarning

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    try:
        from fleetnet.cli.app import dispatch  # here, so that Ctrl-C is caught from the start

        with warnings.catch_warnings():
            warnings.simplefilter("default", TrainingWarning)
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


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def _fail(message: str, status: int = 1) -> int:
    print(message, file=sys.stderr)
    return status
