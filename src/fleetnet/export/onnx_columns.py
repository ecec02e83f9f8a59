"""A table's columns as the inputs of a graph, and an `Encoder` as the nodes that read them."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from fleetnet.data.columns.cells import Coded
from fleetnet.data.columns.encoder import Encoder
from fleetnet.data.columns.features import Categories, Lookup, Pair, Scale, Vocabulary
from fleetnet.data.columns.spellings import known_keys
from fleetnet.data.columns.types import Boolean, Category, Column, Date, Number, Time
from fleetnet.errors import InputError
from fleetnet.export.onnx_categories import category_numbers
from fleetnet.export.onnx_graph import Graph, GraphValue
from fleetnet.export.onnx_numbers import PARTS, as_truth, on_clock, on_scales

_CONTENTS: dict[type, str] = {
    Number: "a number, or NaN",
    Boolean: "1, 0 or NaN",
    Date: "seconds since 1970 in UTC, or NaN",
    Time: "seconds since midnight, or NaN",
    Category: "text, which is empty for a gap",
}


def column_input(graph: Graph, column: Column) -> GraphValue:
    """Members that read the same column share its input."""
    if (content := _CONTENTS.get(type(column))) is None:
        raise _refusal(column.name, f"is read as {column.describe()}, which ONNX cannot do")
    if column.name in ("prediction", "probabilities"):
        raise _refusal(column.name, "has the name of one of the graph's outputs")
    if isinstance(column, Date) and not column.zone:
        content = "seconds since 1970 on the row's own clock, or NaN"
    dtype = object if isinstance(column, Category) else np.float64
    given = graph.input(column.name, (1,), dtype, content)
    if given.about != content:
        raise _refusal(column.name, "is read in different ways by the model's members")
    return given


def reads_a_matrix(encoder: Encoder) -> bool:
    """Whether it was learnt from an array of numbers, whose columns have only positions."""
    schema = encoder.schema
    are_numbers = all(isinstance(column, Number | Boolean) for column in schema.used)
    return are_numbers and not schema.named and schema.target is None


def encode(graph: Graph, encoder: Encoder, X: GraphValue | None = None) -> GraphValue:
    """What `encoder.transform` gives, from the columns of X or else from an input for each.

    It is worked out in float64, which dates need.
    """
    graph, numbers, categories = graph.with_dtype(np.float64), {}, {}
    for column in encoder.schema.used:
        if X is None:
            given = column_input(graph, column)
        else:
            given = graph.cast(X[:, encoder.schema.layout.index(column.name)], np.float64)
        if isinstance(column, Category):
            categories[column.name] = _category_reader(graph, encoder, column, given)
            continue
        values = graph.reshape(given, (1, 1))
        if isinstance(column, Date):
            values = on_clock(graph, values, column.zone)
        numbers[column.name] = as_truth(graph, values) if isinstance(column, Boolean) else values

    blocks, places, by_part = [], list[int](), defaultdict(list)
    for name, feature, part in encoder.placed:
        if isinstance(feature, Scale) and feature.part in PARTS:
            by_part[feature.part].append((numbers[name], feature, part.start))
            continue
        if isinstance(feature, Pair):
            own, other = categories[name], categories[feature.other]
            factor = np.array(feature.keys_of(1, 0, feature.other_names))
            keys = graph.node("Mul", own(feature.names), factor)
            keys = graph.node("Add", keys, other(feature.other_names))
            known = feature.keys.tolist()
            rows = graph.look_up(keys, dict(zip(known, range(len(known)), strict=True)), len(known))
            table = feature.table
        elif isinstance(feature, Categories | Lookup):
            rows, levels = categories[name](feature.names), [*feature.names, object()]
            table = feature(Coded(levels, np.arange(len(levels)))).reshape(len(levels), -1)
        else:
            raise _refusal(name, "is encoded in a way that ONNX cannot follow")
        blocks.append(graph.node("Gather", table.astype("f4"), rows, shape=(1, feature.width)))
        places += range(part.start, part.stop)
    for group in by_part.values():
        columns, scales, starts = zip(*group, strict=True)
        blocks.append(graph.cast(on_scales(graph, graph.side_by_side(columns), scales), "f4"))
        places += starts
    matrix = graph.side_by_side(blocks)
    return graph.node("Gather", matrix, np.argsort(places), shape=matrix.shape, axis=1)


def _category_reader(
    graph: Graph, encoder: Encoder, column: Category, text: GraphValue
) -> Callable[[Vocabulary], GraphValue]:
    """Numbers the text by any of the column's vocabularies, after reading it once for them all."""
    keys = known_keys(column.name, encoder.columns)
    numbers = category_numbers(graph, text, column, keys, encoder.spellings.get(column.name, ()))

    def by(names: Vocabulary) -> GraphValue:
        return graph.node(
            "Gather", np.array([*map(names.number, keys), len(names)]), numbers, shape=(1,)
        )

    return by


def _refusal(name: str, reason: str) -> InputError:
    return InputError(
        f"The column {name!r} {reason}. Train without it, by `ignore={name!r}`, or serve the "
        "model with fleetnet.load."
    )
