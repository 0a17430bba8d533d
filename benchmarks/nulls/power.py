"""The Monte Carlo intervals of `bidsrl power`, from batches whose people are measured with normal errors."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

from bidsrl.outputs.names import Output
from bidsrl.simulate.batch import Results, Values
from bidsrl.simulate.studies import Studies
from nulls.case import Case, coverage

PEOPLE = 30
CORRELATION = 0.8  # of true and measured values
CHOSEN = 0.8  # how often the true model is
# Moran's mean of a sample's rank correlation.
RECOVERY = 6 / np.pi / (PEOPLE + 1) * (np.arcsin(CORRELATION) + (PEOPLE - 2) * np.arcsin(CORRELATION / 2))


def batch(random, studies):
    """Its studies share their people, as a real batch's do."""
    truth, error = random.normal(size=(2, PEOPLE, 1))
    measured = CORRELATION * truth + np.sqrt(1 - CORRELATION**2) * error
    values = Values(*(np.broadcast_to(one, (studies, PEOPLE, 1)) for one in (truth, 3 * measured)))
    recovery = {PEOPLE: np.array([stats.spearmanr(truth, measured).statistic])}
    return Results(0, values, None, None, recovery, {"rw": {PEOPLE: [random.random() < CHOSEN]}}, 0)


def parameter_power(studies):
    return next(studies.parameter_power(pd.DataFrame({"learning_rate": [0.55]})))


@cache
def true_power():
    random = np.random.default_rng(0)
    return parameter_power(Studies([batch(random, 4) for _ in range(5000)], PEOPLE, 0, random))["estimate"]


def intervals(random):
    studies = Studies([batch(random, 20) for _ in range(10)], PEOPLE, 0, random)
    rows = {
        "power": (parameter_power(studies), true_power()),
        "parameter_recovery": (next(studies.parameter_recovery(["learning_rate"])), RECOVERY),
        "model_recovery": (next(studies.model_recovery()), CHOSEN),
    }
    return {name: row["low"] <= truth <= row["high"] for name, (row, truth) in rows.items()}


ENDS = {Output.POWER: "low high"}
CASES = [
    Case(
        "monte_carlo_intervals",
        "A power analysis of 10 batches of 30 people. The 20 studies of a batch share all their people.",
        intervals,
        {
            "power": coverage("the power that 20,000 studies give", ENDS),
            "parameter_recovery": coverage("the mean rank correlation", ENDS),
            "model_recovery": coverage("the share of studies that choose the true model", ENDS),
        },
    )
]
