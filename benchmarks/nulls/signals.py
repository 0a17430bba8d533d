"""Differences in the size of a signal.

A pool of people play a task, and the first level measures each one's response to a brain that follows their signal.
A study draws people from the pool, and gives them new gains and new noise.
"""

from dataclasses import replace
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, special, stats

import bidsrl
from bidsrl.core.grid import Grid
from bidsrl.design.accounts import accounts_of
from bidsrl.design.contrasts import list_contrasts
from bidsrl.design.convolve import Timing
from bidsrl.design.matrix import build_design, task_columns
from bidsrl.design.modulators import heights_of
from bidsrl.design.task import Event, Task
from bidsrl.design.units import ContrastSum, Modulator, SignalSizes, in_one_unit, signal_sds
from bidsrl.inference.second_level import SecondLevel
from bidsrl.models.registry import find_model
from bidsrl.outputs.names import Output
from bidsrl.pipeline.effects import design_for, terms_of, under
from bidsrl.pipeline.glm_plan import FirstLevel
from bidsrl.pipeline.region_regressions import qualified
from bidsrl.pipeline.region_rows import RegionRows
from bidsrl.pipeline.regression_plan import plan_regressions
from bidsrl.pipeline.regression_rows import checked_models
from bidsrl.pipeline.regression_runs import run_member
from bidsrl.pipeline.signal_sizes import sd_column, sizes_in, unshrunk_column
from bidsrl.regression.correction import weaker
from bidsrl.robustness.estimates import GroupEffect
from bidsrl.robustness.shrinkage import unshrunk_sds
from bidsrl.simulate.region import measure, volumes_for
from bidsrl.simulate.tasks import TASKS
from bidsrl.study.imaging import Glm
from bidsrl.study.regressions import Analysis
from nulls.case import ALPHA, Case, false_positives, for_comparison, power
from nulls.maps import CENTRE, RESAMPLES, any_passes, noise

POOL = 300
LABEL = "associabilityLoss"
REGIONS = 10
QUIET = 0.01  # the noise of the pool's scans, in percent; their variance is then scaled up
P = {Output.ROBUSTNESS: "p"}
REGRESSION = {Output.REGRESSIONS: "p"}
# The means of Brown et al. 2018 in losses, for controls and patients.
RATES = {"learning_rate": (0.708, 0.672), "associability_weight": (0.246, 0.540), "decay": (0.857, 0.883)}


class Pool(NamedTuple):
    glm: FirstLevel
    people: pd.DataFrame  # their group, their signals' SDs, and each contrast's per_unit, per_sd and se


def first_level(glm, truth, fitted):
    """Measure one person's contrasts in a brain that follows the last modulator per unit, and in one per SD."""
    task = glm.task
    name = task.modulating[-1]
    heights = heights_of(fitted, task.modulating, "z")
    random = np.random.default_rng(0)
    designs = {}
    series = {}
    for run, rows in fitted.groupby("run"):
        timing = Timing(volumes_for(rows, task, 2.0), 2.0)
        nothing = pd.DataFrame(index=range(timing.volumes)), np.zeros(timing.volumes, bool)
        designs[run] = build_design(task_columns(task, rows, heights, timing), timing, *nothing, 128)
        brains = []
        for scale in ("centred", "z"):
            columns = task_columns(task, truth.loc[rows.index], heights_of(truth, task.modulating, scale), timing)
            brains.append(sum(column for regressor, column in columns.items() if name in regressor))
        evoked = np.column_stack([*brains, np.zeros(timing.volumes)])[..., None].repeat(len(glm.contrasts), axis=-1)
        series[run] = evoked + random.normal(0, QUIET, (timing.volumes, 1, 1))
    sizes = SignalSizes(signal_sds(task, fitted), True)
    found = measure(designs, series, [in_one_unit(contrast, sizes) for contrast in glm.contrasts], 3)
    row = {sd_column(glm.name, modulator): float(sd) for modulator, sd in sizes.sds.items()}
    for contrast, effects, variances in zip(glm.contrasts, found.effect.T, found.variance.T, strict=True):
        per_unit, per_sd = effects[:2] - effects[2]
        row |= {f"{contrast.label} per_unit": per_unit, f"{contrast.label} per_sd": per_sd}
        row[f"{contrast.label} se"] = np.sqrt(variances[2]) / QUIET
    return row


