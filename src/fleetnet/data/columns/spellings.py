"""How training's rows spelt their categories, for ONNX, which cannot tidy text as Python does."""

from collections.abc import Mapping, Sequence

from fleetnet.data.columns.features import Categories, Lookup, Pair
from fleetnet.data.columns.schema import Schema
from fleetnet.data.columns.table import Table
from fleetnet.data.columns.types import Category


def known_keys(name: str, columns: Mapping[str, Sequence[object]]) -> list[str | None]:
    """The keys of a column's categories that any feature tells apart."""
    own = [x.names for x in columns[name] if isinstance(x, Categories | Lookup | Pair)]
    pairs = (x for features in columns.values() for x in features if isinstance(x, Pair))
    vocabularies = own + [pair.other_names for pair in pairs if pair.other == name]
    return list(dict.fromkeys(key for names in vocabularies for key in names))


def ascii_lower(text: str) -> str:
    return text.encode().lower().decode()


def unusual_spellings(
    table: Table, schema: Schema, columns: Mapping[str, Sequence[object]]
) -> dict[str, list[str]]:
    """Those of known categories that differ from their keys by more than the case of A to Z."""

    def unusual(column: Category) -> list[str]:
        known, cells = set(known_keys(column.name, columns)), table.column(column.name)
        keys = {x: column.read(x) for x in cells.coded().levels if isinstance(x, str) and x}
        return sorted(
            x for x, key in keys.items() if key in known and key not in (x, ascii_lower(x))
        )

    found = {x.name: unusual(x) for x in schema.used if isinstance(x, Category)}
    return {name: spellings for name, spellings in found.items() if spellings}
