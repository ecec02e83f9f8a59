"""Shows how a run is going, on standard error: live on a terminal, and as plain lines elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from fleetnet.training.loop import Callback, Run

_MOST_LINES = 50


@contextmanager
def show_progress(epochs: int, bags: int) -> Iterator[Callback]:
    console = Console(stderr=True, highlight=False)

    def print_line(run: Run) -> None:
        if run.stopped or run.epoch % -(-epochs * bags // _MOST_LINES) == 0:
            console.print(f"{_place(run, bags)}  {_figures(run)}", soft_wrap=True)

    if not console.is_terminal:
        yield print_line
        return
    columns = TextColumn("{task.description}"), BarColumn(20), TimeRemainingColumn(True, True)
    with Progress(*columns, TextColumn("{task.fields[figures]}"), console=console) as display:
        bar = display.add_task("starting", total=epochs * bags, figures="")
        done: dict[int, int] = {}  # by network, since several may train side by side

        def update(run: Run) -> None:
            done[run.bag] = epochs if run.stopped else run.epoch
            place, figures = _place(run, bags), _figures(run)
            display.update(bar, completed=sum(done.values()), description=place, figures=figures)

        yield update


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
