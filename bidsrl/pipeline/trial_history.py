"""Columns that look back over a participant's trials: lags, switching and model-free surprise."""

import re
from functools import cached_property

import numpy as np
import pandas as pd

from bidsrl.core.problems import refusal
from bidsrl.models.lanes import LEARNER, conditions_of, visits
from bidsrl.models.options import option_columns

LAG = re.compile(r"(.+)_lag([1-9]\d?)")
DERIVED = ("trial", "switch", "better", "surprise")
MOST_ONE_SIDED = 0.25  # of the sequences whose outcome varies


def unlagged(column: str) -> str:
    """The column that a lag looks back at: `value` for `value_lag2`."""
    lag = LAG.fullmatch(column)
    return unlagged(lag[1]) if lag else column


class History:
    """A *sequence* is a participant's answered trials in one session, stay in a block and condition, that have the
    same options or cue. A missed trial teaches the model nothing, so it is passed over here too.
    """

    def __init__(self, trials: pd.DataFrame) -> None:
        self.trials, self.answered = trials, trials[~trials["missed"]]
        options = np.sort(trials[option_columns(trials)].fillna("").to_numpy(str), axis=1)  # sides do not matter
        keys = [trials[name] for name in (*LEARNER, "cue") if name in trials]
        self.sequence = trials.groupby([*keys, visits(trials), *options.T], dropna=False).ngroup()[~trials["missed"]]

    def lag(self, values: pd.Series, steps: int) -> pd.Series:
        return values.reindex(self.answered.index).groupby(self.sequence).shift(steps)

    def trial(self) -> pd.Series:
        """From 1 in each session. Missed trials count."""
        return (
            self.trials.groupby([key for key in ("participant_id", "session") if key in self.trials]).cumcount() + 1.0
        )

    def switch(self) -> pd.Series:
        last = self.lag(self._choice, 1)
        return (self._choice != last).astype(float).where(last.notna())

    def better(self) -> pd.Series:
        """Whether the outcome is above the middle of its condition's range; missing at the middle."""
        outcome = self.answered["outcome"]
        by_condition = outcome.groupby(conditions_of(self.answered))
        middle = (by_condition.transform("min") + by_condition.transform("max")) / 2
        better = (outcome > middle).astype(float).where(outcome.notna() & ~np.isclose(outcome, middle))
        amounts = outcome.groupby(self.sequence).nunique()
        # Where amounts are jittered, a lucky sequence varies on one side. Where there are only two, none does.
        allowed = MOST_ONE_SIDED * (amounts.max() > 2)
        if (better.groupby(self.sequence).nunique()[amounts > 1] < 2).mean() > allowed:
            raise refusal(
                "No one threshold tells better outcomes from worse: blocks or pairs differ in their range.",
                "Name the `condition` under [trials], or give the events a column `better` of 1 and 0.",
            )
        return better

    def surprise(self, better: pd.Series) -> pd.Series:
        """How far the chosen option's outcome was from expected, when it was last chosen before this trial."""
        by_sequence = self._choice.groupby(self.sequence)
        if by_sequence.nunique().max() > 2:
            raise refusal("Model-free surprise is defined for two options.", "Name the `options` or the `block`.")
        first = self._choice == by_sequence.transform("first")
        better = better.reindex(self.answered.index)
        favours_first = better.where(first, 1 - better)
        so_far = (part.groupby(self.sequence).cumsum() - part for part in (favours_first.fillna(0), better.notna()))
        expected = pd.Series.div(*so_far).fillna(0.5)
        own = [self.sequence, first]
        return (favours_first - expected).abs().groupby(own).ffill().groupby(own).shift()

    @cached_property
    def _choice(self) -> pd.Series:
        if "choice" not in self.answered:
            raise refusal("Switching needs choices, and this task has none.", "Model the response instead.")
        return self.answered["choice"]
