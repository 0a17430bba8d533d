"""Regressions with several rows for each participant: regions, sessions and trials."""

import numpy as np
import pandas as pd
from scipy import special

import bidsrl
from bidsrl.outputs.names import Output
from nulls.case import Case, coverage, false_positives, for_comparison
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

BY_REGION = "mean ~ region * signal * caps + (1 + region | participant_id)"
BY_SESSION = "y ~ group * session + (1 | participant_id)"
LAGS = ["better_lag1", "better_lag2", "better_lag3"]
ACTIVITY = {"analysis": "switching_activity", "activity": "activity", "symptom": "caps"}


def long_table(**columns):
    """From arrays that broadcast to (participant, ...)."""
    arrays = np.broadcast_arrays(*columns.values())
    table = pd.DataFrame({name: array.ravel() for name, array in zip(columns, arrays, strict=True)})
    return table.assign(participant_id=table.index // arrays[0][0].size)


def region_table(caps, means):
    """From (participant, region, signal) means."""
    regions = np.array(["amygdala", "insula", "striatum"])[:, None]
    return long_table(mean=means, caps=caps[:, None, None], region=regions, signal=np.array(["error", "value"]))


def regions(random):
    caps = random.exponential(size=54)
    means = random.normal(size=(54, 1, 2)) + random.normal(size=(54, 3, 2))
    table = region_table(caps, means * (1 + 0.5 * caps / caps.max())[:, None, None])
    model = bidsrl.regress(BY_REGION, table)
    return {
        "signal by symptom": rejects(model.anova, "signal:caps"),
        "all terms": rejects(model.anova),
        "interval": covers(model.coefficients, 0),
        "classical": rejects(bidsrl.regress(BY_REGION, table, errors="classical").anova, "signal:caps"),
    }


def sessions(random):
    group = patients(10, 30)[:, None]
    y = (1 + group) * (random.normal(size=(40, 1)) + random.normal(size=(40, 2)))
    table = long_table(y=y, group=np.where(group, "patient", "control"), session=np.array(["first", "second"]))
    model = bidsrl.regress(BY_SESSION, table)
    return {
        "group": rejects(model.anova, "group"),
        "change": rejects(model.anova, "group:session"),
        "interval": covers(model.coefficients, 0),
        "classical": rejects(bidsrl.regress(BY_SESSION, table, errors="classical").anova, "group", "group:session"),
    }


def few_participants(random):
    x = random.normal(size=(12, 30))
    noise = random.lognormal(0, 0.4, (12, 1)) * random.normal(size=(12, 30))
    flat = long_table(x=x, y=random.normal(size=(12, 1)) + noise)
    flat = flat[flat.index % 30 < random.integers(8, 31, 12).repeat(30)]
    slopes = random.normal(0, 0.5, 12)
    table = flat.assign(y=flat["y"] + slopes[flat["participant_id"]] * flat["x"])
    with_slope, without = "y ~ x + (1 + x | participant_id)", "y ~ x + (1 | participant_id)"
    return {
        "with slope": rejects(bidsrl.regress(with_slope, table).coefficients, "x"),
        "without slope": rejects(bidsrl.regress(without, table).coefficients, "x"),
        "random effect": rejects(bidsrl.compare_regressions(with_slope, without, flat).tests),
    }


def response_times(random):
    shape = 40, 40
    trial = np.arange(1.0, 41)
    value = random.random(shape)
    associability = 0.3 * value + 0.7 * random.random(shape)
    signals = {"associability": associability, "value": value, "trial": trial}
    slopes = random.normal(0, [0.2, 0.2, 0.005], (40, 1, 3))
    times = 1 + random.normal(0.3, 0.15, (40, 1)) + random.lognormal(-1, 0.4, shape)
    times += (slopes * np.stack(np.broadcast_arrays(*signals.values()), axis=-1)).sum(axis=-1)
    table = long_table(response_time=times, **signals)
    found = analyse(table, analysis="response_time")
    each = analyse(table, 1, analysis="response_time")[Output.REGRESSIONS]
    browns = analyse(table, analysis="response_time", random_slope=False)[Output.REGRESSIONS]
    return {
        "terms": rejects(found[Output.REGRESSIONS], *signals),
        "comparison": rejects(found[Output.REGRESSION_COMPARISONS]),
        "per participant": rejects(each, *signals),
        "interval": covers(rows_for(each, *signals), 0),
        "brown": rejects(browns, *signals),
    }


def switching_table(win_stay, random, **measures):
    """50 trials each. `win_stay` is how far each participant's log odds of a switch fall after the better outcome."""
    n = len(win_stay)
    better = random.random((3, n, 50)) < 0.6
    effects = [win_stay[:, None], *random.normal(0.3, 0.3, (2, n, 1))]
    log_odds = random.normal(0, 0.5, (n, 1)) - sum(effect * lag for effect, lag in zip(effects, better, strict=True))
    lags = dict(zip(LAGS, better.astype(float), strict=True))
    switch = random.random((n, 50)) < special.expit(log_odds + 0.5)
    return long_table(switch=switch * 1.0, **lags, **{name: values[:, None] for name, values in measures.items()})


def switching_by_age(random):
    caps = random.exponential(size=68)
    age = related(caps, random)
    win_stay = 1 + 0.5 * age + random.normal(0, 0.5, 68)
    table = switching_table(win_stay, random, caps=caps, age=age, activity=random.normal(size=68))
    found = analyse(table, covariates="age", **ACTIVITY)
    terms = found[Output.REGRESSIONS]
    browns = analyse(table, covariates="age", random_slope=False, **ACTIVITY)
    return {
        "comparison": rejects(found[Output.REGRESSION_COMPARISONS]),
        "terms": rejects(terms[terms["term"].str.contains("caps")]),
        "interval": covers(rows_for(terms, *LAGS[1:], "better_lag1:age"), [-0.3, -0.3, -0.5]),
        "brown": rejects(browns[Output.REGRESSION_COMPARISONS]),
    }


def switching_in_groups(random):
    group = patients(10, 30)
    table = switching_table(1 + 0.5 * (1 + group) * random.normal(size=40), random, group=group)
    entry = {"formula": "switch ~ better_lag1 * group + (1 + better_lag1 | participant_id)", "family": "binomial"}
    found = analyse(table, without="better_lag1:group", jackknife=True, **entry)
    classical = analyse(table, errors="classical", **entry)
    return {
        "term": rejects(found[Output.ANOVA], "better_lag1:group"),
        "comparison": rejects(found[Output.REGRESSION_COMPARISONS]),
        "jackknife": rejects(found[Output.JACKKNIFE]),
        "classical": rejects(classical[Output.ANOVA], "better_lag1:group"),
    }


def switching_in_few(random):
    table = switching_table(random.normal(0, 0.8, 12), random, caps=random.normal(size=12))
    formula = "switch ~ better_lag1 * caps + (1 + better_lag1 | participant_id)"
    tested = "better_lag1", "caps", "better_lag1:caps"
    return {
        "terms": rejects(bidsrl.regress(formula, table, "binomial").coefficients, *tested),
        "classical": rejects(bidsrl.regress(formula, table, "binomial", errors="classical").coefficients, *tested),
    }


def right_model(random):
    caps = random.normal(size=68)
    means = random.normal(size=(68, 3, 1)) + random.normal(size=(68, 3, 2))
    means[:, :, 1] += 0.3 * caps[:, None]
    means[:, 0] += 0.5 * caps[:, None]
    by_region = region_table(caps, means)
    win_stay = 1 + 0.3 * caps + random.normal(0, 0.5, 68)
    trials = switching_table(win_stay, random, caps=caps, activity=random.normal(size=68))

    def tests(errors):
        anova = bidsrl.regress(BY_REGION, by_region, errors=errors).anova
        switching = analyse(trials, errors=errors, **ACTIVITY)
        return {
            "signal": rejects(anova, "signal:caps"),
            "region": rejects(anova, "region:caps"),
            "term": rejects(switching[Output.REGRESSIONS], "better_lag1:caps"),
            "comparison": rejects(switching[Output.REGRESSION_COMPARISONS]),
        }

    return both_kinds(tests)


CASES = [
    Case(
        "regions_and_signals",
        "54 people's estimates of a signal correlate 0.5 over regions, and their SD rises over a skewed symptom; "
        "the formula has no random slope for the signal",
        regions,
        {
            "signal by symptom": false_positives("signal × symptom", ANOVA_P),
            "all terms": false_positives("each term's F test", ANOVA_P),
            "interval": coverage("the coefficients' intervals", INTERVAL),
            "classical": for_comparison("signal × symptom, with classical errors"),
        },
    ),
    Case(
        "two_sessions",
        "two sessions of 10 patients whose SD is twice that of 30 controls",
        sessions,
        {
            "group": false_positives("the group", ANOVA_P),
            "change": false_positives("group × session", ANOVA_P),
            "interval": coverage("the coefficients' intervals", INTERVAL),
            "classical": for_comparison("the two tests, with classical errors"),
        },
    ),
    Case(
        "few_participants",
        "12 people with 8 to 30 rows each, who differ in their noise",
        few_participants,
        {
            "with slope": false_positives("a slope that differs between people, with a random slope", P),
            "without slope": false_positives("the same, with only a random intercept", P),
            "random effect": false_positives("the likelihood ratio of a random slope that is not there", COMPARISON_P),
        },
    ),
    Case(
        "response_times",
        "40 people with skewed response times differ in their slopes on associability, value and trial",
        response_times,
        {
            "terms": false_positives("the three slopes of `response_time`", P),
            "comparison": false_positives("its comparison without associability", COMPARISON_P),
            "per participant": false_positives("the slopes fitted per participant", P),
            "interval": coverage("their intervals", INTERVAL),
            "brown": for_comparison("the three slopes in Brown's form"),
        },
        400,
    ),
    Case(
        "switching_by_age",
        "age alone changes win-stay in 68 people, and correlates 0.5 with a skewed symptom",
        switching_by_age,
        {
            "comparison": false_positives("`switching_activity`, with age as a covariate", COMPARISON_P),
            "terms": false_positives("its terms that hold the symptom", P),
            "interval": coverage("the intervals of the earlier outcomes, and of win-stay × age", INTERVAL),
            "brown": for_comparison("the comparison in Brown's form"),
        },
        400,
    ),
    Case(
        "switching_in_groups",
        "win-stay has twice the SD in 10 patients that it has in 30 controls",
        switching_in_groups,
        {
            "term": false_positives("win-stay × group in a logistic mixed model", ANOVA_P),
            "comparison": false_positives("the comparison with the model that lacks it", COMPARISON_P),
            "jackknife": false_positives("that comparison without each participant", JACKKNIFE_P),
            "classical": for_comparison("win-stay × group, with classical errors"),
        },
        400,
    ),
    Case(
        "switching_in_few",
        "12 people differ in win-stay, which is 0 on average and unrelated to a symptom",
        switching_in_few,
        {
            "terms": false_positives("the terms of a logistic mixed model", P),
            "classical": for_comparison("the same, with classical errors"),
        },
        500,
    ),
    Case(
        "right_model",
        "a symptom has true effects in 68 people, whose random effects are normal with one variance",
        right_model,
        beside_classical(
            {
                "signal": "signal × symptom in three regions",
                "region": "region × symptom",
                "term": "win-stay × symptom",
                "comparison": "the comparison of `switching_activity`",
            }
        ),
        300,
    ),
]
