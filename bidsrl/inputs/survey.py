"""What the columns of unfamiliar tables hold, for a person to choose among."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from bidsrl.core.problems import InputError, listing
from bidsrl.inputs.table import Table, label, to_number, with_decimal_points

FEW = 12  # different values, which are then listed


@dataclass
class Survey:
    """One column, over the files that have it."""

    files: int = 0
    counts: Counter[str | None] = field(default_factory=Counter)

    @property
    def labels(self) -> list[str]:
        return [cell for cell, _ in self.counts.most_common() if cell is not None]

    @property
    def numbers(self) -> list[float]:
        return [number for number in map(to_number, self.labels) if not math.isnan(number)]

    @property
    def words(self) -> list[str]:
        return [cell for cell in self.labels if math.isnan(to_number(cell))]

    def __str__(self) -> str:
        labels, numbers, parts = self.labels, self.numbers, []
        if len(labels) > FEW and numbers:
            parts.append(f"{len(numbers)} different numbers from {min(numbers):g} to {max(numbers):g}")
            labels = self.words
        if labels:
            parts.append(listing((f"{cell[:60]!r} ({self.counts[cell]})" for cell in labels), 2 * FEW))
        if self.counts[None]:
            parts.append(f"n/a ({self.counts[None]})")
        return "; ".join(parts)


def survey(tables: Iterable[Table]) -> dict[str, Survey]:
    found = defaultdict[str, Survey](Survey)
    for table in tables:
        for name in filter(None, dict.fromkeys(table.header)):
            try:
                cells = with_decimal_points(table.text(name))
            except InputError:  # a repeated name, which is refused if the study uses it
                continue
            found[name].files += 1
            found[name].counts.update(cell and label(cell) for cell in cells)
    return dict(found)
