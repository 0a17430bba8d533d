"""The entities in BIDS names, and the files that apply to a run from its own folder or one above."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bidsrl.core.problems import listing, refusal
from bidsrl.inputs.text import read_json


def entities(name: str) -> dict[str, str]:
    """From a file's name alone: pybids would also take entities from the folders above the dataset."""
    found = dict(re.findall(r"(?:^|_)([a-z]+)-([A-Za-z0-9+]+)", name))
    return found | ({"run": str(int(found["run"]))} if found.get("run", "").isdecimal() else {})


def is_named(name: str, named: Iterable[str]) -> bool:
    """Whether a run or participant has all the entities of one of the names, such as `sub-01_run-2`."""
    own = entities(name).items()
    return any((wanted := entities(other)) and wanted.items() <= own for other in named)


class Inheritance:
    """For the files of a dataset whose names end alike, such as `events.tsv`. Each folder is listed once."""

    def __init__(self, root: Path, ending: str) -> None:
        self.root, self.ending = root, ending
        self._listed: dict[Path, list[Path]] = {}

    def _in(self, folder: Path) -> list[Path]:
        if folder not in self._listed:
            pattern = rf"(?:[a-z]+-[A-Za-z0-9+]+_)*{re.escape(self.ending)}"
            files = folder.glob(f"*{self.ending}")
            self._listed[folder] = sorted(file for file in files if re.fullmatch(pattern, file.name))
        return self._listed[folder]

    def applying(self, file: Path) -> list[list[Path]]:
        """Those with no entity that `file` lacks, by folder from the top down, and in each the most general first."""
        own, folders = entities(file.name).items(), reversed(file.relative_to(self.root).parents)
        levels = ([one for one in self._in(self.root / up) if entities(one.name).items() <= own] for up in folders)
        return [sorted(level, key=lambda one: len(entities(one.name))) for level in levels if level]

    def nearest(self, file: Path) -> Path | None:
        """Tables are never merged."""
        levels = self.applying(file)
        if levels and len(levels[-1]) > 1:
            cause = f"More than one table applies to it: {listing(one.name for one in levels[-1])}."
            raise refusal(cause, "Keep one of them in that folder.", file)
        return levels[-1][0] if levels else None

    def merged(self, file: Path) -> dict[str, Any]:
        """Sidecars are, and the nearest wins."""
        return {key: value for level in self.applying(file) for one in level for key, value in read_json(one).items()}
