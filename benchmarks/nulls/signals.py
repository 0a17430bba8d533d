"""Differences in the size of a signal, and regions that the tested maps define.

A pool of people play a task, and the first level measures each one's response to a brain that follows their signal.
A study draws people from the pool, and gives them new gains and new noise.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage, signal, special, stats

import bidsrl
from bidsrl.core.grid import Grid
from bidsrl.design.contrasts import list_contrasts
from bidsrl.design.convolve import Timing
from bidsrl.design.matrix import build_design, task_columns
from bidsrl.design.modulators import heights_of
from bidsrl.design.task import Event, Task
from bidsrl.design.units import ContrastSum, SignalSizes, in_one_unit, signal_sds
from bidsrl.models.registry import find_model
from bidsrl.outputs.names import Output
from bidsrl.pipeline.glm_plan import FirstLevel
from bidsrl.pipeline.region_regressions import qualified
from bidsrl.pipeline.region_rows import RegionRows
from bidsrl.pipeline.regression_plan import plan_regressions
from bidsrl.pipeline.regression_rows import checked_models
from bidsrl.pipeline.regression_runs import run_member
from bidsrl.pipeline.signal_sizes import adjusted_design, sd_column, sd_covariates, sizes_in
from bidsrl.regions.clusters import ClusterSearch
from bidsrl.robustness.estimates import GroupEffect
from bidsrl.robustness.shrinkage import less_signal_size
from bidsrl.robustness.signals import choose_draws, other_signals
from bidsrl.robustness.variants import DRAWS, GROUP
from bidsrl.simulate.region import measure, volumes_for
from bidsrl.simulate.tasks import TASKS
from bidsrl.study.imaging import Glm
from bidsrl.study.regressions import Analysis
from nulls.case import ALPHA, Case, false_positives, for_comparison, power

POOL = 300
REGIONS = 10
QUIET = 0.01  # the noise of the pool's scans, in percent; their variance is then scaled up
P = {Output.ROBUSTNESS: "p"}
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
    glm = planned(task, truth, ["associabilityLoss"])
    if not fitted:
        return Pool(glm, scanned(glm, truth, truth).assign(patient=patients).dropna())
    fit = bidsrl.fit(trials, "associability", "map", outcome_scale=100)
    draws = choose_draws(fit, 20, False, 0)
    drawn = other_signals(trials, find_model("associability"), fit, draws, {}, ["associability"])
    people = scanned(glm, truth, fit.signals).join(drawn.groupby(trials["participant_id"]).std())
    return Pool(glm, people.assign(patient=patients).dropna())


def draw(pool, sizes, random):
    """Draw controls and patients, with a skewed symptom that is higher in patients."""
    groups = [pool.people[pool.people["patient"] == one].sample(n, random_state=random) for one, n in enumerate(sizes)]
    table = pd.concat(groups)
    symptom = random.exponential(1 + 2 * table["patient"])
    return table.assign(symptom=symptom, age=random.normal(size=len(table)), coin=random.integers(2, size=len(table)))


def responses(table, label, brain, random, gain=1.0):
    """Give (participant, region) effects. Gains vary by half their mean, and noise adds as much again."""
    unit = table[f"{label} {brain}"].to_numpy()[:, None]
    se = table[f"{label} se"].to_numpy()[:, None]
    gains = np.reshape(gain, (-1, 1)) + random.normal(0, 0.5, (len(table), REGIONS))
    return gains * unit / unit.mean() + 0.5 * se / np.median(se) * random.normal(size=gains.shape)


def rejects(effect, table, values, sizes=None):
    design = adjusted_design(effect, ["age"] if effect != "mean" else [], table, sizes)
    group = GroupEffect(design.table.to_numpy(), design.weights, values)
    return group.test(group.of(values[None]))["p"] < ALPHA


def regression_rejects(formula, term, glm, table):
    """Run a user's regression on the column `region`, and say whether the term passes as it is, and as reported."""
    member = plan_regressions({"a": Analysis(formula=formula)})[0].members[0]
    key = {"region": "a", "glm": glm.name, "contrast": glm.contrasts[0].label, "measure": "region"}
    regions = RegionRows({glm.name: glm}, table, pd.DataFrame([key]))
    models = checked_models(member, table)
    plain = run_member(member, table, models, 0)[0]
    held = qualified(member, table, models[0], plain, regions, 0)[0]
    return [results[Output.REGRESSIONS].set_index("term")["p"][term] < ALPHA for results in (plain, held)]


