"""The columns of the table of power."""

from bidsrl.outputs.names import Output

COLUMNS: dict[Output, dict[str, str]] = {}
