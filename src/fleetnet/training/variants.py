"""The networks that a table's portfolio tries: some fixed designs, then mutations of the best."""

from collections.abc import Iterator, Sequence
from itertools import chain
from math import ceil, prod
from typing import Any, NamedTuple, Protocol

import numpy as np

from fleetnet.engine import Array
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.layers import Dense, Dropout, Layer, Output
from fleetnet.methods.losses import FOR_AMOUNTS, Quadratic
from fleetnet.methods.normalization import BatchNorm, LayerNorm
from fleetnet.methods.optimizers import AdamW, Muon
from fleetnet.methods.schedules import Cosine
from fleetnet.methods.stopping import EarlyStopping
from fleetnet.model.portfolio import Variant
from fleetnet.training.problem import Problem
from fleetnet.training.sizing import usual_batch_size, usual_epochs

_MOST_DESIGNS = 160
_MUTATED_SHARE, _GROWN_SHARE = 0.3, 0.4
_EMBEDDED_VALUES = 256
"""Of a row, if each column's vector is to be shorter than eight."""
_TUNED_ROWS = 8000
"""More rows than this need less weight decay."""
WIDE_COLUMNS = 300
_ROWS_TO_STOP_BY = 1000
"""On a smaller fold the best epoch is mostly luck, which would flatter the unsteadiest variant."""


class Design(NamedTuple):
    """A network and its training, in terms that hold for a table of any size."""

    depth: int = 3
    width: int = 64
    activation: str = "relu"
    norm: str = "none"
    bins: int = 63
    embedding: float = 1
    """A factor on the usual length of a column's vector."""
    dropout: float = 0.1
    input_dropout: float = 0
    optimizer: str = "adamw"
    batch: int = 2
    """A factor on the usual batch size."""
    rate: float = 0.02
    decay: float = 1
    l1: float = 0
    length: float = 0.3
    """A factor on the usual epochs."""
    is_exp: bool = False
    """Whether skewed targets get an exp output and a loss for amounts, or else the quadratic."""


_STEPS: dict[str, Sequence[Any]] = {
    "depth": (0, 1, 2, 3, 4, 5),
    "width": (32, 64, 128, 256),
    "activation": ("relu", "silu"),
    "norm": ("layer", "none", "batch"),
    "bins": (0, 7, 15, 31, 63, 127, 255),
    "embedding": (0.125, 0.5, 1, 2),
    "dropout": (0, 0.1, 0.2, 0.35),
    "input_dropout": (0, 0.1, 0.25, 0.4),
    "batch": (1, 2, 4),
    "rate": (0.0025, 0.005, 0.01, 0.02, 0.04),
    "decay": (0.01, 0.03, 0.1, 0.3, 1, 3),
    "l1": (0, 3e-5, 2e-4, 1e-3, 3e-3, 1e-2),
    "length": (0.08, 0.15, 0.3, 0.5, 1, 2, 4, 8),
    "is_exp": (False, True),
}
"""A mutation moves a setting to the next value, up or down."""

_SPARSE_LINEAR = Design(0, bins=0, embedding=0.125, decay=0.1, l1=3e-3)
_FIRST = (
    Design(norm="layer", is_exp=True),
    Design(length=0.15, batch=1, input_dropout=0.1),
    Design(width=128, norm="layer", bins=255, rate=0.01, decay=0.3, length=1),
    Design(2, 128, norm="layer", dropout=0.35, rate=0.01, length=0.5),
    Design(0, bins=31, embedding=0.5, rate=0.01, length=0.5),
    Design(activation="silu", bins=127, dropout=0, decay=0.3, l1=3e-5, length=0.5, is_exp=True),
    Design(width=128, norm="batch", bins=127, dropout=0, decay=0.3, length=0.5, is_exp=True),
    Design(norm="layer", decay=0.3, l1=2e-4, is_exp=True),
    Design(2, 32, "silu", bins=31, dropout=0, decay=0.3, l1=1e-3, length=0.5),
    Design(1, 128, "silu", bins=7, input_dropout=0.25, rate=0.0025),
    Design(bins=0, decay=0.3, length=0.5),
    _SPARSE_LINEAR,
    Design(norm="batch", length=0.5),
    Design(width=128, input_dropout=0.25, decay=0.3, length=1),
    Design(3, 256, norm="layer", bins=255, dropout=0.2, rate=0.01, length=0.5),
    Design(width=128, optimizer="muon", batch=4, input_dropout=0.1, length=0.5),
    Design(2, 256, bins=15, dropout=0.35, rate=0.01, length=0.5),
    Design(4, 128, norm="batch", bins=255, dropout=0, decay=0.1, length=2, is_exp=True),
)
_FIRST_IF_WIDE = (
    _SPARSE_LINEAR._replace(rate=0.04, l1=1e-2, length=1),
    _SPARSE_LINEAR._replace(decay=1, l1=0),
    _SPARSE_LINEAR._replace(decay=1, length=0.5, batch=1),
    Design(2, 32, bins=0, embedding=0.125, dropout=0, decay=0.3, l1=1e-3),
)
_PRECISE = Design(3, 32, "silu", "none", 0, 0.5, 0, 0, "muon", decay=0.01, length=4)
"""For targets without noise, as from a simulation."""


