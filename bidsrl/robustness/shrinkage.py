"""Allow for how little of the differences between people's signals a fit recovers."""

import numpy as np
import pandas as pd

from bidsrl.core.fit import Fit
from bidsrl.models.lanes import conditions_of
from bidsrl.models.model import Model
from bidsrl.robustness.signals import choose_draws, drawn_signals

DRAWN = 100
LEAST_RELIABILITY = 0.05  # below it, the trials say too little for the ratio to be known


def unshrunk_sds(
    trials: pd.DataFrame, model: Model, fit: Fit, signals: list[str], joint: bool, seed: int
) -> pd.DataFrame:
    """Estimate the SD of each of the true signals, by condition and participant, so that a group's mean is right.

    `joint` says whether the fit's draws are of everyone together.
    """
    answered = ~trials["missed"].to_numpy(bool)
    learners = pd.MultiIndex.from_arrays([conditions_of(trials), trials["participant_id"]])[answered]
    codes, learners = learners.factorize()

    def sds_of(table: pd.DataFrame) -> pd.DataFrame:
        return table.loc[answered, signals].groupby(codes).std().set_axis(learners)

    table = sds_of(fit.signals)
    draws = choose_draws(fit, 0 if fit.method == "mle" else DRAWN, joint, seed)
    drawn = [sds_of(one) for _, one in drawn_signals(trials, model, fit, draws)]
    if len(drawn) < 2:
        return table
    at_group = 0 * table if fit.mean_signals.empty else sds_of(fit.mean_signals)
    for signal in signals:
        by_draw = pd.concat([one[signal] for one in drawn], axis=1)
        table[signal] = pd.concat(unshrink(rows, at_group[signal][rows.index]) for _, rows in by_draw.groupby(level=0))
    return table


def unshrink(drawn: pd.DataFrame, at_group: pd.Series) -> pd.Series:
    """Undo the shrinkage of an SD, from its (participant, draw) posterior and its values at the group's parameters.

    The part that is due to a person's parameters is shrunk by its reliability, so dividing by that restores the
    differences between groups of people.
    """
    expected = drawn.mean(axis=1)
    personal = expected - at_group
    uncertainty = (drawn - drawn.mean()).var(axis=1).mean()  # what a draw does to everyone is no part of it
    if not uncertainty > 0:
        return expected
    reliability = np.fmax(personal.var() / (personal.var() + uncertainty), LEAST_RELIABILITY)
    return expected + (personal - personal.mean()) * (1 / reliability - 1)
