"""The tests of regions' means, their comparison of models, their reliability and their responses."""

import numpy as np
import pandas as pd
from scipy import signal, stats

from bidsrl.design.contrasts import list_contrasts
from bidsrl.design.convolve import Timing, convolve
from bidsrl.design.matrix import build_design, task_columns
from bidsrl.design.modulators import heights_of
from bidsrl.design.task import Event, Task
from bidsrl.glm.series import SeriesRun
from bidsrl.outputs.names import Output
from bidsrl.pipeline.effects import design_for
from bidsrl.regions.summaries import group_responses
from bidsrl.regression.correction import correct
from bidsrl.regression.correlation import PEARSON, SPEARMAN
from bidsrl.report.robustness import CONVINCING
from bidsrl.robustness.comparison import Likelihood, compare_models
from bidsrl.robustness.estimates import GroupEffect
from bidsrl.robustness.refit import Refit
from bidsrl.robustness.reliability import agreement
from bidsrl.robustness.variants import OUTCOME, TIME, Variants, added
from bidsrl.robustness.verdicts import judge, summarise
from nulls.case import ALPHA, Case, coverage, false_positives, for_comparison, power

REGIONS = 10
P = {Output.ROBUSTNESS: "p", Output.ROBUSTNESS_VERDICTS: "p"}
INTERVAL = {Output.ROBUSTNESS: "low high"}


def group_effect(effect, covariates, table, values, units=None):
    design = design_for(effect, covariates, table)
    return GroupEffect(design.table.to_numpy(), design.weights, values, units)


def main_test(group):
    return group.test(group.of(group.main[None]))


def classical_p(group):
    """Give the p of least squares' usual F."""
    design = group.design
    reduced = design[:, ~group.tested.any(axis=0)]
    full, without = (
        ((group.main - one @ np.linalg.lstsq(one, group.main)[0]) ** 2).sum(0) for one in (design, reduced)
    )
    df = len(design) - design.shape[1]
    return stats.f.sf((without - full) / len(group.tested) / (full / df), len(group.tested), df)


def covers(test, truth):
    return (test["low"] < truth) & (truth < test["high"])


def people(sizes, random):
    """Draw groups of these sizes, a skewed symptom, and an age that goes with it."""
    n = sum(sizes)
    symptom = random.exponential(size=n)
    age = 0.5 * symptom + np.sqrt(0.75) * random.normal(size=n)
    return pd.DataFrame({"group": np.repeat(list("abc")[: len(sizes)], sizes), "symptom": symptom, "age": age})


def every_variant(effect, table, sd, random):
    """Test an effect that is not there, beside one of age."""
    values = table[["age"]].to_numpy() + sd[:, None] * random.normal(size=(len(table), REGIONS))
    group = group_effect(effect, ["age"], table, values)
    draws = values + 0.3 * sd[:, None] * random.normal(size=(5, *values.shape))
    model_fit = random.normal(table["symptom"])
    return {
        "main": main_test(group)["p"] < ALPHA,
        "interval": covers(main_test(group), 0),
        "draws": group.test(group.of(draws))["p"] < ALPHA,
        "model fit": group.test(group.adjusted(model_fit))["p"] < ALPHA,
        "omission": group.test(group.least_favourable_omission()[0])["p"] < ALPHA,
        "classical": classical_p(group) < ALPHA,
    }


def unequal_groups(random):
    table = people([10, 30], random)
    return every_variant("group", table, np.where(table["group"] == "a", 2, 1), random)


def three_groups(random):
    table = people([10, 20, 30], random)
    return every_variant("group", table, np.where(table["group"] == "a", 2, 1), random)


def skewed_symptom(random):
    table = people([40], random)
    sd = 1 + 0.5 * table["symptom"].rank(pct=True).to_numpy()
    sd[table["symptom"].argmax()] *= 2
    return every_variant("symptom", table, sd, random)


def relatives(random):
    family = np.repeat(np.arange(24), np.tile([1, 2, 3], 8))
    table = pd.DataFrame({"symptom": random.exponential(size=24)[family] + 0.5 * random.normal(size=48)})
    values = random.normal(size=(48, REGIONS)) + random.normal(size=(24, REGIONS))[family]
    return {
        "main": main_test(group_effect("symptom", [], table, values, family))["p"] < ALPHA,
        "mean": main_test(group_effect("mean", [], table, values, family))["p"] < ALPHA,
        "ignored": main_test(group_effect("symptom", [], table, values))["p"] < ALPHA,
    }


VARIANT_CHECKS = {
    "main": false_positives("a region's effect, in the main variant or any with other regressors", P),
    "interval": coverage("its interval", INTERVAL),
    "draws": false_positives("pooled over posterior draws", P),
    "model fit": false_positives("with model fit as a covariate", P),
    "omission": false_positives("with one participant left out", P),
    "classical": for_comparison("least squares with equal variances assumed"),
}


