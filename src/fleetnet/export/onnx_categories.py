"""A category's text as its number.

ONNX can fold the case of ASCII letters, and look text up. So the graph lists the other spellings
that `Category.read` would accept: those seen in training, and the likely ones.
"""

from collections.abc import Iterator, Sequence
from unicodedata import normalize

import numpy as np

from fleetnet.data.columns.cells import GAPS
from fleetnet.data.columns.spellings import ascii_lower
from fleetnet.data.columns.types import Category
from fleetnet.export.onnx_graph import Graph, GraphValue

_MOST_ZEROS = 2
"""Before a code, beyond those that make it as long as the others."""


def category_numbers(
    graph: Graph,
    text: GraphValue,
    column: Category,
    keys: Sequence[str | None],
    seen: Sequence[str],
) -> GraphValue:
    """Each cell's place among the keys, or their number for any other."""
    places, unknown = {key: place for place, key in enumerate(keys)}, len(keys)
    names = [key for key in keys if key is not None]
    longest = max((len(name) for name in names if name.isdecimal()), default=0)
    likely = (x for name in names for x in _spellings(name, column, longest))
    known = {x: places[key] for x in (*likely, *seen) if (key := column.read(x)) and key in places}
    # Marks for a gap keep their case in any column: NA is one, and Na is sodium.
    gaps = [x for mark in sorted(GAPS) for x in _padded(mark)]
    gaps += [x for x in seen if column.read(x) is None]
    marks = {x: places.get(column.read(x), unknown) for x in gaps}
    if column.keeps_case:
        return graph.look_up(text, known | marks, unknown)
    # Every machine has the locale C, unlike the default one.
    folded = graph.node("StringNormalizer", text, case_change_action="LOWER", locale="C")
    known = {ascii_lower(x): place for x, place in known.items()}
    of_marks, of_others = graph.look_up(text, marks, -1), graph.look_up(folded, known, unknown)
    is_other = graph.node("Less", of_marks, np.array(0), dtype=bool)
    return graph.node("Where", is_other, of_others, of_marks, dtype=np.int64)


def _spellings(key: str, column: Category, longest: int) -> Iterator[str]:
    forms = [key, key.upper(), key.title(), key.capitalize()]
    forms += [normalize("NFD", form) for form in forms]
    yield from (x for form in dict.fromkeys(forms) for x in _padded(form))
    if column.numeric:
        yield from (f"{key}.0", *map(key.zfill, range(len(key) + 1, longest + _MOST_ZEROS + 1)))


def _padded(text: str) -> tuple[str, ...]:
    return text, f" {text}", f"{text} "
