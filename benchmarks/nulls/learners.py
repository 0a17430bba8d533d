"""Simulated learners, for the cases about learning models. Their shapes are fixed, so that JAX compiles once."""

import numpy as np
import pandas as pd
from scipy import special

from bidsrl.models.sample import sample_choices

BLOCKS = 4
TRIALS = 15
LINKS = {"learning_rate": special.expit, "inverse_temperature": np.exp, "perseveration": np.asarray}


def play_bandit(raw: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Trials of `rw`. `raw` has the parameters on their links' scales, by participant and by any condition.

    The blocks take turns among the conditions.
    """
    natural = raw.apply(lambda column: LINKS[column.name](column))
    parameters = natural.rename_axis(columns="parameter").stack().reset_index(name="estimate")
    levels = [parameters["participant_id"].unique(), range(BLOCKS), range(TRIALS)]
    trials = pd.MultiIndex.from_product(levels, names=["participant_id", "block", "trial"]).to_frame(index=False)
    if "condition" in parameters:
        conditions = parameters["condition"].unique()
        trials["condition"] = conditions[trials["block"] % len(conditions)]
    payoffs = np.where(random.random((len(trials), 2)) < [0.7, 0.3], 1.0, -1.0)
    return sample_choices(trials.assign(option_1="a", option_2="b"), payoffs, "rw", parameters, random, outcome_scale=1)


def people(count: int) -> pd.Index:
    return pd.RangeIndex(count, name="participant_id")