def equal_variances(random):
    table = people([20, 48], random)
    noise = random.normal(size=(len(table), REGIONS))
    by_group = group_effect("group", ["age"], table, noise + 0.75 * (table[["group"]] == "b").to_numpy())
    by_symptom = group_effect("symptom", ["age"], table, noise + 0.42 * table[["symptom"]].to_numpy())
    skewed = group_effect("mean", [], table, random.gamma(2, size=noise.shape))
    return {
        "group": main_test(by_group)["p"] < ALPHA,
        "group, classical": classical_p(by_group) < ALPHA,
        "symptom": main_test(by_symptom)["p"] < ALPHA,
        "symptom, classical": classical_p(by_symptom) < ALPHA,
        "slope": covers(main_test(by_symptom), 0.42),
        "mean": covers(main_test(skewed), 2),
    }


def families(random):
    table = people([40], random)
    values = random.normal(size=(len(table), 24)) + np.resize([0, 1], 24)
    tests = [
        pd.DataFrame(main_test(group_effect(effect, ["age"] if effect != "mean" else [], table, values))).assign(
            region=[f"region{number}" for number in range(24)], effect=effect
        )
        for effect in ("mean", "symptom")
    ]
    estimates = pd.concat(tests, ignore_index=True)
    verdicts = summarise(judge(estimates.assign(glm="a", contrast="a", analysis="a", variant="main", unit=1.0), ALPHA))
    of_symptom = verdicts["effect"] == "symptom"
    pooled = correct(verdicts["p"].to_numpy(), len(verdicts), "fdr")
    return {"by effect": (verdicts["q_fdr"][of_symptom] < ALPHA).any(), "pooled": (pooled[of_symptom] < ALPHA).any()}


TASK = Task((Event("outcome", {"prediction_error": "prediction_error"}),))
MODELS = {"slow": ["prediction_error"], "fast": ["prediction_error"]}
PARTICIPANTS = 30


def errors(outcomes, rate):
    """Give the delta rule's prediction errors."""
    return outcomes - signal.lfilter([0, rate], [1, rate - 1], outcomes)


def refitted(random):
    """Simulate five regions, with a series in each for every participant."""
    outcomes = (random.random(70) < np.repeat(random.permutation([0.2, 0.8, 0.3, 0.7, 0.5]), 14)) - 0.5
    columns = {"prediction_error": errors(outcomes, 0.15), "model:fast/prediction_error": errors(outcomes, 0.6)}
    columns |= {added(OUTCOME): outcomes - outcomes.mean(), added(TIME): np.tile(np.linspace(-1, 1, 14), 5)}
    trials = pd.DataFrame(columns).assign(run="a", missed=False, onset_outcome=random.uniform(5, 11, 70).cumsum())
    timing = Timing(300, 2.0)
    slow, fast, reward, time = convolve(trials["onset_outcome"].to_numpy(), stats.zscore(trials[[*columns]]), timing).T
    either = np.where(random.random(PARTICIPANTS) < 0.5, slow[:, None], fast[:, None])
    evoked = {"noise": 0 * slow, "habituating": -time, "reward": reward, "either": either, "error": slow}
    series = np.hstack([one.reshape(300, -1) * random.normal(2, 1, PARTICIPANTS) for one in evoked.values()])
    series += signal.lfilter([0.5], [1, -0.3], random.normal(size=series.shape), axis=0)
    task = task_columns(TASK, trials, heights_of(trials, TASK.modulating, "z"), timing)
    design = build_design(task, timing, pd.DataFrame(index=range(300)), np.zeros(300, bool), 128)
    variants = Variants(TASK, False, "slow", MODELS, 0, [TIME, OUTCOME])
    places = dict(zip(evoked, np.split(np.arange(series.shape[1]), len(evoked)), strict=True))
    return Refit(variants, trials, trials, {"a": SeriesRun(design, series)}), places


def what_a_region_codes(random):
    refit, places = refitted(random)
    score, information = refit.likelihood(refit.variants.compared(refit.trials))
    found = {}
    for region, rows in places.items():
        table = compare_models(Likelihood(score[rows], information[rows]), list(refit.variants.models))
        learning = table.set_index("model").loc[list(MODELS)]
        found[region] = (learning["protected_exceedance"] >= CONVINCING).any()
    effects = refit.effects(list_contrasts(TASK, refit.trials, {}))["predictionError"]
    versions = {variant.name: effects[where] for variant, where in refit.variants.places()}
    for region in ("reward", "error"):
        for variant in ("main", OUTCOME):
            values = versions[variant][:, places[region]].T
            group = GroupEffect(np.ones((PARTICIPANTS, 1)), np.ones((1, 1)), values)
            found[f"{region}, {variant}"] = main_test(group)["p"] < ALPHA
    return found


