"""Joins a recipe to the columns of a table. Polars is imported only once there is one."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fleetnet.engine import Array
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.settings import field_values
from fleetnet.training.recipe import Recipe

if TYPE_CHECKING:
    from fleetnet.data.encoding import Encoder


def as_table(X: Any) -> Any:
    from fleetnet.data import tables

    return tables.as_table(X)


def encode(recipe: Recipe, X: Any, rows: Array) -> tuple[Recipe, "Encoder | None", Any]:
    """If the recipe has an encoding, learns it from those rows, and applies it to all of X."""
    if recipe.encoding is None:
        return recipe, None, X
    from fleetnet.data.encoding import Encoder

    one_hot = not isinstance(recipe.layers[0], Embedding)
    encoder, matrix = Encoder.learn(X, rows, one_hot=one_hot, **field_values(recipe.encoding))
    return with_categories(recipe, encoder), encoder, matrix


def with_categories(recipe: Recipe, encoder: "Encoder | None") -> Recipe:
    """Tells the recipe's embedding which columns hold categories."""
    first, *rest = recipe.layers
    if encoder is None or not isinstance(first, Embedding):
        return recipe
    categories = encoder.categories if any(encoder.categories) else ()
    return replace(recipe, layers=(replace(first, categories=categories), *rest))


def is_encoded(recipe: Recipe) -> bool:
    """Such inputs must not be standardised: they have their scale, or they number categories."""
    first = recipe.layers[0]
    return recipe.encoding is not None or (isinstance(first, Embedding) and any(first.categories))