def wider_signals(random):
    pool = browns_task(False)
    table = draw(pool, [48, 20], random)
    summed = ContrastSum(pool.glm.contrasts, [1])
    sizes, inverses = (sd_covariates(summed, "main", scale, table) for scale in ("z", "centred"))
    per_unit, per_sd = (responses(table, "associabilityLoss", brain, random) for brain in ("per_unit", "per_sd"))
    by_coin = responses(table, "associabilityLoss", "per_unit", random, 6.0 * table["coin"])
    larger = responses(table, "associabilityLoss", "per_sd", random, 1 + 0.6 * table["patient"])
    plain, held = regression_rejects("symptom ~ region + age", "region", pool.glm, table.assign(region=per_unit[:, 0]))
    return {
        "per unit": rejects("patient", table, per_unit, sizes),
        "per SD": rejects("patient", table, per_sd, sizes),
        "symptom": rejects("symptom", table, per_unit, sizes),
        "interaction": rejects("patient:coin", table, by_coin, sizes),
        "centred": rejects("patient", table, per_sd / sizes.to_numpy(), inverses),
        "regression": held,
        "plain": rejects("patient", table, per_unit),
        "plain regression": plain,
        "larger": rejects("patient", table, larger, sizes),
        "larger, plain": rejects("patient", table, larger),
    }


def wider_fitted_signals(random):
    pool = browns_task(True)
    table = draw(pool, [48, 20], random)
    sizes = sd_covariates(ContrastSum(pool.glm.contrasts, [1]), "main", "z", table)
    per_unit, per_sd = (responses(table, "associabilityLoss", brain, random) for brain in ("per_unit", "per_sd"))
    larger = responses(table, "associabilityLoss", "per_sd", random, 1 + 0.6 * table["patient"])
    sds = sizes.to_numpy()[:, 0], table.filter(like=GROUP).to_numpy()[:, 0], table.filter(like=DRAWS).to_numpy().T
    return {
        "per unit": rejects("patient", table, per_unit, sizes),
        "per SD": rejects("patient", table, per_sd, sizes),
        "plain": rejects("patient", table, per_unit),
        "unshrunk": rejects("patient", table, less_signal_size(per_unit, *sds)),
        "larger": rejects("patient", table, larger, sizes),
        "larger, unshrunk": rejects("patient", table, less_signal_size(larger, *sds)),
    }


def unrelated_signals(random):
    pool = browns_task(False)
    table = draw(pool, [34, 34], random)
    sizes = sd_covariates(ContrastSum(pool.glm.contrasts, [1]), "main", "z", table)
    values = responses(table, "associabilityLoss", "per_unit", random, 1 + 0.5 * table["coin"])
    plain, held = regression_rejects("region ~ coin + age", "coin", pool.glm, table.assign(region=values[:, 0]))
    return {
        "adjusted": rejects("coin", table, values, sizes),
        "plain": rejects("coin", table, values),
        "regression": held,
        "plain regression": plain,
    }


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
    weights = paired.in_one_unit(sizes_in(table, paired.modulators, "main", "z"))
    sizes = sd_covariates(paired, "main", "z", table)
    gains = random.normal(2, 1, (len(table), REGIONS))

    def effects(label, brain="per_unit", gain=1.0):
        signal = gain * gains * table[[f"{label} {brain}"]].to_numpy()
        return signal + 0.3 * table[[f"{label} se"]].to_numpy() * random.normal(size=gains.shape)

    def in_one(even, rich):
        return weights["predictionErrorEven"][:, None] * even + weights["predictionErrorRich"][:, None] * rich

    even, rich = (effects(label) for label in weights)
    adapted = in_one(*(effects(label, "per_sd") for label in weights))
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
        "groups, per unit": rejects("patient", table, in_one(even, rich), sizes),
        "groups, per SD": rejects("patient", table, adapted, sizes),
        "apart": rejects("mean", table, even - rich),
    }


