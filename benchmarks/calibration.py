"""Error rates of the tests of a symptom on a model's parameters, over simulated studies.

    python benchmarks/calibration.py [STUDIES]

68 participants play 4 blocks of 15 trials as `rw_decay`. The symptom either has no effect, or shifts only the log
of the inverse temperature, by 0.4 per SD. To save time, the blind fit of the second kind is by `map`.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special, stats

import bidsrl
from bidsrl.models.sample import sample_choices

PARTICIPANTS = 68
MEANS = pd.Series({"learning_rate": 0.3, "decay": 1.5, "inverse_temperature": 1.5})
SPREADS = pd.Series({"learning_rate": 0.7, "decay": 0.6, "inverse_temperature": 0.4})


def one_study(shift, seed):
    random = np.random.default_rng([seed, shift > 0])
    symptom = stats.zscore(random.normal(size=PARTICIPANTS), ddof=1)
    effect = shift * (MEANS.index == "inverse_temperature")
    raw = MEANS.to_numpy() + np.outer(symptom, effect) + SPREADS.to_numpy() * random.normal(size=(PARTICIPANTS, 3))
    truth = np.column_stack([special.expit(raw[:, :2]), np.exp(raw[:, 2])])
    parameters = pd.DataFrame(truth, columns=MEANS.index).reset_index(names="participant_id")
    parameters = parameters.melt("participant_id", var_name="parameter", value_name="estimate")
    index = pd.MultiIndex.from_product(map(range, [PARTICIPANTS, 4, 15]), names=["participant_id", "block", "trial"])
    trials = index.to_frame(index=False).assign(option_1="a", option_2="b")
    payoffs = np.where(random.random((len(trials), 1)) < 0.75, [-0.25, -0.75], [-0.75, -0.25])
    trials = sample_choices(trials, payoffs, "rw_decay", parameters, random, outcome_scale=1)

    settings = {"outcome_scale": 1, "seed": seed}
    inside = bidsrl.fit(trials, "rw_decay", effects=pd.DataFrame({"symptom": symptom}), **settings)
    blind = bidsrl.fit(trials, "rw_decay", "map" if shift else "hierarchical", **settings)
    terms = inside.population.set_index(["term", "parameter"])
    low, high = np.quantile(inside.draws, [0.025, 0.975], axis=0).reshape(2, PARTICIPANTS, 3)
    estimates = blind.parameters["estimate"].to_numpy().reshape(PARTICIPANTS, 3)

    def covers(term, value):
        return (terms["low"][term] <= value) & (value <= terms["high"][term])

    return pd.DataFrame(
        {
            "rejects inside": ~covers("symptom", 0),
            "rejects blind": [stats.pearsonr(symptom, column).pvalue < 0.05 for column in estimates.T],
            "covers effect": covers("symptom", effect),
            "covers mean": covers("mean", MEANS),
            "covers spread": covers("spread", SPREADS),
            "covers participant": ((low <= truth) & (truth <= high)).mean(axis=0),
            "converged": inside.converged and blind.converged,
        }
    ).assign(shift=shift)


if __name__ == "__main__":
    studies = int(sys.argv[1]) if sys.argv[1:] else 100
    results = pd.concat(one_study(shift, seed) for seed in range(studies) for shift in (0, 0.4))
    print((100 * results.groupby(["shift", "parameter"], sort=False).mean()).round(1).to_string())
