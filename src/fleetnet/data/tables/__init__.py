"""Tables: from a file or a frame to typed columns.

`read_table` and `as_table` give a `Table`, whose cells are still as their author wrote them.
`split_target` takes the target out of it. A `Schema` learns what the other columns hold, and
reads any later table in the same way.
"""

from fleetnet.data.tables.columns import Column
from fleetnet.data.tables.frames import as_table
from fleetnet.data.tables.reading import read_table
from fleetnet.data.tables.schema import Reading, Schema
from fleetnet.data.tables.table import Table
from fleetnet.data.tables.target import Labelled, split_target

__all__ = [
    "Column",
    "Labelled",
    "Reading",
    "Schema",
    "Table",
    "as_table",
    "read_table",
    "split_target",
]
