"""The recipe: every setting of a training run, as plain data."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from inspect import isfunction
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import BeforeValidator, Field

from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import TaskName
from fleetnet.errors import InputError
from fleetnet.files import PathLike, write_atomically
from fleetnet.methods import settings
from fleetnet.methods.augmentation import Augmentation, Mixup
from fleetnet.methods.convolution import Conv1D
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.initializers import Initializer
from fleetnet.methods.layers import Dropout, Layer, Output
from fleetnet.methods.losses import Loss
from fleetnet.methods.optimizers import LBFGS, Adam, Optimizer
from fleetnet.methods.penalties import Penalties
from fleetnet.methods.residual import flattened
from fleetnet.methods.settings import Count, Fraction, NonNegative, Positive, Setting
from fleetnet.methods.stopping import EarlyStopping, StoppingRule
from fleetnet.methods.thresholds import ThresholdRule, as_rule
from fleetnet.methods.whitening import Whitening
from fleetnet.model.encoding import Encoding
from fleetnet.model.portfolio import OF_ONE_NETWORK, USUAL_NETWORK, Portfolio, chooses_a_network
from fleetnet.model.shorthands import OF_LAYERS, OF_OPTIMIZER, reshaped
from fleetnet.model.signals import for_signals

_ALWAYS_DESCRIBED = ("layers", "optimizer", "batch_size", "epochs", "seed")


def _by_name(family: type[Setting]) -> BeforeValidator:
    return BeforeValidator(lambda x: settings.find(x, family)() if isinstance(x, str) else x)


def _optimizer_by_name(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return LBFGS() if given.lower() == "lbfgs" else settings.find(given, Optimizer)()


def _labels_as_text(given: Any) -> Any:
    return {str(label): x for label, x in given.items()} if isinstance(given, Mapping) else given


def _path_as_text(given: Any) -> Any:
    return os.fspath(given) if isinstance(given, os.PathLike) else given


_ONE_OR_MORE = BeforeValidator(lambda given: (given,) if isinstance(given, Setting) else given)


class Recipe(Setting):
    """How to build and train a network. Nothing is scheduled, penalised or stopped unasked."""

    layers: Annotated[tuple[Layer, ...], _ONE_OR_MORE]
    """From the inputs on, such as [Dense(100, 'relu'), Dropout(0.2), Output()]."""
    loss: Annotated[Loss | None, _by_name(Loss)] = None
    """By default, the partner of the output's activation."""
    optimizer: Annotated[Optimizer | LBFGS, BeforeValidator(_optimizer_by_name)] = Adam()
    """The update rule and its rate, such as SGD(0.1, momentum=0.9) or Adam(Cosine(0.003))."""
    init: Annotated[Initializer | None, _by_name(Initializer)] = None
    """By default, each layer gets the one that suits its activation."""
    batch_size: Count | Literal["full", "auto"] = 100
    """The rows in each update. "full" takes all, and "auto" suits their number."""
    epochs: Count | Literal["auto"] = 30
    """The most passes over the training rows. "auto" suits their number."""
    shuffle: bool = True
    """Whether each epoch visits the rows in a new order."""
    l1: NonNegative = 0.0
    """Adds this times the sum of the weights' sizes to the loss."""
    l2: NonNegative = 0.0
    """Weight decay: adds half this times the sum of the squared weights to the loss."""
    max_norm: Positive | None = None
    """The greatest length of each unit's incoming weights."""
    stop: Annotated[tuple[StoppingRule, ...], _ONE_OR_MORE] = ()
    """Rules that end training early, such as EarlyStopping(10)."""
    augment: Annotated[tuple[Augmentation, ...], _ONE_OR_MORE] = ()
    """Random changes to the training rows, drawn afresh each epoch, such as Shift(2)."""
    standardize: bool | None = None
    """Scales inputs and regression targets by the training rows. By default, only in regression."""
    dtype: Literal["float32", "float64"] = "float32"
    """The precision of the weights and the arithmetic."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Decides the starting weights, the held-out rows and every other random draw."""
    task: TaskName | None = None
    """By default, it follows from the last layer and the targets."""
    label_smoothing: Fraction = 0.0
    """The share of each training label that is spread over all the classes."""
    class_weight: Annotated[
        Literal["balanced"] | dict[str, NonNegative] | None, BeforeValidator(_labels_as_text)
    ] = None
    """How much each class counts: a weight for each label, or "balanced"."""
    validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The share of rows held out when early stopping has no other validation rows."""
    bags: Annotated[int, Field(ge=1, le=1000)] = 1
    """The number of networks to average. Each leaves out one fold, and validates on it."""
    calibrate: bool = False
    """Fits the confidence of a softmax to the validation rows, if there are any."""
    encoding: Encoding | None = None
    """For a table with gaps, categories or dates. It is learnt from the training rows."""
    weight_averaging: Fraction = 0.0
    """The model is a moving average of the weights, which fades by this at each step: try 0.99."""
    train_scores: Literal["running", "epoch_end"] = "running"
    """The history's training figures: means over an epoch's batches, or measured at its end."""
    pretrained: Annotated[str | None, BeforeValidator(_path_as_text)] = None
    """The timm ResNet that starts the first layers: a folder, or such as timm/resnet18.a1_in1k."""
    precision: Literal["full", "int16"] = "full"
    """With "int16", training's float32 products round their factors, where that is faster."""
    drop_last: bool = False
    """Whether each shuffled epoch leaves out the rows that would make a short last batch."""
    portfolio: Portfolio | None = None
    """Unlike networks to race and combine. Changing the network, its training or `bags` ends it."""
    threshold: Annotated[ThresholdRule | None, BeforeValidator(as_rule)] = None
    """The probability from which the second of two classes is predicted. A metric such as f1, or
    the cost of missing each class such as {"fraud": 20}, chooses it on held-out rows."""
    exposure: str | int | None = None
    """A table's column, such as years at risk. A prediction is then a learnt rate times it."""

    def __post_init__(self) -> None:
        if self.exposure is not None:
            if self.task not in (None, "regression"):
                raise InputError(f"`exposure=` is for counts, not for {self.task}: remove it.")
            object.__setattr__(self, "task", "regression")
        if not self.layers:
            raise InputError("A recipe needs layers, such as [Dense(100, 'relu'), Output()].")
        if any(isinstance(layer, Output) for layer in self.layers[:-1]):
            raise InputError("Output() must be the last layer.")
        for layer in flattened(self.layers[1:]):
            if isinstance(layer, Embedding | Whitening):
                raise InputError(f"{type(layer).__name__}() must be the first layer.")
        if sum(isinstance(rule, EarlyStopping) for rule in self.stop) > 1:
            raise InputError("Use one EarlyStopping rule: only one epoch can be the best.")
        drops = any(isinstance(layer, Dropout) and layer.rate for layer in flattened(self.layers))
        if isinstance(self.optimizer, LBFGS) and (drops or self.augment or self.max_norm):
            raise InputError(
                "LBFGS needs a fixed, unconstrained loss: "
                "remove dropout, augmentation and max_norm, or use another optimizer."
            )
        if isinstance(self.optimizer, LBFGS) and self.weight_averaging:
            raise InputError("LBFGS has no noise to average out: remove `weight_averaging=`.")
        if any(isinstance(change, Mixup) for change in self.augment):
            if self.batch_size == 1:
                raise InputError("Mixup blends the rows of a batch: use a larger `batch_size=`.")
            if isinstance(first := self.layers[0], Embedding) and any(first.categories):
                raise InputError("Mixup cannot blend embedded categories: remove it or Embedding.")
        if any(isinstance(layer, Conv1D) for layer in flattened(self.layers)):
            object.__setattr__(self, "layers", for_signals(self.layers))
            object.__setattr__(self, "augment", for_signals(self.augment))

    @property
    def penalties(self) -> Penalties:
        return Penalties(self.l1, self.l2, self.max_norm)

    @property
    def early_stopping(self) -> EarlyStopping | None:
        return next((rule for rule in self.stop if isinstance(rule, EarlyStopping)), None)

    @property
    def is_portfolio(self) -> bool:
        if self.portfolio is None or self.bags == 1:
            return False
        is_usual = all(getattr(self, name) == x for name, x in USUAL_NETWORK.items())
        return is_usual or bool(self.portfolio.variants)

    @property
    def holds_out_rows(self) -> bool:
        """Whether training sets rows aside for validation, if it is given none."""
        return self.bags > 1 or self.early_stopping is not None or self.chooses_threshold

    @property
    def learns_from_validation(self) -> bool:
        """Whether giving it validation rows can change its weights or its decisions."""
        return bool(self.stop) or self.calibrate or self.bags > 1 or self.chooses_threshold

    @property
    def chooses_threshold(self) -> bool:
        return isinstance(self.threshold, str | dict)

    def rows_per_batch(self, rows: int) -> int:
        assert self.batch_size != "auto"
        return rows if self.batch_size == "full" else min(self.batch_size, rows)

    def with_settings(self, changes: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """A copy with changes such as `{"layers.0.units": 50}`, `l2=1e-4` or `hidden=[64, 64]`.

        Whole fields and the layers' shorthands change together, and then the paths within fields,
        whatever the order in which they are given.
        """
        changes = {} if changes is None else changes
        if not isinstance(changes, Mapping) or not all(isinstance(path, str) for path in changes):
            raise InputError('Name each setting to change, as in {"layers.0.units": 50}.')
        paths = {**changes, **named}
        fields = {name: paths.pop(name) for name in self.__dataclass_fields__ if name in paths}
        if reshaping := {name: paths.pop(name) for name in OF_LAYERS if name in paths}:
            fields["layers"] = reshaped(Recipe(fields.get("layers", self.layers)).layers, reshaping)
        if chooses_a_network({**changes, **named}):
            fields["portfolio"] = None
        recipe = replace(self, **fields)
        for path, value in paths.items():
            path = f"optimizer.{path}" if path in OF_OPTIMIZER else path
            recipe = settings.replace_at(recipe, path, value)
        return recipe

    def describe(self) -> str:
        """A line for each setting that matters, written as its flag takes it."""
        names = dict.fromkeys(_ALWAYS_DESCRIBED) | settings.changed_fields(self)
        lines = {name: settings.written(getattr(self, name)) for name in names}
        if self.portfolio and self.is_portfolio:
            lines = {name: x for name, x in lines.items() if name not in OF_ONE_NETWORK}
            lines["portfolio"] = self.portfolio.summary
        else:
            lines.pop("portfolio", None)
        width = max(map(len, lines))
        return "\n".join(f"  {name:<{width}}  {text}" for name, text in lines.items())

    def tabulated(self) -> Self:
        """A copy in which plain functions of the epoch are lists of their values."""
        if isinstance(self.optimizer, LBFGS):
            return self
        if self.epochs != "auto":
            return replace(self, optimizer=self.optimizer.tabulated(self.epochs))
        if self.optimizer.tabulated(1) != self.optimizer:
            raise InputError("To save a function of the epoch, set epochs to a number.")
        return self

    def to_data(self) -> dict[str, Any]:
        data: dict[str, Any] = settings.to_data(self.tabulated())
        del data["kind"]
        return data

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{name: settings.from_data(value) for name, value in data.items()})

    def to_toml(self) -> str:
        return tomli_w.dumps(self.to_data())

    @classmethod
    def from_toml(cls, text: str) -> Self:
        try:
            return cls.from_data(tomllib.loads(text))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"The recipe is not valid TOML: {error}.") from None

    def save(self, path: PathLike) -> None:
        write_atomically(path, self.to_toml())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        try:
            return cls.from_toml(Path(path).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"Cannot read the recipe {path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text: save the recipe as UTF-8.") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def as_recipe(given: Any, data: Dataset) -> Recipe:
    """A recipe, or the one that a preset such as `presets.convnet` makes for this data."""
    recipe = given(data) if isfunction(given) else given
    if not isinstance(recipe, Recipe):
        raise InputError(f"The recipe must be a Recipe, not {type(given).__name__}.")
    return recipe
