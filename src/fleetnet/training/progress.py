"""Shows how a run is going, on standard error: live on a terminal, and as plain lines elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import TypeAlias

from fleetnet.terminal import printable
from fleetnet.training.loop import Callback, Run

Advance: TypeAlias = Callable[[float, str], None]
"""Takes the share of the work that is done, from 0 to 1, and a few words. Any thread may call."""

_PARTS = 4


@contextmanager
def progress_display(shown: bool = True) -> Iterator[Advance]:
    """A live bar on a terminal. Elsewhere, a line at the first call and after each quarter."""
    if not shown:
        yield lambda share, text: None
        return
    from rich.console import Console  # rich is slow to load
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    if not console.is_terminal:
        yield _a_few_lines(lambda line: console.out(line, highlight=False))
        return
    words = TextColumn("{task.description}", markup=False)
    with Progress(BarColumn(20), TimeRemainingColumn(True, True), words, console=console) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda share, text: bar.update(task, completed=share, description=printable(text))


def _a_few_lines(write: Callable[[str], None]) -> Advance:
    turn, last_part = Lock(), -1

    def advance(share: float, text: str) -> None:
        nonlocal last_part
        with turn:
            if (part := int(min(share, 1) * _PARTS)) > last_part:
                last_part = part
                write(f"{share:4.0%}  {printable(text)}")

    return advance


@contextmanager
def show_progress(epochs: int, bags: int) -> Iterator[Callback]:
    """The display for one recipe's networks, as a callback for the end of each epoch."""
    done = [0] * bags  # by network, since several may train side by side
    with progress_display() as advance:

        def update(run: Run) -> None:
            done[run.bag] = epochs if run.stopped else run.epoch
            advance(sum(done) / (epochs * bags), f"{_place(run, bags)}  {_figures(run)}")

        yield update
        if sum(done) < epochs * bags:
            advance(1, "done")  # a later callback may have stopped the run


def _place(run: Run, bags: int) -> str:
    epoch = f"epoch {run.epoch:>{len(str(run.epochs))}}/{run.epochs}"
    return epoch if bags == 1 else f"network {run.bag + 1}/{bags} {epoch}"


def _figures(run: Run) -> str:
    history = run.history
    text = f"loss {history.train_loss[-1]:.4f}"
    if not history.valid_loss:
        return text
    error = history.valid_error[-1]
    is_rmse = run.method.objective.task.name == "regression"
    shown = f"rmse {error:.4g}" if is_rmse else f"error {error:.2%}"
    return f"{text}  valid {history.valid_loss[-1]:.4f} {shown}"
