"""What a GLM models of the task, and the regressors that follow from it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bidsrl.core.names import snake_case

OF_GROUP = "_group"  # ends the column of a signal at the group's mean parameters


class Cell(NamedTuple):
    """The trials of an event that share their regressors."""

    condition: str | None = None
    levels: tuple[str, ...] = ()  # of the columns that split the event
    session: str | None = None  # where sessions are kept apart

    @property
    def qualifiers(self) -> tuple[str | None, ...]:
        return self.condition, *self.levels, self.session and f"ses {self.session}"


class Regressor(NamedTuple):
    event: str
    cell: Cell = Cell()
    signal: str | None = None  # None for the unmodulated event
    derivative: str | None = None

    @property
    def name(self) -> str:
        return self.named(*self.cell.qualifiers)

    def named(self, *qualifiers: str | None) -> str:
        return snake_case(self.event, self.signal and "x", self.signal, *qualifiers, self.derivative)


@dataclass(frozen=True)
class Event:
    name: str
    modulators: dict[str, str]  # in order, each one's column of the trials
    duration: str | float = 0.0  # a column, or seconds
    split: tuple[str, ...] = ()  # columns


@dataclass(frozen=True)
class Task:
    events: tuple[Event, ...]
    scale: str = "z"
    orthogonalise: bool = False
    derivatives: tuple[str, ...] = ()
    sessions_apart: bool = False

    @property
    def modulating(self) -> list[str]:
        return list(dict.fromkeys(column for event in self.events for column in event.modulators.values()))

    def column_of(self, signal: str) -> str:
        """Name the trials' column of a modulator, which is the same at every event."""
        return next(event.modulators[signal] for event in self.events if signal in event.modulators)

    def columns(self, trials: pd.DataFrame) -> list[str]:
        """Those of the trials that the design depends on."""
        named: set[object] = {"run", "missed", "condition", "session", *self.modulating}
        named |= {name for event in self.events for name in (onset_column(event.name), event.duration, *event.split)}
        return [name for name in trials if name in named]

    def cells(self, event: Event, trials: pd.DataFrame) -> Iterator[tuple[Cell, pd.DataFrame]]:
        """The answered trials of each cell."""
        return ((cell, trials.iloc[places]) for cell, places in self.places(event, trials))

    def places(self, event: Event, trials: pd.DataFrame) -> Iterator[tuple[Cell, np.ndarray]]:
        """Where the answered trials of each cell are. Plain lists group a run's few trials far quicker than pandas."""
        names = ["condition", *event.split, "session" if self.sessions_apart else None]
        keys = [trials[name].tolist() if name in trials else [""] * len(trials) for name in names]
        groups = defaultdict(list)
        for place, (missed, *key) in enumerate(zip(trials["missed"].tolist(), *keys, strict=True)):
            if not missed and not any(map(pd.isna, key)):
                groups[tuple(key)].append(place)
        for (condition, *levels, session), places in sorted(groups.items()):
            yield Cell(condition or None, tuple(levels), session or None), np.array(places)

    def regressors(self, event: Event, cell: Cell) -> list[Regressor]:
        """In SPM's order: the derivative varies fastest."""
        signals, derivatives = (None, *event.modulators), (None, *self.derivatives)
        return [Regressor(event.name, cell, signal, derivative) for signal in signals for derivative in derivatives]


def onset_column(event: str) -> str:
    return f"onset_{event}"
