"""The part of a report that describes a model of several unlike members."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from textwrap import dedent

from fleetnet import plots
from fleetnet.evaluation.checks import member_validation
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.layers import Dense, Dropout, Layer
from fleetnet.methods.optimizers import LBFGS, Optimizer
from fleetnet.model.history import History
from fleetnet.model.member import Member
from fleetnet.model.model import Model
from fleetnet.reports.page import Listing, Plot, Section, TableFigure


def members(title: str, model: Model) -> Section:
    is_regression = model.task.name == "regression"

    def row(number: int, member: Member) -> list[object]:
        score = member_validation(member)
        return [
            number,
            _layers(member.recipe.layers),
            type(member.recipe.loss).__name__,
            _optimizer(member.recipe.optimizer),
            len(member.networks),
            epochs(member.histories),
            "" if score is None else format(score.error, ".4g" if is_regression else ".1%"),
            f"{member.weight:.0%}",
        ]

    error = f"Validation {'RMSE' if is_regression else 'error'}{' of rates' * bool(model.exposure)}"
    table = TableFigure(
        "Members",
        ["", "Hidden layers", "Loss", "Optimiser", "Networks", "Epochs", error, "Weight"],
        [row(*numbered) for numbered in enumerate(model.members, 1)],
        "The model is their weighted mean. A member's error is that of its networks taken singly, "
        "so the whole model's is usually lower.",
        wide=True,
        words=4,
    )
    curves = Plot(
        "Error by member",
        partial(plots.training_curves, model, "error"),
        "Each curve is the mean of a member's networks.",
        height=3.3,
    )
    trained = [curves] if all(map(len, model.histories)) else []
    settings = (
        [Listing("Settings", dedent(model.recipe.describe()))] if model.portfolio_recipe else []
    )
    return Section(title, [table, *trained, *settings])


def epochs(histories: Sequence[History]) -> str:
    least, most = min(map(len, histories)), max(map(len, histories))
    return f"{least:,}" if least == most else f"{least:,} to {most:,}"


def _layers(layers: Sequence[Layer]) -> str:
    """Such as "embedding with 63 bins, 3 x 128 silu, dropout 0.1"."""
    counts = Counter((_in_short(layer), isinstance(layer, Dense)) for layer in layers[:-1])
    words = [
        f"{count} \N{MULTIPLICATION SIGN} {name}" if is_dense else name
        for (name, is_dense), count in counts.items()
    ]
    return ", ".join(words) or "none"


def _optimizer(optimizer: Optimizer | LBFGS) -> str:
    """Such as "AdamW, rate 0.01, decay 0.3". A schedule's rate is its first."""
    rate = getattr(optimizer, "learning_rate", None)
    figures = {
        "rate": getattr(rate, "initial", rate),
        "decay": getattr(optimizer, "weight_decay", 0),
    }
    words = (f"{name} {x:g}" for name, x in figures.items() if isinstance(x, float) and x)
    return ", ".join([type(optimizer).__name__, *words])


def _in_short(layer: Layer) -> str:
    if isinstance(layer, Embedding):
        return f"embedding with {layer.bins} bins" if layer.bins else "embedding"
    if isinstance(layer, Dropout):
        return f"dropout {layer.rate:g}"
    name = layer.units if isinstance(layer, Dense) else type(layer).__name__
    return f"{name} {getattr(layer, 'activation', 'linear')}".removesuffix(" linear")
