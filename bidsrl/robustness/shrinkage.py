"""Allow for how little of the differences between people's signals a fit recovers."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.models.lanes import conditions_of
from bidsrl.models.model import Model
from bidsrl.robustness.signals import choose_draws, other_signals
from bidsrl.robustness.variants import DRAWS, GROUP, INDIVIDUAL, column_of

DRAWN = 20
LEAST_RELIABILITY = 0.05  # below it, the trials say too little for the ratio to be known


def unshrunk_sds(trials: pd.DataFrame, model: Model, fit: Fit, signals: Sequence[str], seed: int) -> pd.DataFrame:
    """Estimate the SD of each of the true signals, by condition and participant, so that a group's mean is right."""
    draws = choose_draws(fit, 0 if fit.method == "mle" else DRAWN, False, seed)
    versions = other_signals(trials, model, fit, draws, {}, signals)[~trials["missed"]]
    sds = versions.groupby([conditions_of(trials).rename("condition"), trials["participant_id"]]).std()

    def of_signal(table: pd.DataFrame, signal: str) -> pd.Series:
        drawn = [name for name in table if name.startswith(DRAWS) and name.endswith(column_of("", signal))]
        at_group = table.get(column_of(GROUP, signal), 0)
        return unshrink(table[column_of(INDIVIDUAL, signal)], at_group, table[drawn])

    by_condition = sds.groupby("condition", group_keys=False)
    return pd.DataFrame({name: pd.concat(of_signal(table, name) for _, table in by_condition) for name in signals})


def unshrink(fitted: pd.Series, at_group: pd.Series | float, drawn: pd.DataFrame) -> pd.Series:
    """Undo the shrinkage of an SD, from its values at people's own parameters, at the group's, and in posterior draws.

    The part that is due to a person's parameters is shrunk by its reliability, so dividing by that restores the
    differences between groups of people.
    """
    personal = fitted - at_group
    uncertainty = drawn.var(axis=1).mean()
    if not uncertainty > 0:
        return fitted
    reliability = np.fmax(personal.var() / (personal.var() + uncertainty), LEAST_RELIABILITY)
    return fitted + (personal - personal.mean()) * (1 / reliability - 1)
