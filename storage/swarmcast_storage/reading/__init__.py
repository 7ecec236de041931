"""The input parser of every command and source.

`files` loads bytes into cells, and `layout` finds the table in them. `roles` infers each column's role,
`numbers` and `times` parse the cells, `timeline` converts times to UTC, and `observations` builds the result.
"""

from swarmcast_storage.reading.cells import NoRowsError, ParseIssue, find_column
from swarmcast_storage.reading.files import NamedBytes
from swarmcast_storage.reading.observations import ParsedInput, read_observations
from swarmcast_storage.reading.tables import ParsedTable, read_table

__all__ = [
    "NamedBytes",
    "NoRowsError",
    "ParseIssue",
    "ParsedInput",
    "ParsedTable",
    "find_column",
    "read_observations",
    "read_table",
]
