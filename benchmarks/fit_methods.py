"""Seconds for every model and method on 68 participants × 60 trials.

python benchmarks/fit_methods.py          # the table
python benchmarks/fit_methods.py large    # associability on 1,000 participants × 500 trials, with its memory
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
from fit import simulate

import bidsrl
from bidsrl.models.registry import BUILT_IN
from bidsrl.simulate.tasks import TASKS

METHODS = ("mle", "map", "hierarchical")


def seconds(trials, model, method):
    start = time.perf_counter()
    fit = bidsrl.fit(trials, model, method)
    return f"{time.perf_counter() - start:.1f}{'' if fit.converged else ' (not converged)'}"


def table():
    random, choices, homan = np.random.default_rng(0), simulate(), TASKS["homan"]
    responses = homan.play(
        homan.draw_parameters(pd.Series(False, pd.RangeIndex(68, name="participant_id")), random), random
    )
    responses = responses.assign(response=responses["response"].mask(responses["outcome"] == 1))
    going = choices.assign(cue="x", choice=choices["choice"].map({"a": "go", "b": "nogo"}))
    for name, model in BUILT_IN.items():
        trials = responses if model.pavlovian else going if name == "go_nogo" else choices
        print(name, {method: seconds(trials, name, method) for method in METHODS}, flush=True)


def large():
    trials = simulate(1000, 10, 50)
    for method in METHODS:
        taken = seconds(trials, "associability", method)
        print(method, taken, f"s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB", flush=True)


if __name__ == "__main__":
    large() if sys.argv[1:] == ["large"] else table()
