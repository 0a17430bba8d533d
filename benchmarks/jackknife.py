"""Time the leave-one-participant-out jackknife of the logistic switching model, against lme4 with its defaults.

    python benchmarks/jackknife.py [--quick]

It needs Rscript with lme4. For Brown's form with 68 participants lme4 does the whole jackknife, unless --quick is
given. Elsewhere it would take up to hours, so its time is scaled up from the first few participants, and marked ~.
bidsrl's time includes its fits to everyone, and lme4's does not. Each uses one thread, and classical errors.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bidsrl import compare_regressions
from bidsrl.pipeline.regression_plan import plan_regressions
from bidsrl.pipeline.trial_history import History
from bidsrl.simulate.tasks import TASKS
from bidsrl.study.regressions import Analysis

HERE = Path(__file__).parent
# glmer's default search stops up to 3e-4 short in each log-likelihood of 68 participants, and further with more.
LEAST_SPEEDUP, SAME_CHI2 = 50, 2e-3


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


def stored_study():
    names = {"participant": "participant_id", "roi_beta": "activity", "prev_outcome": "better_lag1"}
    names |= {"outcome2": "better_lag2", "outcome3": "better_lag3"}
    return pd.read_csv(HERE.parent / "tests/reference/mixed/glmer_switch/data.tsv", sep="\t").rename(columns=names)


def lme4(table, models, refits):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder) / "trials.tsv", sep="\t", index=False)
        command = ["Rscript", HERE / "jackknife.R", file, *models, str(refits)]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        printed = subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stdout
    return np.split(np.array(printed.split(), float), [2])


def contest(table, random_slope, refits):
    models, participants = formulas(random_slope), table["participant_id"].nunique()
    with threadpool_limits(1):
        start = np.array([time.perf_counter(), time.process_time()])
        chi2 = compare_regressions(*models, table, "binomial", True, "classical").jackknife["chi2"].to_numpy()
        ours = np.array([time.perf_counter(), time.process_time()]) - start
    line = f"{participants} participants, {len(table)} trials, {'random slope' if random_slope else 'intercept only'}: "
    line += f"bidsrl {ours[0]:.2f} s (CPU {ours[1]:.2f}), {np.isfinite(chi2).sum()} refits"
    if not refits:
        print(line, flush=True)
        return None
    theirs, their_chi2 = lme4(table, models, refits)
    theirs, gap = theirs * participants / refits, np.abs(chi2[:refits] - their_chi2).max()
    line += f"; lme4 {'~' * (refits < participants)}{theirs[0]:.0f} s (CPU {theirs[1]:.0f})"
    print(f"{line}; {(theirs / ours)[0]:.0f}× (CPU {(theirs / ours)[1]:.0f}×); χ² within {gap:.1e}", flush=True)
    return theirs[0] / ours[0], gap


if __name__ == "__main__":
    quick, random = "--quick" in sys.argv, np.random.default_rng(0)
    speedup, gap = contest(stored_study(), False, 2 if quick else 68)
    contest(stored_study(), True, 1 if quick else 2)
    large = with_unrelated_measures(loss_trials(680, random), random)
    contest(large, False, 0 if quick else 1)
    contest(large, True, 0)
    if speedup < LEAST_SPEEDUP or not gap < SAME_CHI2:
        sys.exit(f"Brown's form is not {LEAST_SPEEDUP}× faster with χ² within {SAME_CHI2}.")
