"""Regressions, correlations and mediation with a row for each participant."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import bidsrl
from bidsrl.outputs.names import Output
from nulls.case import ALPHA, Case, coverage, false_positives, for_comparison, power
from nulls.regression_tools import (
    ANOVA_P,
    COMPARISON_P,
    INTERVAL,
    JACKKNIFE_P,
    P,
    analyse,
    beside_classical,
    both_kinds,
    covers,
    patients,
    rejects,
    related,
    rows_for,
)

CORRELATION_P = {Output.CORRELATIONS: "p"}
CORRELATION_INTERVAL = {Output.CORRELATIONS: "low high"}
MEDIATION_P = {Output.MEDIATION: "p"}
METHODS = "pearson", "spearman"


def small_noisy_group(random):
    x = patients(10, 30)
    return x, (1 + x) * random.normal(size=40)


def skewed_noise(random):
    x = patients(20, 48)
    return x, (1 + 0.41 * x) * (random.gamma(4, 0.5, 68) - 2)


def skewed_symptom(random):
    x = random.exponential(size=68)
    return x, (1 + 0.5 * x / x.max()) * random.normal(size=68)


def outlier(random):
    x = np.append(5, random.normal(size=39))
    return x, np.where(x == 5, 3, 1) * random.normal(size=40)


def one_predictor(draw, random):
    x, noise = draw(random)
    age = related(x, random)
    table = pd.DataFrame({"x": x, "age": age, "noise": noise, "y": 0.5 * age + noise})
    terms = bidsrl.regress("y ~ x + age", table).coefficients
    return {
        "coefficient": rejects(terms, "x"),
        "interval": covers(rows_for(terms, "x", "age"), [0, 0.5]),
        "classical": rejects(bidsrl.regress("y ~ x + age", table, errors="classical").coefficients, "x"),
        **{method: rejects(bidsrl.correlate("x", "noise", table, method)) for method in METHODS},
    }


ONE_PREDICTOR = {
    "coefficient": false_positives("a coefficient", P),
    "interval": coverage("the coefficients' intervals", INTERVAL),
    "classical": for_comparison("the coefficient, with classical errors"),
    "pearson": false_positives("Pearson's correlation", CORRELATION_P),
    "spearman": false_positives("Spearman's correlation", CORRELATION_P),
}


def three_sites(random):
    site = np.repeat([0, 1, 2], [8, 12, 20])
    age = related(site, random)
    y = 0.5 * age + np.array([2, 1.4, 1])[site] * random.normal(size=40)
    table = pd.DataFrame({"site": site, "age": age, "y": y})
    entry = {"formula": "y ~ factor(site) + age", "without": "site"}
    found = analyse(table, jackknife=True, **entry)
    return {
        "anova": rejects(found[Output.ANOVA], "factor(site)"),
        "comparison": rejects(found[Output.REGRESSION_COMPARISONS]),
        "jackknife": rejects(found[Output.JACKKNIFE]),
        "classical": rejects(analyse(table, errors="classical", **entry)[Output.REGRESSION_COMPARISONS]),
    }


def product(random):
    age = random.normal(40, 10, 68)
    caps = 50 + 20 * related(age, random)
    y = (age - 40) * (caps - 50) / 400 + random.normal(size=68)
    table = pd.DataFrame({"age": age, "caps": caps, "y": y})
    model = bidsrl.regress("y ~ age * caps", table)
    return {
        "main effects": rejects(model.anova, "age", "caps"),
        "interval": covers(rows_for(model.coefficients, "age", "caps", "age:caps"), [0, 0, 1 / 400]),
        "classical": rejects(bidsrl.regress("y ~ age * caps", table, errors="classical").anova, "age", "caps"),
    }


def logistic(random):
    group, activity = small_noisy_group(random)
    table = pd.DataFrame({"group": group, "activity": activity})
    entry = {"formula": "group ~ activity", "family": "binomial"}
    found = analyse(table, without="activity", **entry)

    x = random.normal(size=68)
    age = related(x, random)
    related_table = pd.DataFrame({"x": x, "age": age, "y": random.random(68) < special.expit(0.7 * x - 0.5)})
    terms = bidsrl.regress("y ~ x + age", related_table, "binomial").coefficients
    classical = bidsrl.regress("y ~ x + age", related_table, "binomial", errors="classical").coefficients
    return {
        "coefficient": rejects(found[Output.REGRESSIONS], "activity"),
        "comparison": rejects(found[Output.REGRESSION_COMPARISONS]),
        "classical": rejects(analyse(table, errors="classical", **entry)[Output.REGRESSIONS], "activity"),
        "interval": covers(rows_for(terms, "x", "age"), [0.7, 0]),
        "power": rejects(terms, "x"),
        "classical power": rejects(classical, "x"),
    }


def rare_event(random):
    event = random.permutation(patients(5, 63))
    table = pd.DataFrame({"group": patients(20, 48), "event": event, "score": random.normal(size=68)})
    return {
        "coefficient": rejects(bidsrl.regress("event ~ group", table).coefficients, "group"),
        "with group": [rejects(bidsrl.correlate("event", "group", table, method)) for method in METHODS],
        "with score": [rejects(bidsrl.correlate("event", "score", table, method)) for method in METHODS],
    }


def correlated(random):
    """A normal pair with correlation 0.5, one of which is then skewed."""
    hidden, noise = random.normal(size=(2, 68))
    skew = 0.4
    table = pd.DataFrame({"x": np.exp(skew * hidden), "y": 0.5 * hidden + 0.75**0.5 * noise})
    truths = {"pearson": 0.5 * skew / np.sqrt(np.expm1(skew**2)), "spearman": 6 / np.pi * np.arcsin(0.25)}
    return {method: covers(bidsrl.correlate("x", "y", table, method), truth) for method, truth in truths.items()}


def mediation(random):
    x = patients(20, 48)
    first, second = (1 + x) * random.normal(size=(2, 68))
    without_a = pd.DataFrame({"x": x, "m": first, "y": 0.6 * first + second})
    paths = bidsrl.mediate("x", "m", "y", without_a)
    classical = bidsrl.mediate("x", "m", "y", without_a, samples=500, errors="classical")
    without_b = bidsrl.mediate("x", "m", "y", without_a.assign(m=2 * x + first, y=second))

    both = bidsrl.mediate("x", "m", "y", without_a.assign(m=x + first, y=0.4 * (x + first) + second))
    variance_x, variance_noise = x.var(), np.mean((1 + x) ** 2)
    sd_x = np.sqrt(variance_x)
    sd_m = np.sqrt(variance_x + variance_noise)
    sd_y = np.sqrt(0.4**2 * sd_m**2 + variance_noise)
    truth = np.array([1, 0.4, 0.4, 0, 0.4])
    scales = np.array([sd_x / sd_m, sd_m / sd_y, sd_x / sd_y, sd_x / sd_y, sd_x / sd_y])
    return {
        "paths": np.append(rejects(paths, "a", "c", "c_prime"), rejects(without_b, "b")),
        "indirect without a": rejects(paths, "indirect"),
        "indirect without b": rejects(without_b, "indirect"),
        "bootstrap": rejects(classical, "indirect"),
        "sobel": rejects(classical, "indirect_sobel"),
        "interval": covers(both, truth),
        "indirect interval": covers(rows_for(both, "indirect"), 0.4),
        "standardized": covers(both, truth * scales, "standardized_"),
    }


def imputation(random):
    group = patients(20, 48)
    bdi = related(group, random)
    y = 0.5 * bdi + (1 + 0.41 * group) * random.normal(size=68)
    missing = random.random(68) < special.expit(0.7 * y - 1.5)
    table = pd.DataFrame({"group": group, "bdi": np.where(missing, np.nan, bdi), "y": y})
    terms = bidsrl.regress_imputed("y ~ group + bdi", table, imputations=10, seed=random.integers(2**32))
    return {"coefficient": rejects(terms, "group"), "interval": covers(rows_for(terms, "group", "bdi"), [0, 0.5])}


def family(random):
    group = patients(20, 48)
    noise = (1 + 0.41 * group) * random.normal(size=(5, 68))
    regions = dict(zip("abcd", noise[1:] + 0.5 * noise[0], strict=True))
    table = pd.DataFrame({"group": group, "caps": random.exponential(size=68), **regions})
    entries = {
        "bonferroni": {"formula": "{region} ~ group", "without": "group"},
        "holm": {"correlate": ["group", "{region}"], "method": "pearson"},
        "fdr": {"mediation": ["group", "{region}", "caps"], "samples": 1000},
    }
    outcomes = {}
    for correction, entry in entries.items():
        found = analyse(table, each={"region": list(regions)}, correction=correction, **entry)
        tests = [rows.groupby("test")["p_family"].min() for rows in found.values() if "p_family" in rows]
        outcomes[correction] = pd.concat(tests) < ALPHA
    return outcomes


def equal_variances(random):
    group = patients(20, 48)
    site = np.repeat([0, 1, 2], [14, 20, 34])
    score, age, noise = random.normal(size=(3, 68))
    effects = {"group": 0.75 * group, "score": 0.35 * score, "site": 0.5 * site}
    outcomes = {f"by_{name}": effect + noise for name, effect in effects.items()}
    table = pd.DataFrame({"group": group, "site": site, "score": score, "age": age, **outcomes})
    table["mediated"] = 0.5 * table["by_score"] + random.normal(size=68)

    def tests(errors):
        path = bidsrl.mediate("score", "by_score", "mediated", table, samples=500, errors=errors)
        return {
            "groups": rejects(bidsrl.regress("by_group ~ group + age", table, errors=errors).anova, "group"),
            "sites": rejects(bidsrl.regress("by_site ~ factor(site)", table, errors=errors).anova),
            **{method: rejects(bidsrl.correlate("score", "by_score", table, method, errors)) for method in METHODS},
            "indirect": rejects(path, "indirect"),
        }

    return both_kinds(tests)


def equal_variances_skewed(random):
    caps = random.exponential(size=68)
    age, noise = random.normal(size=(2, 68))
    table = pd.DataFrame({"caps": caps, "age": age, "y": 0.35 * caps + noise})

    def tests(errors):
        return {"symptom": rejects(bidsrl.regress("y ~ caps + age", table, errors=errors).coefficients, "caps")}

    return both_kinds(tests)


CASES = [
    Case(
        "small_noisy_group",
        "10 patients whose SD is twice that of 30 controls, and a covariate that goes with the group",
        partial(one_predictor, small_noisy_group),
        ONE_PREDICTOR,
        2000,
    ),
    Case(
        "skewed_noise",
        "20 patients whose SD is 1.41 times that of 48 controls, with skewed noise and a correlated covariate",
        partial(one_predictor, skewed_noise),
        ONE_PREDICTOR,
    ),
    Case(
        "skewed_symptom",
        "68 people whose SD rises by half over an exponential symptom, and a correlated covariate",
        partial(one_predictor, skewed_symptom),
        ONE_PREDICTOR,
        2000,
    ),
    Case(
        "outlier",
        "40 people, one of whom is 5 SDs out on the symptom and three times as noisy",
        partial(one_predictor, outlier),
        ONE_PREDICTOR,
    ),
    Case(
        "three_sites",
        "sites of 8, 12 and 20 people with SDs of 2, 1.4 and 1, and a correlated covariate",
        three_sites,
        {
            "anova": false_positives("the factor's F test", ANOVA_P),
            "comparison": false_positives("the comparison with the model that lacks it", COMPARISON_P),
            "jackknife": false_positives("that comparison without each participant", JACKKNIFE_P),
            "classical": for_comparison("the likelihood ratio"),
        },
        2000,
    ),
    Case(
        "product",
        "age and a symptom interact in 68 people, and neither has an effect at the other's mean",
        product,
        {
            "main effects": false_positives("the main effects", ANOVA_P),
            "interval": coverage("the coefficients' intervals", INTERVAL),
            "classical": for_comparison("the main effects at 0, with classical errors"),
        },
    ),
    Case(
        "logistic_regression",
        "a diagnosis is regressed on activity whose SD is doubled in 10 of 40 people; and a true effect in 68",
        logistic,
        {
            "coefficient": false_positives("the coefficient", P),
            "comparison": false_positives("the comparison with the model that lacks it", COMPARISON_P),
            "classical": for_comparison("the coefficient, with classical errors"),
            "interval": coverage("the intervals, with the true effect", INTERVAL),
            "power": power("the true effect", beside="classical power"),
            "classical power": power("the true effect, with classical errors"),
        },
    ),
    Case(
        "rare_event",
        "something happens to 5 of 68 people, whatever their group or score",
        rare_event,
        {
            "coefficient": false_positives("a linear model of it on the group", P),
            "with group": false_positives("its correlations with the group", CORRELATION_P),
            "with score": false_positives("its correlations with the score", CORRELATION_P),
        },
    ),
    Case(
        "correlated",
        "a skewed symptom correlates about 0.5 with a measure in 68 people",
        correlated,
        {
            "pearson": coverage("the interval of Pearson's correlation", CORRELATION_INTERVAL),
            "spearman": coverage("the interval of Spearman's correlation", CORRELATION_INTERVAL),
        },
    ),
    Case(
        "mediation",
        "20 patients whose mediator and outcome have twice the SD of 48 controls', with and without each path",
        mediation,
        {
            "paths": false_positives("the paths a, b, c and c_prime", MEDIATION_P),
            "indirect without a": false_positives("the indirect path, where only b is real", MEDIATION_P),
            "indirect without b": false_positives("the indirect path, where only a is real", MEDIATION_P),
            "bootstrap": for_comparison("the percentile bootstrap, where only b is real"),
            "sobel": for_comparison("Sobel's test, where only b is real"),
            "interval": coverage("the paths' intervals", {Output.MEDIATION: "low high"}),
            "indirect interval": coverage("the indirect path's interval", {Output.MEDIATION: "low high"}),
            "standardized": coverage(
                "the standardized intervals", {Output.MEDIATION: "standardized_low standardized_high"}
            ),
        },
    ),
    Case(
        "imputation",
        "20 noisier patients and 48 controls; a fifth of a correlated covariate is missing, more at high outcomes",
        imputation,
        {
            "coefficient": false_positives("the group's pooled coefficient", P),
            "interval": coverage("the pooled intervals", INTERVAL),
        },
    ),
    Case(
        "family",
        "four correlated regions are each tested in 20 noisier patients and 48 controls",
        family,
        {
            "bonferroni": false_positives(
                "any region's coefficient, F test or comparison, by Bonferroni's method",
                dict.fromkeys([Output.REGRESSIONS, Output.ANOVA, Output.REGRESSION_COMPARISONS], "p_family"),
            ),
            "holm": false_positives("any region's correlation, by Holm's method", {Output.CORRELATIONS: "p_family"}),
            "fdr": false_positives("any region's path, by the false discovery rate", {Output.MEDIATION: "p_family"}),
        },
        500,
    ),
    Case(
        "equal_variances",
        "true effects in 68 people whose noise is normal, with one variance",
        equal_variances,
        beside_classical(
            {
                "groups": "20 patients against 48 controls",
                "sites": "the F test of three sites",
                "pearson": "Pearson's correlation",
                "spearman": "Spearman's correlation",
                "indirect": "an indirect path",
            }
        ),
    ),
    Case(
        "equal_variances_skewed",
        "the same, for a skewed predictor. This is where robust errors cost most, so it has more studies",
        equal_variances_skewed,
        beside_classical({"symptom": "the slope on an exponential symptom"}),
        10_000,
    ),
]
