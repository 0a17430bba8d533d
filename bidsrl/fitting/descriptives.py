"""Summaries of each participant's behaviour. None needs JAX."""

import numpy as np
import pandas as pd

from bidsrl.models.lanes import conditions_of, in_reversal, visits
from bidsrl.models.options import option_columns

ABOVE_CHANCE = 1.92  # in log-likelihood: half of the 95th centile of χ² with one degree of freedom


def switching_rates(trials: pd.DataFrame) -> pd.Series:
    """By participant and condition: how often a choice differs from the last one among the same options."""
    table = trials.assign(visit=visits(trials), condition=conditions_of(trials)).dropna(subset="choice")
    offered = np.sort(table[option_columns(table)].fillna("").to_numpy(str), axis=1)
    same = [table[name] for name in ("participant_id", "session", "condition", "visit", "cue") if name in table]
    before = table["choice"].groupby([*same, *offered.T], dropna=False).shift()
    return (
        table["choice"]
        .ne(before)
        .astype(float)
        .where(before.notna())
        .groupby([table["participant_id"], table["condition"]])
        .mean()
    )


def fit_over_chance(signals: pd.DataFrame) -> pd.DataFrame:
    """By participant and condition: the log-likelihood gained over chance, and the trials that it is over."""
    gain = signals["log_likelihood"] - signals["chance_log_likelihood"]
    return gain.groupby([signals["participant_id"], conditions_of(signals)]).agg(gain="sum", n="count").query("n > 0")


def reversal_indices(trials: pd.DataFrame) -> pd.DataFrame:
    """By participant: the mean response to A less that to B in each stage, where A was first reinforced."""
    rows = {}
    for participant, own in trials.assign(late=in_reversal(trials)).groupby("participant_id"):
        reinforced = own[~own["late"]].groupby("cue")["outcome"].mean().sort_values()
        if len(reinforced) == 2 and reinforced.is_unique:
            means = own.groupby(["cue", "late"])["response"].mean().unstack().reindex(columns=[False, True])
            rows[participant] = (means.loc[reinforced.index[1]] - means.loc[reinforced.index[0]]).tolist()
    table = pd.DataFrame.from_dict(
        rows, orient="index", columns=["discrimination_acquisition", "discrimination_reversal"]
    )
    return table.assign(reversal_index=table.iloc[:, 0] - table.iloc[:, 1]).astype(float)
