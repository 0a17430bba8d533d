import jax
import numpy as np
import pandas as pd
import pytest
from plain_models import choice_signals
from scipy import optimize, special, stats

import bidsrl
from bidsrl.fitting import posterior as sampling
from bidsrl.fitting.guide import Guide
from bidsrl.fitting.nuts import Effort
from bidsrl.models.registry import MODELS
from bidsrl.models.sample import sample_choices, sample_responses

FIXED = {"inverse_temperature": 5.0}


def bandit(rates, length, seed=0):
    random = np.random.default_rng(seed)
    trials = pd.DataFrame({"participant_id": np.repeat(range(len(rates)), length), "option_1": "a", "option_2": "b"})
    trials["block"] = np.arange(len(trials)) // 20
    payoffs = (random.random((len(trials), 2)) < [0.7, 0.3]) * 2.0 - 1
    truth = pd.DataFrame({"participant_id": range(len(rates)), "learning_rate": rates} | FIXED)
    truth = truth.melt("participant_id", var_name="parameter", value_name="estimate")
    return sample_choices(trials, payoffs, "rw", truth, random, outcome_scale=1)


@pytest.fixture(scope="module")
def trials():
    return bandit([0.05, 0.1, 0.2, 0.3, 0.5, 0.7], 40)


@pytest.fixture(scope="module")
def fit(trials):
    return bidsrl.fit(trials, "rw", fixed=FIXED)


# The link, a grid for its scale, and the priors of the mean and the spread.
PRIORS = {
    "default": (special.expit, 7, stats.norm(0, 1.5), stats.halfnorm()),
    "brown": (special.expit, 12, stats.norm(0, 2.5), stats.halfcauchy(0, 2.5)),
    "homan": (special.ndtr, 8, stats.norm(0, 1), stats.halfcauchy(0, 5)),
}


@pytest.fixture(scope="module")
def likelihood_of(trials):
    """Each participant's likelihood of any learning rates, from the plain loop."""
    grid = special.expit(np.linspace(-9, 9, 181))
    by_rate = [choice_signals(trials, "rw", {"learning_rate": rate} | FIXED)["log_likelihood"] for rate in grid]
    sums = pd.concat(by_rate, axis=1).groupby(trials["participant_id"]).sum().to_numpy()
    return lambda rates: np.exp([np.interp(rates, grid, own) for own in sums])


@pytest.mark.parametrize("priors", PRIORS)
def test_posterior_equals_numerical_integration(trials, likelihood_of, priors):
    link, reach, of_mean, of_spread = PRIORS[priors]
    raw, mean, spread = np.linspace(-3 * reach, 3 * reach, 1501), np.linspace(-5, 3, 81), np.arange(0.025, 7, 0.05)
    rate, kernel = link(raw), stats.norm.pdf(raw, mean[:, None, None], spread[:, None])
    likelihood = likelihood_of(rate)
    evidence = kernel @ likelihood.T
    posterior = evidence.prod(axis=-1) * np.outer(of_mean.pdf(mean), of_spread.pdf(spread))
    posterior /= posterior.sum()
    first, second = (np.tensordot(posterior, kernel @ (likelihood * rate**k).T / evidence) for k in (1, 2))
    sd = np.sqrt(second - first**2)

    fit = bidsrl.fit(trials, "rw", fixed=FIXED, priors=priors)
    assert fit.converged
    # With over 1,000 effective draws, a mean's Monte Carlo error is under 0.032 posterior SDs: allow three.
    assert fit.population["ess"].min() > 1000
    assert (np.abs(fit.parameters["estimate"] - first) < 0.1 * sd).all()
    np.testing.assert_allclose(fit.parameters["sd"], sd, rtol=0.1)
    for term, grid, marginal in [("mean", mean, posterior.sum(axis=1)), ("spread", spread, posterior.sum(axis=0))]:
        centre = grid @ marginal
        estimate = fit.population.set_index("term")["estimate"][term]
        assert abs(estimate - centre) < 0.1 * np.sqrt((grid - centre) ** 2 @ marginal)


