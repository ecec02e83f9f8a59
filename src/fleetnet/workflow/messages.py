"""What a run says of its progress. The command shows this logger, as can any program."""

import logging

from fleetnet.model.model import Model
from fleetnet.terminal import printable


def _as_printable(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), ()
    return True


log = logging.getLogger("fleetnet")
log.addFilter(_as_printable)


def log_readings(model: Model) -> None:
    """How a table's columns were read."""
    if model.encoder is not None:
        readings = {"Column": "Read as"}
        readings |= {printable(name): how for name, how in model.encoder.readings.items()}
        width = max(map(len, readings))
        log.info("\n".join(f"{name:<{width}}  {reading}" for name, reading in readings.items()))