def reliability(random):
    n = 40
    normal = random.normal(size=(n, 1)) + random.normal(size=(n, 2))
    skewed = random.exponential(size=(n, 1)) + random.normal(size=(n, 2))
    # Some people are noisier in both halves. The mean of the variances is 1.
    uneven = random.normal(size=(n, 1)) + random.normal(size=(n, 2)) * np.sqrt(random.gamma(2, 0.5, (n, 1)))
    rank_correlation = 6 / np.pi * np.arcsin(0.25)
    return {
        "normal": covers(agreement(pd.DataFrame(normal), PEARSON), 2 / 3),
        "skewed": covers(agreement(pd.DataFrame(skewed), PEARSON), 2 / 3),
        "uneven": covers(agreement(pd.DataFrame(uneven), PEARSON), 2 / 3),
        "ranks": covers(
            agreement(pd.DataFrame(np.exp(normal)), SPEARMAN), 2 * rank_correlation / (1 + rank_correlation)
        ),
    }


def responses(random):
    shape = stats.gamma.pdf(np.arange(15), 6)
    noise = random.lognormal(-2.5, 0.5, (24, 1)) * random.normal(size=(24, 15))
    table = pd.DataFrame(random.gamma(2, 0.5, (24, 1)) * shape + noise).melt(var_name="time", value_name="response")
    return {"band": covers(group_responses(table, ["time"]), shape)}


EXCEEDANCE = {Output.NEURAL_COMPARISON: "protected_exceedance"}
RELIABILITY = {Output.RELIABILITY: "low high"}
CASES = [
    Case(
        "unequal_groups",
        "10 people against 30, whose regions have half the SD. Age has an effect, and the group has none.",
        unequal_groups,
        VARIANT_CHECKS,
    ),
    Case(
        "three_groups",
        "Groups of 10, 20 and 30 that do not differ, but for twice the SD in the smallest.",
        three_groups,
        VARIANT_CHECKS,
    ),
    Case(
        "skewed_symptom",
        "40 people. The SD rises by half over a skewed symptom, and is doubled again in the worst affected. Age has an "
        "effect and correlates 0.5 with the symptom, which has none.",
        skewed_symptom,
        VARIANT_CHECKS,
    ),
    Case(
        "relatives",
        "24 families of one to three share half their noise, and a skewed symptom; `whole_blocks`",
        relatives,
        {
            "main": false_positives("the symptom's effect", P),
            "mean": false_positives("the group mean", P),
            "ignored": for_comparison("the symptom's effect, with no blocks"),
        },
    ),
    Case(
        "equal_variances",
        "20 people against 48, all equally noisy, with true effects in regions.",
        equal_variances,
        {
            "group": power("a difference between the groups", beside="group, classical"),
            "group, classical": power("the same, with equal variances assumed"),
            "symptom": power("a slope on a skewed symptom", beside="symptom, classical"),
            "symptom, classical": power("the same, with equal variances assumed"),
            "slope": coverage("that slope's interval", INTERVAL),
            "mean": coverage("the interval of the mean of skewed values", INTERVAL),
        },
    ),
    Case(
        "families",
        "40 people and 24 regions. Half of the group means are real, and no effect of the symptom is.",
        families,
        {
            "by effect": false_positives("any effect of the symptom, by q", {Output.ROBUSTNESS_VERDICTS: "q_fdr"}),
            "pooled": for_comparison("the same, if means and symptoms were one family"),
        },
    ),
    Case(
        "what_a_region_codes",
        "30 people's time series, with the prediction errors of a slow and a fast learning model as rivals. A model is "
        "favoured at a protected exceedance of 0.975.",
        what_a_region_codes,
        {
            "noise": false_positives("a model is favoured in noise", EXCEEDANCE),
            "habituating": false_positives("a model is favoured in a region that habituates", EXCEEDANCE),
            "reward": false_positives("a model is favoured in a region that codes only reward", EXCEEDANCE),
            "either": false_positives("a model is favoured where both are equally common", EXCEEDANCE),
            "error": power("a model is favoured where everyone follows one"),
            "reward, outcome": false_positives("a prediction error in the reward region, in the variant `outcome`", P),
            "reward, main": for_comparison("the same without the outcome, which cannot tell the two apart"),
            "error, outcome": power("a true prediction error, in the variant `outcome`"),
        },
        studies=500,
    ),
    Case(
        "reliability",
        "40 people's two halves, which correlate 0.5.",
        reliability,
        {
            "normal": coverage("the reliability of a region's mean", RELIABILITY),
            "skewed": coverage("the same, where the true values are skewed", RELIABILITY),
            "uneven": coverage("the same, where some people are noisier", RELIABILITY),
            "ranks": coverage("the reliability of a skewed parameter", RELIABILITY),
        },
    ),
    Case(
        "responses",
        "24 people's event-related responses, skewed in size and unequally noisy.",
        responses,
        {"band": coverage("the band of the group's response, at each time", {Output.GROUP_RESPONSES: "low high"})},
    ),
]