def test_mle_and_map_are_the_modes_that_scipy_finds(trials):
    for method in ("mle", "map"):
        found = bidsrl.fit(trials, "rw", method, FIXED)
        prior = stats.norm(*found.population["estimate"]).logpdf if method == "map" else lambda raw: 0

        def depth(raw, own, prior=prior):
            signals = choice_signals(own, "rw", {"learning_rate": special.expit(raw)} | FIXED)
            return -signals["log_likelihood"].sum() - prior(raw)

        for estimate, (_, own) in zip(found.parameters["estimate"], trials.groupby("participant_id"), strict=True):
            best = optimize.minimize_scalar(depth, bounds=(-6.9, 6.9), args=(own,))
            assert depth(special.logit(estimate), own) < best.fun + 1e-3
        assert found.converged


def test_map_finds_the_population():
    raw = np.random.default_rng(0).normal(-1, 0.8, 150)
    population = bidsrl.fit(bandit(special.expit(raw), 100), "rw", "map", FIXED).population
    np.testing.assert_allclose(population["estimate"], [raw.mean(), raw.std()], atol=0.1)


@pytest.mark.parametrize("method", ["mle", "map", "hierarchical"])
def test_estimates_do_not_depend_on_the_outcomes_units(trials, method):
    plain, cents = (
        bidsrl.fit(trials.assign(outcome=trials["outcome"] * unit), "rw", method, FIXED) for unit in (1, 25)
    )
    pd.testing.assert_frame_equal(plain.parameters, cents.parameters)


def test_a_frozen_hierarchy_changes_nobody_and_gives_newcomers_their_posterior(trials, fit, likelihood_of):
    def with_copies(*people):
        copies = trials[trials["participant_id"].isin(people)].assign(participant_id=lambda t: t["participant_id"] + 10)
        return bidsrl.fit(pd.concat([trials, copies]), "rw", frozen=fit).parameters.set_index("participant_id")

    few, many = with_copies(2), with_copies(0, 2, 5)
    assert many["estimate"][:6].tolist() == fit.parameters["estimate"].tolist()
    assert few["estimate"][12] == pytest.approx(many["estimate"][12], abs=1e-9)
    raw = np.linspace(-9, 9, 901)
    weights = likelihood_of(special.expit(raw))[[0, 2, 5]] * stats.norm(*fit.population["estimate"]).pdf(raw)
    expected, new = weights @ special.expit(raw) / weights.sum(axis=1), many.loc[10:]
    assert (np.abs(new["estimate"] - expected) < 0.1 * new["sd"]).all()


def test_an_effect_inside_the_hierarchy_is_found_in_its_own_units():
    random = np.random.default_rng(0)
    effects = pd.DataFrame({"caps": random.normal(50, 20, 60), "sex": random.choice(["f", "m"], 60)})
    rates = special.expit(-1 + 0.04 * (effects["caps"] - 50) + random.normal(0, 0.3, 60))
    found = bidsrl.fit(
        bandit(rates, 60), "rw", fixed=FIXED, effects=effects[::-1].rename_axis("participant_id").reset_index()
    )
    terms = found.population.set_index("term")
    assert 0.02 < terms["low"]["caps"] < 0.04 < terms["high"]["caps"] < 0.06
    assert terms["low"]["sex"] < 0 < terms["high"]["sex"]
    assert terms["simultaneous_low"]["caps"] > 0
    assert terms["p_family"]["caps"] < 0.05 < terms["p_family"]["sex"]
    assert terms["standardized"]["caps"] == pytest.approx(terms["estimate"]["caps"] * effects["caps"].std())


