"""What fleetnet raises and warns of. Each message says what to change.

A message names an option as Python's callers write it, in backticks: `target=`, `header=False`.
The command rewrites those as its flags.
"""

from fleetnet.terminal import printable


class InputError(ValueError):
    """Data, a setting or a file cannot be used as it is."""

    def __str__(self) -> str:
        return printable(super().__str__())


class DivergenceError(ArithmeticError):
    """The loss grew without bound."""


class TrainingWarning(UserWarning):
    """Training ended, but its result deserves a second look."""


class DataWarning(UserWarning):
    """Something in the data was skipped, guessed or looks wrong. `args[0]` is the `Notice`."""
