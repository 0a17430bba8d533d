"""What a GLM models of the task, and the regressors that follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from bidsrl.core.names import snake_case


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

    def columns(self, trials: pd.DataFrame) -> list[str]:
        """Those of the trials that the design depends on."""
        named: set[object] = {"run", "missed", "condition", "session", *self.modulating}
        named |= {name for event in self.events for name in (onset_column(event.name), event.duration, *event.split)}
        return [name for name in trials if name in named]

    def cells(self, event: Event, trials: pd.DataFrame) -> Iterator[tuple[Cell, pd.DataFrame]]:
        """The answered trials of each cell."""
        answered = trials[~trials["missed"]]
        blank = pd.Series("", answered.index)
        session = answered.get("session", blank) if self.sessions_apart else blank
        keys = [answered.get("condition", blank), *(answered[column] for column in event.split), session]
        for (condition, *levels, session), rows in answered.groupby(keys):
            yield Cell(condition or None, tuple(levels), session or None), rows

    def regressors(self, event: Event, cell: Cell) -> list[Regressor]:
        """In SPM's order: the derivative varies fastest."""
        signals, derivatives = (None, *event.modulators), (None, *self.derivatives)
        return [Regressor(event.name, cell, signal, derivative) for signal in signals for derivative in derivatives]


def onset_column(event: str) -> str:
    return f"onset_{event}"
