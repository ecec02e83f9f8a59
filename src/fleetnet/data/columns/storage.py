"""An encoder's features as plain data, with their arrays and vocabularies kept apart."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, TypeAlias, get_args

import numpy as np

from fleetnet.data.columns.features import Categories, Lookup, Pair, Scale, Vocabulary
from fleetnet.data.columns.text import Words
from fleetnet.engine import Array

Feature: TypeAlias = Scale | Categories | Lookup | Pair | Words
_KINDS = {kind.__name__: kind for kind in get_args(Feature)}


def store_features(columns: Iterable[list[Feature]]) -> tuple[dict[str, Any], dict[str, Array]]:
    """Plain data, and the arrays that it refers to by name."""
    arrays: dict[str, Array] = {}
    vocabularies: dict[Vocabulary, int] = {}

    def stored(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[key := f"encoder.{len(arrays)}"] = value
            return key
        is_shared = isinstance(value, Vocabulary)
        return vocabularies.setdefault(value, len(vocabularies)) if is_shared else value

    def describe(feature: Feature) -> dict[str, Any]:
        own = {field.name: stored(getattr(feature, field.name)) for field in fields(feature)}
        return {"kind": type(feature).__name__, **own}

    described = [list(map(describe, features)) for features in columns]
    return {"columns": described, "vocabularies": list(vocabularies)}, arrays


def restore_features(data: Mapping[str, Any], arrays: Mapping[str, Array]) -> list[list[Feature]]:
    vocabularies = list(map(Vocabulary, data.get("vocabularies", ())))

    def restored(value: Any, kind: Any) -> Any:
        if kind is Vocabulary:
            return vocabularies[value] if vocabularies else Vocabulary(value)
        return arrays[value] if value is not None and kind in (Array, Array | None) else value

    def restore(described: Mapping[str, Any]) -> Feature:
        # Format 1 had two kinds, which it did not name, and kept their categories in place.
        kind = _KINDS[described.get("kind", "Categories" if "names" in described else "Scale")]
        given = (field for field in fields(kind) if field.name in described)
        return kind(**{x.name: restored(described[x.name], x.type) for x in given})

    return [list(map(restore, features)) for features in data["columns"]]
