"""Rules that end training before the epoch limit."""

from typing import Literal, Protocol

from fleetnet.methods.settings import Count, Positive, Setting


class RunState(Protocol):
    """What a rule may ask of a run, after an epoch."""

    @property
    def epochs_since_best(self) -> int: ...
    def largest_gradient(self) -> float: ...
    def largest_change(self) -> float: ...


class StoppingRule(Setting, abstract=True):
    def reason(self, progress: RunState) -> str | None:
        """Why training should stop now, if it should."""
        raise NotImplementedError


class EarlyStopping(StoppingRule):
    """Stops when the validation figure stops improving. The best epoch's weights are kept."""

    patience: Count = 10
    monitor: Literal["loss", "error"] = "loss"

    def reason(self, progress: RunState) -> str | None:
        if progress.epochs_since_best < self.patience:
            return None
        return f"the validation {self.monitor} did not improve for {self.patience} epochs"


class SmallGradient(StoppingRule):
    """Stops when every component of the epoch's mean gradient is under `threshold`."""

    threshold: Positive

    def reason(self, progress: RunState) -> str | None:
        small = progress.largest_gradient() < self.threshold
        return f"the gradient fell under {self.threshold:g}" if small else None


class SmallUpdate(StoppingRule):
    """Stops when no weight has moved as far as `threshold` over the epoch."""

    threshold: Positive

    def reason(self, progress: RunState) -> str | None:
        small = progress.largest_change() < self.threshold
        return f"the weights changed by less than {self.threshold:g}" if small else None
