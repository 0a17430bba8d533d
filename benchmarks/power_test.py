"""Does the quick test of `bidsrl power` predict the app's test of a symptom inside the hierarchy?

    python benchmarks/power_test.py [brown|homan] [STUDIES]

Each study has 50 participants of the built-in task, and is tested both ways. Its symptom correlates 0.55 with each of
two parameters, which change from study to study, and not with the others. z is an effect over its posterior SD.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import bidsrl
from bidsrl.core.machine import silent
from bidsrl.core.names import snake_case
from bidsrl.fitting.scores import unmix
from bidsrl.models.lanes import conditions_of
from bidsrl.pipeline.power_options import PowerOptions
from bidsrl.pipeline.power_plan import plan_populations, read_pilot
from bidsrl.simulate.sequences import cast
from bidsrl.simulate.studies import partial_t

PARTICIPANTS, CORRELATION, FOR_INFORMATION = 50, 0.55, 10
EDGE = special.ndtri(0.975)


def sampled(population, trials, symptom, seed):
    effects = pd.DataFrame({"symptom": symptom})
    fit = bidsrl.fit(trials, population.model, outcome_scale=population.scaling.outcome, effects=effects, seed=seed)
    terms = fit.population[fit.population["term"] == "symptom"]
    terms.index = list(map(snake_case, terms["parameter"], conditions_of(terms)))
    z = 2 * EDGE * terms["estimate"] / (terms["high"] - terms["low"])
    return pd.DataFrame({"z": z, "rejects": terms["p_family"] < 0.05}).loc[population.table.index]


def compare(task, studies):
    with tempfile.TemporaryDirectory() as folder:
        pilot = read_pilot(options := PowerOptions(Path(folder), task))
    population, random = plan_populations(options, pilot, silent)[0][0], np.random.default_rng(0)
    sequences = cast(pilot.trials, PARTICIPANTS, None, random)
    people = [population.play(sequences, random) for _ in range(max(studies, FOR_INFORMATION))]
    scores = [population.scores(trials, seed) for seed, (_, trials) in enumerate(people)]
    weights, caution = unmix(np.cov(np.vstack(scores).T), PARTICIPANTS)
    for seed, (deviations, trials) in enumerate(people[:studies]):
        effect = CORRELATION * (random.permutation(len(weights)) < 2)
        symptom = deviations @ effect + np.sqrt(1 - effect @ effect) * random.normal(size=PARTICIPANTS)
        tests = [partial_t(own, symptom[:, None], np.empty((PARTICIPANTS, 0))) for own in (scores[seed] @ weights).T]
        quick = special.ndtri(special.stdtr(tests[0][1], caution * np.ravel([t for t, _ in tests])))
        table = sampled(population, trials, symptom, seed)
        rejects = abs(quick) > special.ndtri(1 - 0.025 / len(quick))
        yield table.rename_axis("parameter").assign(quick_z=quick, quick_rejects=rejects, effect=effect)


def summary(table):
    return pd.Series(
        {
            "tests": len(table),
            "rejected by NUTS": table["rejects"].sum(),
            "rejected by the quick test": table["quick_rejects"].sum(),
            "same verdict": (table["rejects"] == table["quick_rejects"]).sum(),
            "mean z, NUTS": table["z"].mean(),
            "mean z, quick": table["quick_z"].mean(),
            "SD of z, NUTS": table["z"].std(),
            "SD of z, quick": table["quick_z"].std(),
            "correlation of z": table["z"].corr(table["quick_z"]),
            "slope of NUTS on quick": table["z"].cov(table["quick_z"]) / table["quick_z"].var(),
        }
    )


if __name__ == "__main__":
    results = pd.concat(compare(sys.argv[1] if sys.argv[1:] else "brown", int(sys.argv[2]) if sys.argv[2:] else 20))
    for key in ("effect", "parameter"):
        print(results.groupby(key).apply(summary).round(2).to_string(), end="\n\n")
