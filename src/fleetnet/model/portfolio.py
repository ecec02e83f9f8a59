"""The settings by which one recipe stands for many unlike networks."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator

from fleetnet.errors import InputError
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.layers import Dense, Dropout, Output
from fleetnet.methods.optimizers import AdamW
from fleetnet.methods.schedules import Cosine
from fleetnet.methods.settings import Positive, Setting
from fleetnet.methods.stopping import EarlyStopping
from fleetnet.model.shorthands import SHORTHANDS

OF_ONE_NETWORK = frozenset(
    {"layers", "optimizer", "init", "batch_size", "epochs", "stop", "bags", *SHORTHANDS}
    | {"l1", "l2", "max_norm", "weight_averaging", "label_smoothing"}
)
"""Whoever changes one of these has chosen a network, and gets it in place of the portfolio."""
_OF_VARIANTS = OF_ONE_NETWORK | {"loss", "drop_last"}

_HIDDEN = Dense(128, "silu")
USUAL_NETWORK: dict[str, Any] = {
    "layers": (Embedding(), _HIDDEN, Dropout(0.1), _HIDDEN, Dropout(0.1), _HIDDEN, Output()),
    "optimizer": AdamW(Cosine(0.005, warmup=1), beta2=0.95, weight_decay=0.1),
    "batch_size": "auto",
    "epochs": "auto",
    "stop": (EarlyStopping(40),),
    "bags": 8,
    "l1": 0.0,
    "weight_averaging": 0.0,
}
"""For a table. The built-in variants overrule all of this, so they race only where it is kept."""

Variant: TypeAlias = dict[str, Any]
"""Changes to a recipe, as `Recipe.with_settings` takes them."""


def _checked(variant: Variant) -> Variant:
    for path in variant:
        if path.partition(".")[0] not in _OF_VARIANTS:
            raise InputError(
                f"The variants of a portfolio cannot differ in {path!r}: set it in the recipe. "
                f"They may differ in {', '.join(sorted(_OF_VARIANTS))}."
            )
    return {path: tuple(x) if isinstance(x, list) else x for path, x in variant.items()}


class Portfolio(Setting):
    """Variants of a recipe race on its folds, and the model is a weighted mean of the best.

    A trained model's recipe lists the winners with their `weights`, and so repeats them exactly.
    """

    variants: tuple[Annotated[Variant, AfterValidator(_checked)], ...] = ()
    """Each is some changes to the recipe. By default, the built-in ones of `presets.TABLE`."""
    weights: tuple[Positive, ...] = ()
    """With a weight for each variant there is no race. Each trains on its first `bags` folds."""
    seconds: Positive | None = None
    """How long the race may take. By default, it gets work in proportion to the table's size."""

    def __post_init__(self) -> None:
        if self.weights and len(self.weights) != len(self.variants):
            raise InputError("Give a portfolio one weight for each variant, or none.")

    @property
    def summary(self) -> str:
        if self.weights:
            return f"{len(self.variants)} weighted variants"
        limit = f", for {self.seconds:.3g} s" if self.seconds else ""
        return f"a race of {len(self.variants) or 'unlike'} variants{limit}"


def chooses_a_network(changes: Iterable[str]) -> bool:
    return "portfolio" not in (heads := heads_of(changes)) and not OF_ONE_NETWORK.isdisjoint(heads)


def heads_of(paths: Iterable[str]) -> set[str]:
    return {path.partition(".")[0] for path in paths}
