"""Tables: from a file or a frame to typed columns.

`read_table` and `as_table` give a `Table`, whose cells are still as their author wrote them.
`split_target` takes the target out of it. A `Schema` learns what the other columns hold, and
reads any later table in the same way.
"""

from fleetnet.data.columns.frames import as_table
from fleetnet.data.columns.schema import Schema
from fleetnet.data.columns.table import Table
from fleetnet.data.columns.target import split_target
from fleetnet.data.io.table_files import read_table

__all__ = ["Schema", "Table", "as_table", "read_table", "split_target"]
