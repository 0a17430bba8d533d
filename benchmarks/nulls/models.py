"""The choice among learning models."""

import numpy as np
import pandas as pd

import bidsrl
from bidsrl.fitting.comparison import judge
from bidsrl.fitting.evidence import is_needed, log_evidence
from bidsrl.models.registry import find_model
from bidsrl.models.sample import sample_responses
from bidsrl.outputs.names import Output
from nulls.case import ALPHA, Case, false_positives, for_comparison, power
from nulls.learners import people, play_bandit

CHOOSERS = 30
RESPONDERS = 20
CONDITIONS = ["gain", "loss"]
CANDIDATES = {
    "shared": ("rw", ["learning_rate", "inverse_temperature"]),
    "separate": ("rw", []),
    "habitual": ("rw+perseveration", []),
    "pavlovian_rw": ("pavlovian_rw", []),
    "hybrid": ("hybrid", []),
}


class Comparison:
    """Some of the candidates, fitted to one study."""

    def __init__(self, trials, names, random):
        seed = int(random.integers(2**31))
        self.fits = {}
        self.evidence = {}
        for name in names:
            model, shared = CANDIDATES[name]
            self.fits[name] = bidsrl.fit(trials, model, "map", shared=shared, seed=seed, warn=False)
            self.evidence[name] = log_evidence(find_model(model), self.fits[name], seed)

    def of(self, model, rival):
        """The model's row, when it is compared with the rival."""
        names = (model, rival)
        return judge({name: self.evidence[name] for name in names}, {name: self.fits[name] for name in names}).loc[
            model
        ]


def choices(random, shift):
    """A skewed symptom moves choice noise, so that the population is not normal. `shift` moves the rate in losses."""
    symptom = random.exponential(size=CHOOSERS)
    columns = {
        "learning_rate": random.normal(-0.6, 0.8, CHOOSERS),
        "inverse_temperature": random.normal(0.9, 0.3, CHOOSERS) - 0.3 * symptom,
    }
    raw = pd.DataFrame(columns, people(CHOOSERS))
    in_losses = raw.assign(learning_rate=raw["learning_rate"] + shift)
    return play_bandit(pd.concat([raw, in_losses], keys=CONDITIONS, names=["condition"]), random)


def same_conditions(random):
    comparison = Comparison(choices(random, 0), ["shared", "separate", "habitual"], random)
    separate = comparison.of("separate", "shared")
    habitual = comparison.of("habitual", "separate")
    return {
        "separate": separate["best"],
        "separate_exceedance": separate["protected_exceedance"] > 1 - ALPHA,
        "habitual": habitual["best"],
        "habitual_exceedance": habitual["protected_exceedance"] > 1 - ALPHA,
        "needed": is_needed(comparison.evidence["habitual"], comparison.evidence["separate"]),
    }


def different_conditions(random):
    separate = Comparison(choices(random, 2), ["shared", "separate"], random).of("separate", "shared")
    return {"separate": separate["best"]}


def responses(model, means, random):
    """Acquisition and then reversal, with a third of the reinforced cue's trials shocked, and those not scored."""
    cues = np.concatenate([random.permutation(["A", "B"] * 15) for _ in range(2 * RESPONDERS)])
    trials = pd.DataFrame({"participant_id": np.repeat(people(RESPONDERS), 60), "cue": cues})
    reinforced = np.tile(np.repeat(["A", "B"], 30), RESPONDERS)
    trials["outcome"] = ((cues == reinforced) & (random.random(len(cues)) < 1 / 3)) * 1.0
    values = pd.DataFrame(means, people(RESPONDERS)) * np.exp(random.normal(0, 0.25, (RESPONDERS, len(means))))
    parameters = values.clip(upper=1).rename_axis(columns="parameter").stack().reset_index(name="estimate")
    trials = sample_responses(trials, model, parameters, random)
    return trials.assign(response=trials["response"].mask(trials["outcome"] == 1))


def plain_responses(random):
    means = {"learning_rate": 0.2, "value_slope": 0.6, "intercept": 0.3, "noise": 0.2}
    comparison = Comparison(responses("pavlovian_rw", means, random), ["pavlovian_rw", "hybrid"], random)
    hybrid = comparison.of("hybrid", "pavlovian_rw")
    return {"hybrid": hybrid["best"], "hybrid_exceedance": hybrid["protected_exceedance"] > 1 - ALPHA}


def hybrid_responses(random):
    means = {"learning_rate": 0.35, "associability_weight": 0.3, "initial_associability": 0.7}
    means |= {"value_slope": 0.9, "associability_slope": 0.8, "intercept": 0.1, "noise": 0.15}
    comparison = Comparison(responses("hybrid", means, random), ["pavlovian_rw", "hybrid"], random)
    return {"hybrid": comparison.of("hybrid", "pavlovian_rw")["best"]}


EXCEEDANCE = {Output.COMPARISON: "protected_exceedance", Output.MODEL_RECOVERY: "protected_exceedance"}
BEST = {Output.COMPARISON: "best", Output.MODEL_RECOVERY: "best"}
CASES = [
    Case(
        "same_conditions",
        "30 people play 30 trials of gains and 30 of losses as `rw`, with the same parameters in both. A skewed "
        "symptom shifts their choice noise.",
        same_conditions,
        {
            "separate": false_positives("parameters for each condition are chosen over shared ones", BEST),
            "separate_exceedance": false_positives("their protected exceedance is over 0.95", EXCEEDANCE),
            "habitual": false_positives("`rw+perseveration` is chosen over `rw`", BEST),
            "habitual_exceedance": false_positives("its protected exceedance is over 0.95", EXCEEDANCE),
            "needed": for_comparison("effects are tested with perseveration, which costs only power"),
        },
        studies=200,
    ),
    Case(
        "different_conditions",
        "The same people, but their median learning rate is 0.35 in gains and 0.8 in losses.",
        different_conditions,
        {"separate": power("parameters for each condition are chosen over shared ones")},
        studies=200,
    ),
    Case(
        "plain_responses",
        "20 people respond as `pavlovian_rw` on 60 trials of threat reversal.",
        plain_responses,
        {
            "hybrid": false_positives("`hybrid`, which contains that model, is chosen", BEST),
            "hybrid_exceedance": false_positives("its protected exceedance is over 0.95", EXCEEDANCE),
        },
        studies=200,
    ),
    Case(
        "hybrid_responses",
        "20 people respond as `hybrid` on those trials.",
        hybrid_responses,
        {"hybrid": power("`hybrid` is chosen over `pavlovian_rw`")},
        studies=200,
    ),
]
