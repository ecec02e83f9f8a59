"""What fleetnet raises and warns of. Each message says what to change."""


class InputError(ValueError):
    """Data, a setting or a file cannot be used as it is."""


class DivergenceError(ArithmeticError):
    """The loss grew without bound."""


class TrainingWarning(UserWarning):
    """Training ended, but its result deserves a second look."""