def scanned(glm, truth, fitted):
    rows = {name: first_level(glm, truth.loc[one.index], one) for name, one in fitted.groupby("participant_id")}
    return pd.DataFrame.from_dict(rows, orient="index")


def planned(task, trials, labels, named=None):
    contrasts = [contrast for contrast in list_contrasts(task, trials, named or {}) if contrast.label in labels]
    return FirstLevel("main", Glm(), task, contrasts)


@cache
def browns_task(fitted):
    """Play the task's loss blocks, in which patients' associability swings more widely."""
    random = np.random.default_rng(0)
    patients = pd.Series(np.arange(POOL) % 2, pd.Index([f"sub-{n:03d}" for n in range(POOL)], name="participant_id"))
    rates = pd.DataFrame({name: np.take(means, patients) for name, means in RATES.items()}, patients.index)
    values = special.expit(special.logit(rates) + random.normal(0, 0.5, rates.shape))
    values = values.assign(sensitivity=1.0, inverse_temperature=random.lognormal(np.log(5), 0.2, POOL))
    parameters = values.reset_index().melt("participant_id", var_name="parameter", value_name="estimate")
    parameters = parameters.merge(pd.Series(["gain", "loss"], name="condition"), how="cross")
    trials = TASKS["brown"].play(parameters, random).query("condition == 'loss'").reset_index(drop=True)
    trials = trials.assign(missed=trials["choice"].isna(), onset_outcome=trials["outcome_onset"])
    truth = bidsrl.evaluate(trials, "associability", parameters.query("condition == 'loss'"), 100)
    task = Task((Event("outcome", {name: name for name in ("prediction_error", "associability")}),))
    glm = planned(task, truth, [LABEL])
    if not fitted:
        return Pool(glm, scanned(glm, truth, truth).assign(patient=patients).dropna())
    fit = bidsrl.fit(trials, "associability", "map", outcome_scale=100)
    unshrunk = unshrunk_sds(trials, find_model("associability"), fit, ["associability"], False, 0)
    unshrunk = unshrunk["associability"]["loss"]
    people = scanned(glm, truth, fit.signals).assign(**{unshrunk_column(Modulator("associability", "loss")): unshrunk})
    return Pool(glm, people.assign(patient=patients).dropna())


def draw(pool, sizes, random):
    """Draw controls and patients, with a skewed symptom that is higher in patients."""
    groups = [pool.people[pool.people["patient"] == one].sample(n, random_state=random) for one, n in enumerate(sizes)]
    table = pd.concat(groups)
    symptom = random.exponential(1 + 2 * table["patient"])
    table["severity"] = pd.qcut(symptom, 3, ["low", "middle", "high"]).astype(str)
    return table.assign(symptom=symptom, age=random.normal(size=len(table)), coin=random.integers(2, size=len(table)))


def responses(table, label, brain, random, gain=1.0):
    """Give (participant, region) effects. Gains vary by half their mean, and noise adds as much again."""
    unit = table[f"{label} {brain}"].to_numpy()[:, None]
    se = table[f"{label} se"].to_numpy()[:, None]
    gains = np.reshape(gain, (-1, 1)) + random.normal(0, 0.5, (len(table), REGIONS))
    return gains * unit / unit.mean() + 0.5 * se / np.median(se) * random.normal(size=gains.shape)


def accounted(effect, table, effects, glm, weights=(1,)):
    """Give the sum of the contrasts' effects as it is, and less each account of the signals' size."""
    summed = ContrastSum(glm.contrasts[: len(weights)], weights)
    sizes = sizes_in(table, summed.modulators, glm)
    by_label = {contrast.label: values for contrast, values in zip(summed.contrasts, effects, strict=True)}
    total = sum(weight[:, None] * by_label[label] for label, weight in summed.in_one_unit(sizes).items())
    columns = design_for(under(terms_of(effect)), [], table).table.to_numpy()
    accounts = [account for account in accounts_of(summed, glm.contrasts, sizes) if account.matters]
    return [total, *(total - account.explained(by_label, columns) for account in accounts)]


