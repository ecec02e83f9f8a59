"""The settings by which a recipe reads X as a table."""

from typing import Annotated, TypeAlias

from pydantic import BeforeValidator

from fleetnet.methods.settings import Setting

_Columns: TypeAlias = Annotated[
    tuple[str | int, ...], BeforeValidator(lambda x: (x,) if isinstance(x, str | int) else x)
]


class Encoding(Setting):
    """Reads X as a table, and guesses each column's type. Columns are names or positions."""

    ignore: _Columns = ()
    categorical: _Columns = ()
    numeric: _Columns = ()
    text: _Columns = ()
    ordered: dict[str, tuple[str | int | float, ...]] | None = None
    """For some columns, their categories from the lowest to the highest."""
