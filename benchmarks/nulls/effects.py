"""Effects on a model's parameters, inside the hierarchy. One sampled fit of each study serves every check."""

from unittest import mock

import numpy as np
import pandas as pd

import bidsrl
from bidsrl.fitting import posterior
from bidsrl.fitting.evidence import is_needed, log_evidence
from bidsrl.fitting.predictive import Predictor
from bidsrl.fitting.quality import exclusion_test, model_fit_test
from bidsrl.models.registry import find_model
from bidsrl.outputs.names import Output
from bidsrl.regression.formula import Variable
from nulls.case import ALPHA, Case, coverage, false_positives, for_comparison, power
from nulls.learners import people, play_bandit

GROUPS = np.repeat(["a", "b", "c"], [18, 10, 8])
NOISINESS = np.repeat([1, 1.4, 2], [18, 10, 8])
MEANS = pd.Series({"learning_rate": -0.6, "inverse_temperature": 0.8, "perseveration": 0.0})
SPREADS = pd.Series({"learning_rate": 0.6, "inverse_temperature": 0.3, "perseveration": 0.3})
# Per unit of each predictor, on the link's scale.
SHIFTS = pd.DataFrame(0.0, ["groupb", "groupc", "symptom", "age"], MEANS.index)
SHIFTS.loc[["groupb", "groupc"], "perseveration"] = 0.5, 1.0
SHIFTS.loc["symptom", "inverse_temperature"] = -0.5
SHIFTS.loc["age", "learning_rate"] = 1.1


def draw_predictors(random):
    symptom = random.exponential(size=len(GROUPS))
    age = 0.5 * (symptom - 1) + np.sqrt(0.75) * random.normal(size=len(GROUPS))
    return pd.DataFrame({"group": GROUPS, "symptom": symptom - 1, "age": age}, people(len(GROUPS)))


def model_to_test(trials, seed):
    models = [find_model(name) for name in ("rw", "rw+perseveration")]
    plain, habitual = (log_evidence(model, bidsrl.fit(trials, model, "map", warn=False), seed) for model in models)
    return models[is_needed(habitual, plain)]


def hierarchy_study(random):
    predictors = draw_predictors(random)
    design = pd.get_dummies(predictors, prefix_sep="", dtype=float)[SHIFTS.index]
    expected = MEANS + design @ SHIFTS
    deviations = pd.DataFrame(random.normal(size=expected.shape), expected.index, MEANS.index) * SPREADS
    deviations[["learning_rate", "inverse_temperature"]] *= NOISINESS[:, None]
    trials = play_bandit(expected + deviations, random)

    seed = int(random.integers(2**31))
    model = model_to_test(trials, seed)
    # The posterior's own intervals are seen on their way to being widened, so that both come from one fit.
    with mock.patch.object(posterior, "with_tests", wraps=posterior.with_tests) as widen:
        fit = bidsrl.fit(trials, model, effects=predictors, seed=seed, threads=1, warn=False)
    plain = widen.call_args.args[0]

    table = fit.population.assign(predictor=fit.population["term"] + fit.population["level"].fillna(""))
    truths = pd.concat([SHIFTS.T, expected.mean().rename("mean"), SPREADS.rename("spread")], axis=1).stack()
    table["truth"] = truths[pd.MultiIndex.from_frame(table[["parameter", "predictor"]])].to_numpy()
    table["covered"] = table.eval("low <= truth <= high")
    table["found"] = table.eval("low * high > 0")
    table["found_by_posterior"] = plain.eval("low * high > 0")
    table["all_covered"] = table.eval("simultaneous_low <= truth <= simultaneous_high")
    effects = table.query("term not in ['mean', 'spread']")
    nulls = effects.query("truth == 0")
    noisy_group = nulls.query("predictor == 'groupc'")
    of_age = effects.query("term == 'age' and truth != 0")
    of_symptom = effects.query("term == 'symptom' and truth != 0")
    curves = Predictor(model, fit, seed).curves()
    return {
        "family": nulls.groupby("term")["p_family"].min() < ALPHA,
        "joint": nulls.query("term == 'group'")["p_joint"] < ALPHA,
        "perseveration": nulls.query("term == 'group' and parameter == 'inverse_temperature'")["p_joint"] < ALPHA,
        "noisy_group": noisy_group["found"],
        "noisy_group_posterior": noisy_group["found_by_posterior"],
        "leak": nulls.query("term == 'symptom' and parameter == 'learning_rate'")["found"],
        "uncorrected": nulls.groupby("term")["found_by_posterior"].any(),
        "effects": effects["covered"],
        "simultaneous": effects.groupby("term")["all_covered"].all(),
        "means": table.query("term == 'mean'")["covered"],
        "spreads": table.query("term == 'spread' and parameter == 'perseveration'")["covered"],
        "curves": curves.eval("low <= observed <= high"),
        "with_perseveration": "perseveration" in fit.free,
        "age": of_age["found"],
        "age_posterior": of_age["found_by_posterior"],
        "symptom": of_symptom["found"],
        "symptom_posterior": of_symptom["found_by_posterior"],
    }


