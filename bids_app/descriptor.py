"""The Boutiques descriptor, read off the argument parser. descriptor.json is a copy for those who cannot run it."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bidsrl import __version__
from bidsrl.core.problems import Exit

# The IDs that the BIDS application specification fixes.
RESERVED = {
    "bids_dir": "InputDataset",
    "output_dir": "OutputLocation",
    "level": "AnalysisLevel",
    "version": "ToolVersion",
}
CREATED = {"output_dir", "work_dir"}  # Boutiques requires a File to exist already


@dataclass(frozen=True)
class Number:
    """An argument's type, with limits that the descriptor can read."""

    kind: type
    low: float
    high: float

    def __call__(self, text: str) -> Any:
        try:
            if self.low <= (value := self.kind(text)) <= self.high:
                return value
        except ValueError:
            pass
        number = "a whole number" if self.kind is int else "a number"
        raise argparse.ArgumentTypeError(f"must be {number} from {self.low} to {self.high}")


def describe(parser: argparse.ArgumentParser, levels: Sequence[str]) -> dict[str, Any]:
    shown = [action for action in parser._actions if action.help != argparse.SUPPRESS]
    # Positional arguments go first, or a list of labels would swallow them.
    inputs = [_input(action, levels) for action in sorted(shown, key=lambda action: bool(action.option_strings))]
    return {
        "name": parser.prog,
        "description": parser.description,
        "tool-version": __version__,
        "schema-version": "0.5",
        "command-line": " ".join([parser.prog, *(entry["value-key"] for entry in inputs)]),
        "inputs": inputs,
        "groups": [
            {"id": "Workers", "name": "Workers", "members": ["Scheduler", "Cluster"], "mutually-exclusive": True}
        ],
        "output-files": [{"id": "Derivative", "name": "The results", "path-template": "[OutputLocation]"}],
        "error-codes": [{"code": code.value, "description": code.name.replace("_", " ").lower()} for code in Exit],
        "custom": {"BIDSAppSpecVersion": "0.1.0"},
    }


def _input(action: argparse.Action, levels: Sequence[str]) -> dict[str, Any]:
    key = RESERVED.get(action.dest) or action.dest.title().replace("_", "")
    entry: dict[str, Any] = {
        "id": key,
        "name": action.dest.replace("_", " "),
        "description": action.help,
        "type": "String",
        "value-key": f"[{key}]",
        "optional": not action.required,
    }
    if action.option_strings:
        entry["command-line-flag"] = action.option_strings[-1]
    if action.nargs == 0:
        return entry | {"type": "Flag"}
    if action.nargs == "+":
        entry["list"] = True
    if action.default is not None:
        entry["default-value"] = action.default
    if choices := levels if action.dest == "level" else action.choices:
        entry["value-choices"] = list(choices)
    if isinstance(number := action.type, Number):
        entry |= {"type": "Number", "integer": number.kind is int, "minimum": number.low, "maximum": number.high}
    elif action.type is Path and action.dest not in CREATED:
        entry["type"] = "File"
    return entry
