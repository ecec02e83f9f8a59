"""The `fleetnet` command: flags in, calls down, text out."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from fleetnet.errors import DivergenceError, InputError, TrainingWarning

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE

# Each is the function of that name in the module of that name, imported only if it is called.
_COMMANDS = {
    "train": "Train a model, score it on held-out rows, and write a report.",
    "predict": "Write a model's predictions as CSV.",
    "evaluate": "Score a model on rows whose targets are known.",
    "cv": "Estimate a recipe's error on new data by cross-validation.",
    "sweep": "Try many settings, and test the best.",
    "prune": "Shrink a model by removing weights or whole units.",
    "export": "Write a model as ONNX.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", TrainingWarning)
            warnings.showwarning = _show_warning
            _app()(arguments)
        sys.stdout.flush()
    except CycloptsError as error:
        error.verbose = False
        return _fail(f"Error: {error}", 2)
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


def _app() -> App:
    app = App(
        name="fleetnet",
        help="Train small neural networks fast on a CPU, and measure how well they generalise.",
        default_parameter=Parameter(negative_iterable=(), show_default=None, json_dict=False),
        help_format="plaintext",
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    for place, (name, summary) in enumerate(_COMMANDS.items()):
        app.command(f"{__name__}.{name}:{name}", help=summary, sort_key=place)
    return app


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def _fail(message: str, status: int = 1) -> int:
    print(message, file=sys.stderr)
    return status