def rejects(effect, table, *versions):
    design = design_for(effect, ["age"], table)
    groups = (GroupEffect(design.table.to_numpy(), design.weights, values, pattern=versions[0]) for values in versions)
    return reduce(weaker, (pd.DataFrame(group.test(group.of(group.main[None]))) for group in groups))["p"] < ALPHA


def held_rejects(glm, table, effect, *effects, weights=(1,)):
    return rejects(effect, table, *accounted(effect, table, effects, glm, weights))


def regression_rejects(formula, term, glm, table):
    """Run a user's regression on the column `region`, and say whether the term passes as it is, and as reported."""
    member = plan_regressions({"a": Analysis(formula=formula)})[0].members[0]
    key = {"region": "a", "glm": glm.name, "contrast": glm.contrasts[0].label, "measure": "region"}
    regions = RegionRows({glm.name: glm}, table, pd.DataFrame([key]))
    models = checked_models(member, table)
    plain = run_member(member, table, models, 0)[0]
    held = qualified(member, table, models[0], plain, regions, 0)[0]
    return [results[Output.REGRESSIONS].set_index("term")["p"][term] < ALPHA for results in (plain, held)]


def wider_signals(random, fitted):
    pool = browns_task(fitted)
    table = draw(pool, [48, 20], random)
    held = partial(held_rejects, pool.glm, table)
    per_unit, per_sd = (responses(table, LABEL, brain, random) for brain in ("per_unit", "per_sd"))
    by_coin = responses(table, LABEL, "per_unit", random, 6.0 * table["coin"])
    larger = responses(table, LABEL, "per_sd", random, 1 + 0.6 * table["patient"])
    centred = replace(pool.glm, task=replace(pool.glm.task, scale="centred"))
    sds = table[["signal_sd_main_associability_loss"]].to_numpy()
    regress = partial(regression_rejects, glm=pool.glm)
    return {
        "per unit": held("patient", per_unit),
        "per SD": held("patient", per_sd),
        "symptom": held("symptom", per_unit),
        "three groups": held("severity", per_unit),
        "interaction": held("patient:coin", by_coin),
        "centred, per unit": held_rejects(centred, table, "patient", per_unit / sds),
        "centred, per SD": held_rejects(centred, table, "patient", per_sd / sds),
        "predictor": regress("symptom ~ region + age", "region", table=table.assign(region=per_unit[:, 0]))[1],
        "outcome": regress("region ~ patient + age", "patient", table=table.assign(region=per_unit[:, 0]))[1],
        "product": regress("region ~ patient * coin", "patient:coin", table=table.assign(region=by_coin[:, 0]))[1],
        "plain": rejects("patient", table, per_unit),
        "larger": held("patient", larger),
        "larger, plain": rejects("patient", table, larger),
    }


def unrelated_signals(random, fitted):
    pool = browns_task(fitted)
    table = draw(pool, [34, 34], random)
    values = responses(table, LABEL, "per_unit", random, 1 + 0.5 * table["coin"])
    plain, held = regression_rejects("region ~ coin + age", "coin", pool.glm, table.assign(region=values[:, 0]))
    return {
        "held": held_rejects(pool.glm, table, "coin", values),
        "plain": rejects("coin", table, values),
        "regression": held,
        "plain regression": plain,
    }