def test_shared_parameters_and_fixed_values_by_condition(trials):
    two = trials.assign(condition=np.where(trials["block"] % 2, "odd", "even"))
    shared, pooled = (
        bidsrl.fit(two, "rw", "mle", FIXED, shared=["learning_rate"]),
        bidsrl.fit(trials, "rw", "mle", FIXED),
    )
    np.testing.assert_allclose(shared.parameters["estimate"], pooled.parameters["estimate"].repeat(2), atol=1e-6)
    partly = bidsrl.fit(two, "rw", "map", shared=["inverse_temperature"]).parameters
    assert partly.groupby("parameter")["estimate"].nunique().to_dict() == {
        "inverse_temperature": 6,
        "learning_rate": 12,
    }
    signals = bidsrl.fit(two, "rw", "mle", {"inverse_temperature": {"odd": 0, "even": 5}}).signals
    assert signals.groupby("condition")["choice_probability"].nunique().gt(1).to_dict() == {"even": True, "odd": False}


def test_two_stages_and_separate_groups(trials):
    with pytest.raises(bidsrl.InputError, match="same magnitude"):
        bidsrl.fit(trials, "rw_decay", two_stage=True)
    sized = trials.assign(outcome=trials["outcome"].replace(-1, -0.3))
    first, second = (bidsrl.fit(sized, "rw_decay", "map", two_stage=stages) for stages in (False, True))
    mean = first.parameters.groupby("parameter")["estimate"].mean()["inverse_temperature"]
    assert second.fixed["inverse_temperature"] == pytest.approx(mean)
    assert second.free == ["learning_rate", "decay", "sensitivity"]
    apart = bidsrl.fit(trials, "rw", "map", FIXED, groups=pd.Series(["slow"] * 3 + ["fast"] * 3)).population
    means = apart[apart["term"] == "mean"].set_index("group")["estimate"]
    assert means["fast"] > means["slow"] + 0.5


def test_signals_are_those_of_each_participants_estimates(trials, fit):
    assert list(fit.parameters) == ["participant_id", "model", "condition", "parameter", "estimate", "sd"]
    rate = fit.parameters.set_index("participant_id")["estimate"][3]
    own = trials[trials["participant_id"] == 3]
    expected = choice_signals(own, "rw", {"learning_rate": rate} | FIXED)
    np.testing.assert_allclose(fit.signals.loc[own.index, "prediction_error"], expected["prediction_error"], atol=1e-12)


def test_draws_depend_on_the_seed_and_not_on_the_threads(trials, fit):
    pd.testing.assert_frame_equal(
        bidsrl.fit(trials, "rw", fixed=FIXED, threads=1).parameters, fit.parameters, check_exact=True
    )
    assert not bidsrl.fit(trials, "rw", fixed=FIXED, seed=1).parameters.equals(fit.parameters)


def test_a_fit_that_does_not_converge_is_retried_and_says_so(trials, monkeypatch, caplog):
    monkeypatch.setattr(sampling, "EFFORTS", (Effort((1, 1), 1, 0.8, 1), Effort((1, 1), 2, 0.8, 1)))
    fit = bidsrl.fit(trials, "rw", fixed=FIXED)
    assert fit.diagnostics["draws"] == 200
    assert not fit.converged
    assert "did not converge" in caplog.text


def test_any_guide_is_only_a_change_of_variables():
    random = np.random.default_rng(0)
    root = random.normal(size=(3, 3, 1))
    guide = Guide(np.einsum("ikn,jkn->ijn", root, root), random.normal(size=(3, 1)))
    mean, spread, deviation = random.normal(size=(3, 1)), random.lognormal(size=(3, 1)), random.normal(size=(3, 1))
    with jax.enable_x64():
        frame = guide.frame(mean, spread)
        raw, log_density = frame.place(deviation)
        jacobian = jax.jacobian(lambda deviation: frame.place(deviation)[0])(deviation).reshape(3, 3)
        np.testing.assert_allclose(frame.deviation(raw), deviation)
    expected = stats.norm.logpdf(raw, mean, spread).sum() + np.linalg.slogdet(jacobian)[1]
    assert float(log_density[0]) == pytest.approx(expected + 1.5 * np.log(2 * np.pi))


