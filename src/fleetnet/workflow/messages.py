"""What a run says of its progress. The command shows this logger, as can any program."""

import logging

from fleetnet.model.model import Model

log = logging.getLogger("fleetnet")


def log_readings(model: Model) -> None:
    """How a table's columns were read."""
    if model.encoder is not None:
        readings = {"Column": "Read as"} | model.encoder.readings
        width = max(map(len, readings))
        log.info("\n".join(f"{name:<{width}}  {reading}" for name, reading in readings.items()))
