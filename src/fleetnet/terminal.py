"""Keeps the names and labels in users' data from steering a terminal."""

import re

# Control codes but for the tab and the newline, and the marks that reorder text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Spells out each control code as Python does, such as `\\x1b`."""
    return _CONTROLS.sub(lambda code: ascii(code[0])[1:-1], str(text))
