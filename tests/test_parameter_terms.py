"""Unmixed parameters, against a linear model whose answers are known, and on simulated learners."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bidsrl
from bidsrl.fitting.unmixing import unmix_fit, widened
from bidsrl.models.registry import find_model
from bidsrl.models.sample import sample_choices, sample_responses
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.regression_parameters import unmixed_table
from bidsrl.pipeline.regression_plan import plan_regressions
from bidsrl.regression.formula import Variable
from bidsrl.study.regressions import Analysis

RW = find_model("rw")
RATE = Variable("learning_rate")
TEMPERATURE = Variable("inverse_temperature")


def long_form(truth):
    return truth.rename_axis(columns="parameter").stack().reset_index(name="estimate")


def play(truth, random, blocks=4):
    steps = pd.MultiIndex.from_product([range(blocks), range(15)], names=["block", "trial"]).to_frame(index=False)
    trials = truth.index.to_frame(index=False).merge(steps, how="cross").assign(option_1="a", option_2="b")
    payoffs = np.where(random.random((len(trials), 1)) < 0.75, [-0.25, -0.75], [-0.75, -0.25])
    return sample_choices(trials, payoffs, "rw", long_form(truth), random, outcome_scale=1)


@pytest.fixture(scope="module")
def noisy():
    """A symptom that raises only the inverse temperature: the people with their true values, and their fit."""
    random = np.random.default_rng(0)
    people = pd.DataFrame({"caps": random.normal(size=300)}).rename_axis("participant_id")
    people["true_rate"] = special.expit(random.normal(0, 0.7, len(people)))
    temperature = np.exp(1.5 + 0.4 * people["caps"] + random.normal(0, 0.3, len(people)))
    trials = play(pd.DataFrame({"learning_rate": people["true_rate"], "inverse_temperature": temperature}), random)
    return people, bidsrl.fit(trials, "rw", "map", outcome_scale=1)


@pytest.fixture(scope="module")
def terms(noisy):
    return ParameterTerms(RW, noisy[1], 0)


@pytest.fixture(scope="module")
def linear():
    """With its rate and noise fixed, this model is a regression of the response on the value, in each person."""
    random = np.random.default_rng(1)
    people = pd.RangeIndex(40, name="participant_id")
    cues = pd.DataFrame({"cue": "a", "outcome": random.integers(2, size=30) * 1.0})
    trials = people.to_frame(index=False).merge(cues, how="cross")
    fixed = {"learning_rate": 0.3, "noise": 0.2}
    # Correlated, which the population that unmixes them does not know.
    values = random.multivariate_normal([1, 0.2], [[0.16, 0.06], [0.06, 0.04]], len(people))
    truth = pd.DataFrame(values, people, ["value_slope", "intercept"]).assign(**fixed)
    trials = sample_responses(trials, "pavlovian_rw", long_form(truth), random)
    return bidsrl.fit(trials, "pavlovian_rw", "map", fixed)


def test_in_a_linear_model_unmixing_gives_least_squares_and_its_errors(linear):
    unmixed = unmix_fit(find_model("pavlovian_rw"), linear, seed=0)
    by_person = linear.signals.groupby("participant_id")
    expected = np.array([np.polyfit(rows["value"], rows["response"], 1) for _, rows in by_person])
    found = unmixed.values(np.zeros(len(linear.parameters), bool)).reshape(-1, 2)
    # The draws leave an error of a few hundredths of the SDs, 0.4 and 0.2. The fit's own estimates are shrunk.
    np.testing.assert_allclose(found, expected, atol=0.03)
    assert np.abs(linear.parameters["estimate"].to_numpy().reshape(-1, 2) - expected).max() > 0.1

    design = np.vander(by_person.get_group(0)["value"], 2)
    errors = 0.2**2 * np.linalg.inv(design.T @ design) / linear.scaling.response_sd**2
    np.testing.assert_allclose(unmixed.covariance[0], np.diag(unmixed.prior.variance[0]) + errors, rtol=0.05)


def test_choice_noise_shows_in_the_estimates_and_not_in_unmixed_rates(noisy, terms):
    people, fit = noisy
    estimates = fit.parameters.query("parameter == 'learning_rate'")["estimate"]
    assert stats.pearsonr(people["caps"], estimates).pvalue < 1e-6
    unmixed = terms.substitute(people, [], [RATE, TEMPERATURE])
    assert stats.pearsonr(people["caps"], unmixed["learning_rate"]).pvalue > 0.01
    assert stats.pearsonr(people["caps"], unmixed["inverse_temperature"]).pvalue < 1e-6
    both = bidsrl.regress("caps ~ learning_rate + inverse_temperature", terms.substitute(people, [RATE, TEMPERATURE]))
    assert (both.coefficients["p"][1:] < 0.01).tolist() == [False, True]


@pytest.mark.parametrize("formula", ["learning_rate ~ true_rate", "true_rate ~ learning_rate"])
def test_slopes_are_those_of_the_true_values(noisy, formula):
    people, fit = noisy
    slope = bidsrl.regress_parameters(formula, people, fit).coefficients.iloc[1]
    assert 0.3 < slope["low"] < 1 < slope["high"] < 3


def test_only_a_slope_on_a_parameter_has_its_interval_widened(noisy, terms):
    people, fit = noisy
    formula = "true_rate ~ learning_rate + caps"
    plain = bidsrl.regress(formula, terms.substitute(people, [RATE])).coefficients
    found = bidsrl.regress_parameters(formula, people.reset_index()[::-1], fit).coefficients
    np.testing.assert_allclose(found["p"], plain["p"])
    assert (found["high"] > plain["high"] + 1e-9).tolist() == [False, True, False]
    assert (found["low"] < plain["low"] - 1e-9).tolist() == [False, True, False]


def test_widening_keeps_signs_and_matches_a_hand_calculation():
    estimate = np.array([2.0, -2.0, 1.0, 2.0])
    half = np.array([1.0, 1.0, 3.0, 1.0])
    doubling = np.log(2) / stats.norm.ppf(0.975)
    low, high = widened(estimate, estimate - half, estimate + half, doubling * np.array([1, 1, 1, 0]))
    near = 2 * 0.5 ** np.sqrt(2)
    np.testing.assert_allclose(low, [near, -2 - np.sqrt(5), -2, 1])
    np.testing.assert_allclose(high, [2 + np.sqrt(5), -near, 1 + np.sqrt(10), 3])


def test_a_log_is_unmixed_on_its_own_scale(noisy, terms):
    people, _ = noisy
    logged = terms.substitute(people, [], [TEMPERATURE._replace(transform="log")])
    slope = stats.linregress(people["caps"], np.log(logged["inverse_temperature"]))
    assert abs(slope.slope - 0.4) < 3 * slope.stderr
    for variables in ([RATE._replace(transform="sqrt")], [RATE, RATE._replace(transform="log")]):
        with pytest.raises(bidsrl.InputError, match="is a fitted parameter"):
            terms.substitute(people, variables)


def test_nothing_is_computed_for_a_test_without_parameters(noisy):
    people, fit = noisy
    assert ParameterTerms(RW, replace(fit, signals=None), 0).substitute(people, [Variable("caps")]) is people


def test_a_fixed_inverse_temperature_is_still_allowed_for(noisy, terms):
    people, fit = noisy
    held = bidsrl.fit(fit.signals, "rw", "map", {"inverse_temperature": 4.5}, outcome_scale=1)
    assert stats.pearsonr(people["caps"], held.parameters["estimate"]).pvalue < 1e-6
    found = ParameterTerms(RW, held, 0).substitute(people, [RATE])
    pd.testing.assert_frame_equal(found, terms.substitute(people, [RATE]))


def test_a_nuisance_parameter_is_allowed_for_and_is_no_column():
    random = np.random.default_rng(2)
    people = pd.DataFrame({"perseveration": random.normal(0.5, 1, 150)}).rename_axis("participant_id")
    fit = bidsrl.fit(play(people.assign(learning_rate=0.3, inverse_temperature=5), random), "rw", "map")
    variables = [Variable("perseveration")], [TEMPERATURE]
    p = []
    for nuisance in ([], ["perseveration"]):
        found = ParameterTerms(RW, fit, 0, nuisance).substitute(people, *variables)
        assert found["perseveration"].equals(people["perseveration"])
        p.append(stats.pearsonr(found["perseveration"], found["inverse_temperature"]).pvalue)
    assert p[0] < 0.001 < p[1]


@pytest.fixture(scope="module")
def repeated():
    """Two sessions of two conditions, with their true rates. The first person misses a session."""
    random = np.random.default_rng(3)
    levels = [[f"sub-{number}" for number in range(12)], ["post", "pre"], ["gain", "loss"]]
    learners = pd.MultiIndex.from_product(levels, names=["participant_id", "session", "condition"])[2:]
    truth = pd.DataFrame({"learning_rate": random.choice([0.05, 0.7], len(learners))}, learners)
    return truth["learning_rate"], play(truth.assign(inverse_temperature=8), random, blocks=8)


def test_sessions_and_conditions_keep_their_own_values_whatever_the_method(repeated):
    truth, trials = repeated
    table = truth.xs("loss", level="condition").reset_index(name="true_rate").sample(frac=1, random_state=0)
    groups = pd.Series(np.arange(12) % 2, trials["participant_id"].unique())
    slopes = []
    for settings in ({"method": "map"}, {"method": "mle"}, {"method": "map", "groups": groups}):
        fit = bidsrl.fit(trials, "rw", shared=["inverse_temperature"], warn=False, **settings)
        formula = "learning_rate_loss ~ true_rate + (1 | participant_id)"
        slopes.append(bidsrl.regress_parameters(formula, table, fit).coefficients.iloc[1])
    assert slopes[0]["standardized"] > 0.8
    assert slopes[0].equals(slopes[1])
    assert slopes[0].equals(slopes[2])

    people = pd.DataFrame(index=groups.index)
    wide = ParameterTerms(RW, fit, 0).substitute(people, [Variable("inverse_temperature_gain")])
    assert wide.count().to_dict() == {"inverse_temperature_gain_ses_pre": 12, "inverse_temperature_gain_ses_post": 11}
    with pytest.raises(bidsrl.InputError, match="for each session"):
        bidsrl.regress_parameters(formula, table.drop(columns="session"), fit)


def test_a_table_or_a_formula_that_misses_the_fit_is_refused(noisy):
    people, fit = noisy
    with pytest.raises(bidsrl.InputError, match="names no fitted parameter"):
        bidsrl.regress_parameters("caps ~ true_rate", people, fit)
    with pytest.raises(bidsrl.InputError, match="Nobody in the table"):
        bidsrl.regress_parameters("caps ~ learning_rate", people.rename(str), fit)


def test_a_parameter_cannot_be_adjusted_for_another_while_a_symptom_is_tested(noisy):
    people, fit = noisy
    with pytest.raises(bidsrl.InputError, match="cannot be adjusted"):
        bidsrl.regress_parameters("learning_rate ~ caps + inverse_temperature", people, fit)
    assert bidsrl.regress_parameters("learning_rate ~ inverse_temperature", people, fit).coefficients["p"][1] > 0.01


def test_a_rival_cannot_add_a_parameter(terms):
    entry = Analysis(formula="caps ~ learning_rate", against=["caps ~ inverse_temperature"])
    with pytest.raises(bidsrl.InputError, match="A rival adds inverse_temperature"):
        unmixed_table(plan_regressions({"entry": entry})[0].members[0], None, terms)
