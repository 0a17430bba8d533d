"""Looking across the rows of a trial."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bidsrl.core.problems import refusal
from bidsrl.inputs.sheet import NONE, Sheet, Values


@dataclass
class Scope:
    """What a function sees besides its arguments."""

    sheet: Sheet
    hidden: np.ndarray  # the rows that the study file excludes
    trial: np.ndarray | None = None  # for each place, that of its trial's first row
    # For each function that took one of a trial's several rows: those that it passed over.
    passed_over: dict[str, np.ndarray] = field(default_factory=dict)

    def within_trials(self, values: Values, condition: Values | None = None) -> tuple[Values, pd.Series]:
        """The values, and the places that match by their trial's. A row that might match does, with its fault."""
        if self.trial is None:
            raise refusal(
                "There are no trials of several rows yet.", "Give `start` under [rows], from earlier columns."
            )
        values, matching = meeting(self, values, condition)
        matching = matching & ~self.hidden & (self.trial != NONE)
        return values, pd.Series(self.sheet.places[matching], self.trial[matching])

    def spread(self, by_trial: pd.Series, default: int = NONE) -> np.ndarray:
        return by_trial.reindex(self.trial, fill_value=default).to_numpy()


def meeting(scope: Scope, values: Values, condition: Values | None) -> tuple[Values, np.ndarray]:
    """The values, and the rows that meet the condition, or else that have a value."""
    if condition is None:
        return values, values.filled
    condition = scope.sheet.truth(condition)
    return values.failing(condition.faults), condition.true | condition.faulty


def pick(end: str, scope: Scope, values: Values, condition: Values | None = None) -> Values:
    values, places = scope.within_trials(values, condition)
    taken = places.groupby(level=0).agg(end)
    # Asking for a trial's first row passes over nothing that was wanted.
    if not (taken == taken.index).all():
        key = f"the {end} {values.name}" + (f" where {condition.name}" if condition else "")
        scope.passed_over[key] = np.setdiff1d(places, taken)
    return values.take(scope.spread(taken))


def only(scope: Scope, values: Values, condition: Values | None = None) -> Values:
    matching, places = scope.within_trials(values, condition)
    first = pick("first", scope, values, condition)
    ours, theirs = (one.comparable().data.fillna("") for one in (matching, first))
    differing = np.isin(scope.sheet.places, places) & (ours != theirs).to_numpy() & ~matching.faulty & ~first.faulty
    remedy = "Check `start` under [rows], say which row counts with first() or last(), or exclude the row."
    clashes = scope.sheet.fault(matching, differing, "but an earlier row of its trial has another value.", remedy)
    faults = pd.Series(matching.failing(clashes).faults[places], places.index)
    return first.failing(scope.spread(faults.groupby(level=0).max()))


def count(scope: Scope, condition: Values) -> Values:
    values, places = scope.within_trials(condition, condition)
    faults = pd.Series(values.faults[places], places.index).groupby(level=0).max()
    return scope.sheet.values("", scope.spread(places.groupby(level=0).size(), 0)).failing(scope.spread(faults))