GRID = Grid((12, 12, 12), np.eye(4))


def own_regions(random):
    table = pd.DataFrame({"patient": np.repeat([0, 1], [28, 12]), "age": random.normal(size=40)})
    patients = table["patient"].to_numpy() == 1
    noise = ndimage.gaussian_filter(random.normal(size=(40, *GRID.shape)), 0.8, mode="wrap", axes=(1, 2, 3))
    maps = (noise.reshape(40, -1) / noise.std() * np.where(patients, 1.41, 1)[:, None]).astype(np.float32)
    mask = np.ones(GRID.shape, bool)
    everyone, controls = (ClusterSearch(one, mask, mask, GRID, 0.02, "positive", 1) for one in (maps, maps[~patients]))
    mean = np.ones((40, 1)), np.ones((1, 1))

    def differ_in(voxels):
        return rejects("patient", table, maps[:, voxels].mean(axis=1, keepdims=True, dtype=float))

    left_out = np.array([[one[voxels].mean()] for one, voxels in zip(maps, everyone.without_each(*mean), strict=True)])
    return {
        "weighted": differ_in(everyone.of_weighted_mean()),
        "left out": rejects("patient", table, left_out),
        "plain": differ_in(everyone.of(*mean)),
        "controls": differ_in(controls.of(np.ones((28, 1)), np.ones((1, 1)))),
        "mean left out": rejects("mean", table, left_out),
    }


WIDER = {
    "per unit": false_positives("patients against controls, where brains respond alike per unit", P),
    "per SD": false_positives("the same, where they respond alike per SD", P),
    "symptom": false_positives("a skewed symptom, per unit", P),
    "interaction": false_positives("the group's interaction with something that does change the response", P),
    "centred": false_positives("centred modulators, where brains respond alike per SD", P),
    "regression": false_positives("a regression of the symptom on the region, per unit", {Output.REGRESSIONS: "p"}),
    "plain": for_comparison("patients against controls, per unit, with `adjust_for_signal_sd = false`"),
    "plain regression": for_comparison("the regression, likewise"),
    "larger": power("a response per SD that is 60% larger in patients"),
    "larger, plain": power("the same with no adjustment, which cannot tell it from a wider signal"),
}
CASES = [
    Case(
        "wider_signals",
        "48 controls and 20 patients play Brown's task, and patients' associability swings more widely. The signals "
        "are known.",
        wider_signals,
        WIDER,
    ),
    Case(
        "wider_fitted_signals",
        "The same people, with signals from parameters that are fitted to their choices by `map`.",
        wider_fitted_signals,
        {key: WIDER[key] for key in ("per unit", "per SD", "plain", "larger")}
        | {
            "unshrunk": false_positives("patients against controls, per unit, in the variant `unshrunk_sd`", P),
            "larger, unshrunk": power("the larger response, in that variant"),
        },
    ),
    Case(
        "unrelated_signals",
        "68 people. Half respond 50% more, and that has nothing to do with the size of their signals.",
        unrelated_signals,
        {
            "adjusted": power("the difference, adjusted for the signal's SD", beside="plain"),
            "plain": power("the same, not adjusted"),
            "regression": power("a regression that must hold both ways", beside="plain regression"),
            "plain regression": power("the same, not adjusted"),
        },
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
    Case(
        "own_regions",
        "28 controls' and 12 patients' maps of smooth noise, the patients' with 1.41 times the SD. A region is the "
        "voxels where a group mean has p < 0.02, and the groups are compared in it.",
        own_regions,
        {
            "weighted": false_positives("the volume that is searched where everyone defines the region", P),
            "left out": false_positives("means that each leave the participant out", P),
            "plain": for_comparison("everyone's plain mean as the volume, which is not used"),
            "controls": for_comparison("the controls' mean as the volume, which is refused"),
            "mean left out": for_comparison("the left-out means against 0, which get no p"),
        },
    ),
]
