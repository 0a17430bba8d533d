"""The task regressors and contrasts of a GLM, and their names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bidsrl.core.names import camel_case, snake_case

Modulators = Mapping[str, Sequence[str]]  # every event -> the signals on it


class Regressor(NamedTuple):
    event: str
    condition: str | None
    signal: str | None = None  # None for the unmodulated event

    @property
    def name(self) -> str:
        return snake_case(self.event, self.signal and "x", self.signal, self.condition)


class Contrast(NamedTuple):
    """The mean of some regressors."""

    label: str  # in file names and tables
    measure: str  # in the columns of measures.tsv
    regressors: tuple[Regressor, ...]

    @property
    def is_modulator(self) -> bool:
        return self.regressors[0].signal is not None


def list_contrasts(modulators: Modulators, conditions: Sequence[str | None]) -> list[Contrast]:
    """One for each modulator in each condition, then one for each event."""
    uses = Counter(signal for signals in modulators.values() for signal in signals)
    contrasts = []
    for event, signals in modulators.items():
        for signal in signals:
            for condition in conditions:
                parts = signal, condition, event if uses[signal] > 1 else None
                regressor = Regressor(event, condition, signal)
                contrasts.append(Contrast(camel_case(*parts), snake_case(*parts), (regressor,)))
    for event in modulators:
        regressors = tuple(Regressor(event, condition) for condition in conditions)
        contrasts.append(Contrast(camel_case(event, "onset"), snake_case(event, "onset"), regressors))
    return contrasts