def quality_study(random):
    table = draw_predictors(random)
    noise = NOISINESS * (1 + 0.15 * table["symptom"]) * random.standard_t(4, len(table))
    table["model_fit"] = table["age"] + noise
    table["excluded"] = (random.permutation(len(table)) < random.integers(1, 7)) * 1.0
    group, symptom, age = map(Variable, ["group", "symptom", "age"])
    seed = int(random.integers(2**31))
    return {
        "fit_by_group": model_fit_test([group, age], table).p < ALPHA,
        "fit_by_symptom": model_fit_test([symptom, age], table).p < ALPHA,
        "excluded_by_group": exclusion_test(group, table, seed).p < ALPHA,
        "excluded_by_symptom": exclusion_test(symptom, table, seed).p < ALPHA,
    }


INTERVALS = {Output.EFFECTS: "low high"}
CHECKS = {Output.BEHAVIOUR_CHECKS: "p"}
CASES = [
    Case(
        "effects_in_the_hierarchy",
        "Groups of 18, 10 and 8 play 60 trials. They differ in perseveration, and in the spreads of their learning "
        "rates and choice noise, which are twice as wide in the smallest. A skewed symptom shifts only choice noise. "
        "Age, which correlates 0.5 with it, shifts only the learning rate. The study's model is `rw`.",
        hierarchy_study,
        {
            "family": false_positives(
                "an effect on any parameter that it does not shift", {Output.EFFECTS: "p_family"}
            ),
            "joint": false_positives("the joint test of the three groups", {Output.EFFECTS: "p_joint"}),
            "perseveration": false_positives("that test of the inverse temperature", {Output.EFFECTS: "p_joint"}),
            "noisy_group": false_positives(
                "the smallest group's learning rate or choice noise, each by its interval", INTERVALS
            ),
            "noisy_group_posterior": for_comparison("the same by the posterior's interval, not widened"),
            "leak": false_positives("the symptom's effect on the learning rate", INTERVALS),
            "uncorrected": for_comparison("an effect on any parameter, by the posterior's uncorrected intervals"),
            "effects": coverage("each effect", INTERVALS),
            "simultaneous": coverage(
                "all of a predictor's effects at once", {Output.EFFECTS: "simultaneous_low simultaneous_high"}
            ),
            "means": coverage("the population's means", {Output.POPULATION: "low high"}),
            "spreads": coverage("the spread of perseveration, which the groups share", {Output.POPULATION: "low high"}),
            "curves": coverage("the observed learning curve, by the predictive band", {Output.PREDICTIVE: "low high"}),
            "with_perseveration": power("effects are tested with perseveration"),
            "age": power("age's effect, by its interval", beside="age_posterior"),
            "age_posterior": power("the same by the posterior's interval, not widened"),
            "symptom": power("the symptom's effect, by its interval", beside="symptom_posterior"),
            "symptom_posterior": power("the same by the posterior's interval, not widened"),
        },
        studies=200,
    ),
    Case(
        "quality_of_behaviour",
        "The model's fit depends only on age. Its errors have heavy tails, and are wider in the smaller of groups of "
        "18, 10 and 8, and with a skewed symptom that correlates with age. From 1 to 6 people are excluded at random.",
        quality_study,
        {
            "fit_by_group": false_positives("the model's fit, by group", CHECKS),
            "fit_by_symptom": false_positives("the model's fit, by symptom", CHECKS),
            "excluded_by_group": false_positives("who is excluded, by group", CHECKS),
            "excluded_by_symptom": false_positives("who is excluded, by symptom", CHECKS),
        },
    ),
]
