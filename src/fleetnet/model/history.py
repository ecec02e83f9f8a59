"""What happened in each epoch of a run."""

from dataclasses import dataclass, field
from typing import Any

from fleetnet.pickling import reduce_by_name


@dataclass
class History:
    """Each list has an entry for each epoch; those for validation are empty without such rows.

    Training figures are running means over an epoch's batches, unless the recipe's `train_scores`
    is "epoch_end". Losses leave out the `penalty`, which is taken at the epoch's end. An error is
    the misclassified share, or the RMSE.
    """

    train_loss: list[float] = field(default_factory=list)
    train_error: list[float] = field(default_factory=list)
    valid_loss: list[float] = field(default_factory=list)
    valid_error: list[float] = field(default_factory=list)
    penalty: list[float] = field(default_factory=list)
    learning_rate: list[float] = field(default_factory=list)
    best_epoch: int = 0
    """Counted from 1: the best on the validation rows or, without them, the last."""
    stop_reason: str = ""
    logit_scale: float = 1.0
    """The factor by which calibration multiplied the last layer."""

    def __len__(self) -> int:
        return len(self.train_loss)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_by_name(self)