def found_in_maps(glm, table, effect, gain, random):
    """Give whether there is a finding in the brain and in the responding cube, and then without the accounts."""
    unit = table[f"{LABEL} per_unit"].to_numpy()
    maps = noise(random, len(table))
    maps[CENTRE] += gain * unit / unit.mean() * random.normal(1, 0.3, len(table))
    design = design_for(effect, ["age"], table)
    grid = Grid(CENTRE.shape, np.eye(4))
    versions = accounted(effect, table, [maps.reshape(-1, len(table)).T], glm)
    whole = [SecondLevel(one, np.ones_like(CENTRE), grid, design.table.to_numpy(), design.weights) for one in versions]
    small = [one.within(grid.mask_image(np.flatnonzero(CENTRE))) for one in whole]
    results = reduce(SecondLevel.held_to, whole), reduce(SecondLevel.held_to, small), whole[0], small[0]
    seed = random.integers(2**32)
    return [any_passes(result.permute(RESAMPLES, seed, threads=1).p_mass) for result in results]


def signals_in_maps(random):
    pool = browns_task(True)
    table = draw(pool, [48, 20], random)
    false = found_in_maps(pool.glm, table, "patient", 1, random)
    true = found_in_maps(pool.glm, table, "coin", 0.7 + 0.6 * table["coin"].to_numpy(), random)
    thirds = found_in_maps(pool.glm, table, "severity", 1, random)
    names = ["brain", "small volume", "plain", "plain small volume", "F", "true", "true, plain"]
    return dict(zip(names, [*false, thirds[1], true[0], true[2]], strict=True))


@cache
def two_conditions():
    """Learn from rewards that come half the time in one condition, and in the other 85% or, for patients, 70%."""
    random = np.random.default_rng(0)
    people = []
    for number in range(POOL):
        condition = random.permutation(np.repeat(["even", "rich"], 40))
        chance = np.where(condition == "even", 0.5, 0.7 if number % 2 else 0.85)
        surprise = pd.Series((random.random(80) < chance) - chance)
        error = surprise.groupby(condition).transform(lambda one: one - signal.lfilter([0, 0.2], [1, -0.8], one))
        columns = {
            "condition": condition,
            "prediction_error": error,
            "onset_outcome": random.uniform(4, 8, 80).cumsum(),
        }
        people.append(pd.DataFrame(columns).assign(participant_id=f"sub-{number:03d}", run="a", missed=False))
    trials = pd.concat(people, ignore_index=True)
    named = {"difference": ["outcome_x_prediction_error_even - outcome_x_prediction_error_rich"]}
    task = Task((Event("outcome", {"prediction_error": "prediction_error"}),))
    glm = planned(task, trials, ["predictionErrorEven", "predictionErrorRich", "difference"], named)
    return Pool(glm, scanned(glm, trials, trials).assign(patient=np.arange(POOL) % 2).dropna())


def conditions(random):
    pool = two_conditions()
    table = draw(pool, [30, 15], random)
    paired = ContrastSum(pool.glm.contrasts[:2], [1, -1])
    weights = paired.in_one_unit(sizes_in(table, paired.modulators, pool.glm))
    held = partial(held_rejects, pool.glm, table, "patient", weights=[1, -1])
    gains = random.normal(2, 1, (len(table), REGIONS))

    def effects(label, brain="per_unit", gain=1.0):
        signal = gain * gains * table[[f"{label} {brain}"]].to_numpy()
        return signal + 0.3 * table[[f"{label} se"]].to_numpy() * random.normal(size=gains.shape)

    def in_one(even, rich):
        return weights["predictionErrorEven"][:, None] * even + weights["predictionErrorRich"][:, None] * rich

    even, rich = (effects(label) for label in weights)
    member = plan_regressions({"a": Analysis(formula="mean ~ condition", table="regions")})[0].members[0]
    long = pd.concat(
        pd.DataFrame({"mean": values[:, 0], "contrast": label, "condition": label}, table.index)
        for label, values in zip(weights, (even, rich), strict=True)
    )
    regions = RegionRows({"main": pool.glm}, table, pd.DataFrame(columns=["region", "glm", "contrast", "measure"]))
    converted = regions.in_one_unit(member, long.assign(region="a", glm="main"))["mean"].to_numpy()
    return {
        "paired": rejects("mean", table, in_one(even, rich)),
        "contrast": rejects("mean", table, effects("difference")),
        "table": stats.ttest_rel(*converted.reshape(2, -1)).pvalue < ALPHA,
        "groups, per unit": held(even, rich),
        "groups, per SD": held(*(effects(label, "per_sd") for label in weights)),
        "apart": rejects("mean", table, even - rich),
    }


