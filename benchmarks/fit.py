"""Effective draws per second of the hierarchical associability fit, against CmdStan and NumPyro.

    python benchmarks/fit.py [stan] [numpyro]

68 participants play 4 blocks of 15 trials. All contenders have the same model and priors, 4 chains of 1,000
kept draws, and every core. Stan needs CmdStan, found through $CMDSTAN, and its compile time is left out.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from fit_peers import INVERSE_TEMPERATURE
from measure import measure
from scipy.special import expit


def simulate(participants=68, blocks=4, length=15):
    from bidsrl.models.sample import sample_choices

    random = np.random.default_rng(2018)
    index = pd.MultiIndex.from_product(map(range, [participants, blocks, length]))
    trials = index.to_frame(False, ["participant_id", "block", "trial"]).assign(option_1="a", option_2="b")
    first_better = random.random((len(trials), 1)) < 0.75
    truth = {
        "participant_id": range(participants),
        "learning_rate": expit(random.normal(0.8, 0.6, participants)),
        "associability_weight": expit(random.normal(-0.4, 0.8, participants)),
        "decay": expit(random.normal(1.8, 0.5, participants)),
        "sensitivity": random.lognormal(0.05, 0.3, participants),
        "inverse_temperature": INVERSE_TEMPERATURE,
    }
    parameters = pd.DataFrame(truth).melt("participant_id", var_name="parameter", value_name="estimate")
    payoffs = np.where(first_better, [-0.25, -0.75], [-0.75, -0.25])
    return sample_choices(trials, payoffs, "associability", parameters, random, outcome_scale=1)


def with_bidsrl(file):
    from bidsrl import fit

    trials = pd.read_csv(file, sep="\t")
    start = time.perf_counter()
    found = fit(trials, "associability", fixed={"inverse_temperature": INVERSE_TEMPERATURE}, outcome_scale=1)
    seconds, population = time.perf_counter() - start, found.population.sort_values("term", kind="stable")
    means = population["estimate"].round(2).tolist()
    print(json.dumps({"seconds": seconds, "ess": population["ess"].min(), "means": means}))


def compare(peers):
    with tempfile.TemporaryDirectory() as folder:
        file, script = Path(folder, "trials.tsv"), Path(__file__)
        simulate().to_csv(file, sep="\t", index=False)
        runs = {
            name: measure(script, "bidsrl", file, JAX_COMPILATION_CACHE_DIR=folder, XLA_FLAGS="")
            for name in ("bidsrl, first call", "bidsrl")
        }
        runs |= {peer: measure(script.with_name("fit_peers.py"), peer, file) for peer in peers}
    table = pd.DataFrame({name: json.loads(run.output.splitlines()[-1]) for name, run in runs.items()}).T
    table = table.infer_objects().eval("per_second = ess / seconds")
    print(table.assign(bidsrl_is_faster_by=table["per_second"]["bidsrl"] / table["per_second"]).round(1).to_string())


if __name__ == "__main__":
    if sys.argv[1:2] == ["bidsrl"]:
        with_bidsrl(sys.argv[2])
    else:
        compare(sys.argv[1:] or ["stan", "numpyro"])
