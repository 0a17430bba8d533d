"""The columns of the tables of robustness and reliability."""

from bidsrl.outputs.names import Output

COLUMNS: dict[Output, dict[str, str]] = {}
