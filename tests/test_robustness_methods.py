"""The statistics of robustness, against textbook formulas and statsmodels."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from support_robustness import TR, VOLUMES, evoked, noise, play, robust_p, robust_slope

from bidsrl.design.contrasts import list_contrasts
from bidsrl.design.convolve import Timing
from bidsrl.design.matrix import build_design, task_columns
from bidsrl.design.modulators import heights_of
from bidsrl.design.task import Event, Task
from bidsrl.glm.series import SeriesRun
from bidsrl.models.registry import find_model
from bidsrl.report.page import Section
from bidsrl.report.robustness import add_findings
from bidsrl.robustness.comparison import Likelihood, compare_models, log_evidence
from bidsrl.robustness.estimates import GroupEffect
from bidsrl.robustness.refit import Refit
from bidsrl.robustness.reliability import WITHIN_RUN, agreement, parameter_halves, region_halves
from bidsrl.robustness.signals import choose_draws
from bidsrl.robustness.variants import Variants, added
from bidsrl.robustness.verdicts import judge, summarise

TASK = Task((Event("cue", {"value": "value", "associability": "associability"}),))
SIGNALS = {"large": ["value", "associability"], "small": ["value"]}


def participant(task, heights, series=1, sd=0.01, runs=2):
    """`heights` gives each trial's response. Associability falls with time, and `small` has another value."""
    random, n = np.random.default_rng(0), 70 * runs
    time = np.tile(np.linspace(-1, 1, 10), n // 10)
    columns = {
        "value": random.normal(0, 0.3, n),
        "associability": random.normal(-time, 0.5),
        added("trial_in_block"): time,
    }
    columns["model:small/value"] = columns["value"] + random.normal(0, 0.1, n)
    trials = pd.DataFrame(columns).assign(run=np.repeat(list("ab")[:runs], 70), missed=False)
    trials["onset_cue"] = np.tile(8 + 8.5 * np.arange(70), runs) + random.integers(0, 24, n) / 8
    timing, scaled, fitted = Timing(VOLUMES, TR, 0.0), heights_of(trials, task.modulating, task.scale), {}
    for run, rows in trials.groupby("run"):
        own, confounds = task_columns(task, rows, scaled, timing), pd.DataFrame(random.normal(size=(VOLUMES, 2)))
        design = build_design(own, timing, confounds.add_prefix("motion"), np.arange(VOLUMES) == 50, 128)
        bold = evoked(rows["onset_cue"], heights(rows))[:, None] + noise(random, (VOLUMES, series), sd)
        fitted[run] = SeriesRun(design, bold + 30 * design.censored[:, None] + confounds[[0]].to_numpy())
    variants = Variants(task, False, "large", SIGNALS, 0, ["trial_in_block"])
    return Refit(variants, trials, trials, fitted), list_contrasts(task, trials, {})


def by_variant(refit, contrasts, label):
    effects = refit.effects(contrasts)[label]
    return {variant.name: effects[places].mean() for variant, places in refit.variants.places() if variant.versions}


@pytest.mark.parametrize("orthogonalise", [False, True])
def test_time_in_block_takes_what_it_shares_with_a_signal_even_under_serial_orthogonalisation(orthogonalise):
    refit, contrasts = participant(
        replace(TASK, orthogonalise=orthogonalise), lambda rows: -rows[added("trial_in_block")]
    )
    found = by_variant(refit, contrasts, "associability")
    assert found["main"] > 0.4
    assert abs(found["trial_in_block"]) < 0.01


def test_centred_effects_are_per_unit_of_signal():
    refit, contrasts = participant(TASK, lambda rows: 5 * rows["value"])
    found = by_variant(refit, contrasts, "value")
    assert [found["centred"], found["main"]] == pytest.approx([5, 5 * refit.trials["value"].std()], rel=0.01)
    # These trials have no signals at the group's parameters, and that is never taken for no effect.
    assert np.isnan(found["group_parameters"])
    rival = next(variant for variant in refit.variants.every if variant.name == "model:small")
    assert [refit.variants.why_idle(rival, [one]) for one in contrasts[:2]] == [None, "The model has no associability."]


@pytest.mark.parametrize(("coded", "left"), [("outcome", 0), ("prediction_error", 1)])
def test_the_outcome_variant_tells_reward_from_a_prediction_error(coded, left):
    random = np.random.default_rng(0)
    trials = play(0.3, random)[:70].assign(run="a", missed=False, onset_outcome=8 + 8.5 * np.arange(70))
    trials = trials.assign(
        prediction_error=trials["outcome"] - trials["value"], **{added("outcome"): trials["outcome"]}
    )
    task = Task((Event("outcome", {"prediction_error": "prediction_error"}),))
    timing = Timing(VOLUMES, TR, 0.0)
    columns = task_columns(task, trials, heights_of(trials, task.modulating, "z"), timing)
    design = build_design(columns, timing, pd.DataFrame(), np.zeros(VOLUMES, bool), 128)
    bold = evoked(trials["onset_outcome"], trials[[coded]]) + noise(random, (VOLUMES, 1), 0.001)
    variants = Variants(task, False, "rw", {"rw": ["prediction_error"]}, 0, ["outcome"])
    refit = Refit(variants, trials, trials, {"a": SeriesRun(design, bold)})
    found = by_variant(refit, list_contrasts(task, trials, {}), "predictionError")
    assert found["main"] > 0.3
    assert found["outcome"] / found["main"] == pytest.approx(left, abs=0.02)


def likelihoods(signals, gain):
    """Each of the series stands for a participant."""
    refit = participant(TASK, lambda rows: gain * rows[signals].sum(axis=1), series=2000, sd=1)[0]
    return refit.likelihood(refit.variants.compared(refit.trials)), list(refit.variants.models)


def test_a_further_regressor_wins_nothing_from_noise():
    (score, information), _ = likelihoods([], 0)
    totals = [
        log_evidence(Likelihood(score[own], information[own])).sum(axis=0) for own in np.split(np.arange(2000), 80)
    ]
    large, small, _ = np.mean(totals, axis=0)
    assert large < small < 0


@pytest.mark.parametrize(
    ("signals", "winner"), [(["value", "associability"], "large"), (["model:small/value"], "small")]
)
def test_the_generating_model_wins_whatever_its_size_though_each_participant_is_weak(signals, winner):
    everyone, models = likelihoods(signals, 0.8)
    table = compare_models(everyone, models).set_index("model")
    assert table.loc[winner, "log_evidence"] < 3
    assert table.loc[winner, "protected_exceedance"] > 0.95


def test_the_evidence_is_the_density_of_an_estimate_under_the_others_population():
    estimates = np.random.default_rng(0).normal(12, 2, 10)  # so far from 0 that everyone follows the model
    found = log_evidence(Likelihood(4 * estimates[:, None, None], np.full((10, 1, 1, 1), 4.0)))
    expected = stats.norm.logpdf(estimates[0], estimates[1:].mean(), estimates[1:].std())
    assert found[0, 0] == pytest.approx(expected - stats.norm.logpdf(estimates[0], 0, 0.5))


def test_halves_of_one_run_share_its_effect_and_none_of_its_noise():
    refit, contrasts = participant(TASK, lambda rows: 5 * rows["value"], series=2000, sd=1, runs=1)
    method, halves = region_halves(refit.runs, contrasts)["value"]
    assert method == WITHIN_RUN
    np.testing.assert_allclose(halves.mean(axis=1), 5 * refit.trials["value"].std(), rtol=0.05)
    assert abs(np.corrcoef(halves)[0, 1]) < 4 / np.sqrt(2000)


def test_halves_of_people_who_learn_alike_do_not_agree():
    random, model = np.random.default_rng(0), find_model("rw")
    trials = pd.concat([play(0.3, random).assign(participant_id=person) for person in range(30)], ignore_index=True)
    fixed, free = model.split({})
    halves = parameter_halves(trials, model, SimpleNamespace(scaling=None, fixed=fixed, free=free, shared=[]), 0)
    rates = halves[:, free.index("learning_rate") :: len(free)]
    np.testing.assert_allclose(np.median(rates, axis=1), 0.3, atol=0.08)
    assert abs(stats.spearmanr(*rates).statistic) < 3 / np.sqrt(30)


def test_reliability_is_the_share_of_true_variance_in_the_whole():
    random = np.random.default_rng(0)
    halves = random.normal(size=(20_000, 1)) + random.normal(0, 2, (20_000, 2))
    assert agreement(pd.DataFrame(halves), "pearson")["reliability"] == pytest.approx(1 / (1 + 4 / 2), abs=0.04)


def group(columns):
    random = np.random.default_rng(0)
    design = sm.add_constant(random.normal(size=(25, 3)))
    values = design[:, 1:2] + random.normal(size=(25, 2))
    return GroupEffect(design, np.eye(4)[1 : 1 + columns], values), random


def test_draws_are_pooled_by_rubins_rules():
    effect, random = group(1)
    draws = effect.main + random.normal(size=(5, 25, 2))
    fits = [sm.OLS(draw[:, 1], effect.design).fit() for draw in draws]
    slopes, within = np.array([fit.params[1] for fit in fits]), np.mean([fit.HC2_se[1] ** 2 for fit in fits])
    total = within + 1.2 * slopes.var(ddof=1)
    missing = 1 - within / total
    complete = robust_slope(fits[0])[2]
    df = 1 / (missing**2 / 4 + 1 / ((complete + 1) / (complete + 3) * complete * (1 - missing)))
    found = effect.test(effect.of(draws))
    np.testing.assert_allclose(
        [found["low"][1], found["high"][1]], stats.t.interval(0.95, df, slopes.mean(), total**0.5)
    )


def test_an_effect_of_several_columns_has_scheffes_p_for_the_pattern_that_was_found():
    effect, _ = group(2)
    full, reduced = (sm.OLS(effect.main[:, 0], design).fit() for design in (effect.design, effect.design[:, [0, 3]]))
    found = effect.test(effect.of(effect.main[None]))
    pattern = full.fittedvalues - reduced.fittedvalues
    weights = np.linalg.pinv(effect.design) @ pattern @ effect.design.T @ effect.design
    robust = full.get_robustcov_results("HC2").t_test(weights)
    df = effect.of(effect.main[None]).df[0]
    assert 3 < df < 21
    assert found["p"][0] == pytest.approx(stats.f.sf(robust.tvalue.item() ** 2 / 2, 2, df))
    assert found["estimate"][0] == pytest.approx(np.sqrt((reduced.ssr - full.ssr) / 25))
    assert effect.test(effect.of(-effect.main[None]))["estimate"][0] == pytest.approx(-found["estimate"][0])


def test_someone_who_lacks_a_variant_is_left_out_of_it():
    effect, _ = group(1)
    values = effect.main.copy()
    values[3, 0] = np.nan
    found = effect.test(effect.of(values[None]))
    assert list(found["n"]) == [24, 25]
    assert found["p"][0] == pytest.approx(robust_p(sm.OLS(values[:, 0], effect.design, missing="drop").fit()))


@pytest.mark.parametrize("joint", [False, True])
def test_draws_that_share_random_numbers_are_made_independent(joint):
    people = pd.DataFrame({"participant_id": ["a", "a", "b", "b"]})
    draws = choose_draws(SimpleNamespace(parameters=people, draws=np.arange(1000)[:, None].repeat(4, 1)), 200, joint, 0)
    assert (draws[:, 0] == draws[:, 1]).all()
    assert (draws[:, 0] == draws[:, 2]).mean() == pytest.approx(float(joint), abs=0.05)


def table_of(estimate, se, unit=1.0, region="amygdala"):
    """A main estimate of −1 with a standard error of 0.25, and one variant."""
    estimates, errors = -np.array([1, estimate]), np.array([0.25, se])
    columns = {"variant": ["main", "centred"], "estimate": estimates, "p": 2 * stats.norm.sf(abs(estimates) / errors)}
    columns |= {"low": estimates - 1.96 * errors, "high": estimates + 1.96 * errors, "unit": [1, unit], "n": 30}
    return pd.DataFrame(columns).assign(region=region, glm="main", contrast="value", effect="caps", analysis="main")


@pytest.mark.parametrize(
    ("variant", "outcome", "verdict", "words"),
    [
        ((0.9, 0.25), "holds", "holds", "holds in all 1"),
        ((0.09, 0.025, 10), "holds", "holds", "holds in all 1"),
        ((0.9, 0.6), "imprecise", "uncertain", "lack of power"),
        ((0.1, 1.0), "imprecise", "uncertain", "lack of power"),
        ((0.1, 0.25), "vanishes", "depends", "vanishes with centred modulators (10% of its size)"),
        ((1.0, 2.5, 0.1), "vanishes", "depends", "(10% of its size)"),
        ((0.3, 0.1), "shrinks", "shrinks", "owes most of its size to z-scoring"),
        ((-0.8, 0.25), "reverses", "depends", "reverses with"),
        ((np.nan, np.nan), "", "uncertain", "could not be estimated with centred modulators"),
    ],
)
def test_verdicts_allow_for_units_and_for_lost_power(variant, outcome, verdict, words):
    judged = judge(table_of(*variant), 0.05)
    found = summarise(judged).iloc[0]
    assert (judged["outcome"].fillna("")[1], found.verdict) == (outcome, verdict)
    assert words in found.sentence


def test_each_effect_is_a_family_of_its_own():
    tables = [table_of(0.9, 0.25, region=f"r{n}") for n in range(4)]
    p = [0.04, 0.5, 0.6, 0.9]
    of_symptom = [table.assign(p=one) for table, one in zip(tables, p, strict=True)]
    of_mean = [table.assign(effect="mean", p=1e-9) for table in tables]
    verdicts = summarise(judge(pd.concat([*of_symptom, *of_mean], ignore_index=True), 0.05))
    np.testing.assert_allclose(verdicts["q_fdr"][:4], stats.false_discovery_control(p))


def test_a_hundred_regions_give_a_few_plots_and_every_sentence():
    judged = judge(pd.concat([table_of(0.9, 0.25, region=f"r{n}") for n in range(100)], ignore_index=True), 0.05)
    verdicts, section = summarise(judged), Section()
    add_findings(section, judged, verdicts.assign(meaning="", primary=verdicts["region"] == "r70"), [], 0.05, plots=2)
    assert sum("svg" in block for block in section) == 2
    assert section[1]["heading"].startswith("r70,")
    assert len(section[-1]["rows"]) == 98
