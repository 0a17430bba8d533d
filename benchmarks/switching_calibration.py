"""False positives of `switching_activity` for a symptom and an activity that have nothing to do with behaviour.

    python benchmarks/switching_calibration.py [STUDIES]

68 participants play the loss blocks of Brown et al. as `associability`, each with their own parameters. Each
simulated cohort serves 20 studies, which draw their own symptom and activity.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import bidsrl
from bidsrl.pipeline.regression_plan import plan_regressions
from bidsrl.pipeline.trial_history import History
from bidsrl.simulate.tasks import TASKS
from bidsrl.study.regressions import Analysis

STUDIES_PER_COHORT = 20


def formulas(random_slope):
    """The built-in analysis, and its rival without the symptom."""
    entry = Analysis(analysis="switching_activity", activity="activity", symptom="symptom", random_slope=random_slope)
    return list(map(str, plan_regressions({"switching": entry})[0].members[0].formulas))


def loss_trials(participants, random):
    task, ids = TASKS["brown"], [f"sub-{number:03d}" for number in range(participants)]
    trials = task.play(task.draw_parameters(pd.Series(random.random(participants) < 39 / 68, ids), random), random)
    history = History(trials.assign(missed=trials["choice"].isna()))
    lags = {f"better_lag{steps}": history.lag(history.better(), steps) for steps in (1, 2, 3)}
    return trials[["participant_id"]].assign(switch=history.switch(), **lags)[trials["condition"] == "loss"].dropna()


def with_unrelated_measures(trials, random):
    person, ids = pd.factorize(trials["participant_id"])
    activity, symptom = random.normal(size=(2, len(ids)))
    return trials.assign(activity=activity[person], symptom=symptom[person])


if __name__ == "__main__":
    studies, random = int(sys.argv[1]) if sys.argv[1:] else 1000, np.random.default_rng(0)
    forms = {"default (random slope)": formulas(True), "Brown's (intercept only)": formulas(False)}
    rejected = dict.fromkeys(forms, 0)
    for study in range(studies):
        if study % STUDIES_PER_COHORT == 0:
            trials = loss_trials(68, random)
        table = with_unrelated_measures(trials, random)
        for form, models in forms.items():
            rejected[form] += int(bidsrl.compare_regressions(*models, table, "binomial").tests["p"][0] < 0.05)
    for form, count in rejected.items():
        low, high = stats.binomtest(count, studies).proportion_ci()
        print(f"{form}: p < 0.05 in {count / studies:.1%} of {studies} studies (95% interval {low:.1%} to {high:.1%})")