WIDER = {
    "per unit": false_positives("patients against controls, where brains respond alike per unit", P),
    "per SD": false_positives("the same, where they respond alike per SD", P),
    "symptom": false_positives("a skewed symptom, per unit", P),
    "three groups": false_positives("the F test of that symptom's thirds", P),
    "interaction": false_positives("the group's interaction with something that does change the response", P),
    "centred, per unit": false_positives("centred modulators, where brains respond alike per unit", P),
    "centred, per SD": false_positives("centred modulators, where they respond alike per SD", P),
    "predictor": false_positives("`symptom ~ region + age`, per unit", REGRESSION),
    "outcome": false_positives("`region ~ group + age`, per unit", REGRESSION),
    "product": false_positives("that interaction, in a regression", REGRESSION),
    "plain": for_comparison("patients against controls, per unit, with `adjust_for_signal_sd = false`"),
    "larger": power("a response per SD that is 60% larger in patients"),
    "larger, plain": power("the same with no adjustment, which cannot tell it from a wider signal"),
}
UNRELATED = {
    "held": power("the difference", beside="plain"),
    "plain": power("the same, with `adjust_for_signal_sd = false`"),
    "regression": power("the difference, in a regression", beside="plain regression"),
    "plain regression": power("the same, with `adjust_for_signal_sd = false`"),
}
CASES = [
    Case(
        "wider_signals",
        "48 controls and 20 patients play Brown's task, and patients' associability swings more widely. The signals "
        "are known.",
        partial(wider_signals, fitted=False),
        WIDER,
    ),
    Case(
        "wider_fitted_signals",
        "The same people, with signals from parameters that are fitted to their choices by `map`.",
        partial(wider_signals, fitted=True),
        WIDER,
    ),
    Case(
        "unrelated_signals",
        "68 people. Half respond 50% more, and that has nothing to do with the size of their signals, which are known.",
        partial(unrelated_signals, fitted=False),
        UNRELATED,
    ),
    Case(
        "unrelated_fitted_signals",
        "The same, with fitted signals. The trials cannot show that their true sizes are alike, and the test pays for "
        "that. The plain test is not valid for such signals, so it sets no limit.",
        partial(unrelated_signals, fitted=True),
        {key: replace(check, beside=None) for key, check in UNRELATED.items()},
    ),
    Case(
        "signals_in_maps",
        "Maps of the people of `wider_fitted_signals`. A cube responds per unit, on average by the noise's SD.",
        signals_in_maps,
        {
            "brain": false_positives("patients against controls", {Output.GROUP_MAP: "tWeakest"}),
            "small volume": false_positives("the same, in the cube alone", {}),
            "F": false_positives("the thirds of a symptom, in the cube alone", {Output.GROUP_MAP: "FWeakest"}),
            "plain": for_comparison("patients against controls, with `adjust_for_signal_sd = false`"),
            "plain small volume": for_comparison("the same, in the cube alone"),
            "true": power("a true difference that has nothing to do with the signals"),
            "true, plain": power("the same, by the plain test, which is not valid here"),
        },
        studies=500,
    ),
    Case(
        "conditions",
        "45 people learn in two conditions that differ only in the chance of reward, and differ less in patients. "
        "Brains respond alike per unit of prediction error in both.",
        conditions,
        {
            "paired": false_positives("a paired contrast of the conditions", P),
            "contrast": false_positives("a GLM's own contrast of them", P),
            "table": false_positives("their difference in the table of regions", P),
            "groups, per unit": false_positives("patients against controls in the paired contrast", P),
            "groups, per SD": false_positives("the same, where brains respond alike per SD", P),
            "apart": for_comparison("the difference of the two z-scored effects"),
        },
    ),
]