class Standings(Protocol):
    def weights(self) -> Array:
        """For each design so far, its chance of becoming a parent."""

    def was_improving(self, place: int) -> bool:
        """Whether that design's validation loss was still falling when its training ended."""

    def is_noise_free(self) -> bool: ...


def designs(problem: Problem, standings: Standings) -> Iterator[Design]:
    random = np.random.default_rng(problem.recipe.seed)
    wide = is_wide(problem.bags[0].train.count, prod(problem.inputs.shape))
    fixed = chain(_FIRST_IF_WIDE * wide, _FIRST)
    tried: list[Design] = []
    while len(tried) < _MOST_DESIGNS:
        if _PRECISE not in tried and standings.is_noise_free():
            design = _PRECISE
        elif listed := next(fixed, None):
            design = listed
        else:
            parent = random.choice(len(tried), p=standings.weights())
            grows = standings.was_improving(parent) and random.uniform() < _GROWN_SHARE
            design = (_grown if grows else _mutated)(tried[parent], random)
        if design not in tried:
            tried.append(design)
            yield design


def is_wide(rows: int, columns: int) -> bool:
    """Whether there are too few rows to learn from all the columns."""
    return columns > max(WIDE_COLUMNS, rows / 4)


def _mutated(design: Design, random: np.random.Generator) -> Design:
    for name in _STEPS:
        if random.uniform() < _MUTATED_SHARE:
            design = _moved(design, name, random.choice((-1, 1)))
    return design


def _grown(design: Design, random: np.random.Generator) -> Design:
    longer = _moved(design, "length", 1)
    return _moved(longer, random.choice(("length", "width", "depth", "bins")), 1)


def _moved(design: Design, name: str, way: int) -> Design:
    steps = _STEPS[name]
    place = np.clip(steps.index(getattr(design, name)) + way, 0, len(steps) - 1)
    return design._replace(**{str(name): steps[place]})


def as_variant(design: Design, problem: Problem, *, has_loss: bool) -> Variant:
    """`has_loss` says whether the caller has chosen one, which then holds for every variant."""
    rows = problem.bags[0].train.count
    batches = ceil(rows / (design.batch * usual_batch_size(rows)))
    # Whole batches need one plan instead of two. Another fold may have a row less.
    batch_size = max(1, (rows - 1) // batches)
    epochs = max(2, round(design.length * usual_epochs(rows, usual_batch_size(rows))))
    steps, less = epochs * batches, min(1, (_TUNED_ROWS / rows) ** 0.5)
    rate, decay = Cosine(design.rate, warmup=min(1, epochs / 10)), round(design.decay * less, 4)
    may_stop = (held_out := problem.bags[0].valid) and held_out.count >= _ROWS_TO_STOP_BY
    variant: Variant = {
        "layers": _layers(design, prod(problem.inputs.shape)),
        "optimizer": Muon(rate, beta2=0.95, weight_decay=decay, momentum=0.9, iterations=3)
        if design.optimizer == "muon"
        else AdamW(rate, beta2=0.95, weight_decay=decay),
        "l1": round(design.l1 * less**2, 8),
        "batch_size": batch_size,
        "drop_last": True,
        "epochs": epochs,
        "stop": (EarlyStopping(max(5, ceil(0.4 * epochs))),) if may_stop else (),
        "weight_averaging": round(1 - 1 / max(30, steps / 12), 5),
    }
    is_open = not has_loss and isinstance(problem.recipe.loss, FOR_AMOUNTS)
    return variant | ({"loss": Quadratic()} if is_open and not design.is_exp else {})


def _layers(design: Design, columns: int) -> tuple[Layer, ...]:
    size = ceil(design.embedding * min(8, ceil(_EMBEDDED_VALUES / columns)))
    bins = min(design.bins, 7) if columns > WIDE_COLUMNS else design.bins
    layers: list[Layer] = [Embedding(size, bins)]
    for number in range(design.depth):
        if design.norm == "layer" and number == design.depth - 1 > 0:
            layers.append(LayerNorm())
        if rate := design.dropout if number else design.input_dropout:
            layers.append(Dropout(rate))
        if design.norm == "batch":
            layers += [Dense(design.width), BatchNorm(design.activation)]
        else:
            layers.append(Dense(design.width, design.activation))
    return (*layers, Output())