def test_pavlovian_fit_recovers_parameters_in_any_units_of_response():
    random, n = np.random.default_rng(0), 12
    trials = pd.DataFrame({"participant_id": np.repeat(range(n), 80), "cue": random.choice(["A", "B"], n * 80)})
    trials["outcome"] = (random.random(n * 80) < np.where(trials["cue"] == "A", 0.7, 0.1)) * 1
    truth = pd.DataFrame(
        {
            "learning_rate": np.linspace(0.1, 0.6, n),
            "value_slope": random.normal(400, 80, n),
            "intercept": random.normal(3000, 100, n),
            "noise": 40.0,
        }
    ).rename_axis("participant_id")
    long = truth.reset_index().melt("participant_id", var_name="parameter", value_name="estimate")
    fit = bidsrl.fit(sample_responses(trials, "pavlovian_rw", long, random), "pavlovian_rw")
    found = fit.parameters.merge(long, on=["participant_id", "parameter"], suffixes=("", "_true"))
    assert fit.converged
    assert (np.abs(found["estimate"] - found["estimate_true"]) < 4 * found["sd"]).all()
    assert (found["sd"] < 0.35 * found["estimate_true"]).all()


def test_fixing_the_inverse_temperature_frees_the_sensitivity():
    model = MODELS["rw_decay"]
    assert model.split({})[0] == {"sensitivity": 1, "initial_value": 0}
    assert model.split(FIXED)[0] == FIXED | {"initial_value": 0}
    assert model.split({"decay": 1}, ["initial_value"])[0] == {"decay": 1, "sensitivity": 1}


def test_sessions_do_not_count_as_further_people_in_the_test_of_an_effect(trials):
    effects = pd.DataFrame({"caps": [3, 1, 4, 1, 5, 9]})
    as_blocks = bidsrl.fit(trials, "rw", fixed=FIXED, effects=effects)
    as_sessions = bidsrl.fit(trials.rename(columns={"block": "session"}), "rw", fixed=FIXED, effects=effects)
    pd.testing.assert_frame_equal(as_sessions.population, as_blocks.population)
    assert as_sessions.population["low"].notna().all()


def test_a_population_of_sessions_has_no_intervals(trials, fit):
    as_sessions = bidsrl.fit(trials.rename(columns={"block": "session"}), "rw", frozen=fit)
    assert as_sessions.population["low"].notna().all()  # the frozen population had one session of each person
    sampled = bidsrl.fit(
        trials.assign(participant_id=trials["participant_id"] // 2, session=trials["participant_id"] % 2),
        "rw",
        fixed=FIXED,
    )
    assert sampled.population[["low", "high"]].isna().all(axis=None)
    assert sampled.population["estimate"].notna().all()


@pytest.mark.parametrize("method", ["mle", "map", "hierarchical"])
def test_with_only_linear_parameters_free_the_fit_is_a_regression(method):
    random = np.random.default_rng(0)
    trials = pd.DataFrame(
        {"participant_id": np.repeat([1, 2, 3], 50), "cue": "A", "outcome": random.integers(2, size=150)}
    )
    fixed = {"learning_rate": 0.5, "noise": 0.01}
    trials = sample_responses(trials, "pavlovian_rw", fixed | {"value_slope": 2, "intercept": -1}, random)
    fit = bidsrl.fit(
        trials.assign(response=trials["response"].mask(trials.index >= 100)), "pavlovian_rw", method, fixed
    )
    lines = [np.polyfit(own["value"], own["response"], 1) for _, own in fit.signals[:100].groupby("participant_id")]
    np.testing.assert_allclose(fit.parameters["estimate"][:4], np.ravel(lines), atol=1e-6 if method == "mle" else 0.01)
    assert fit.parameters["estimate"][4:].isna().all() == (method == "mle")
