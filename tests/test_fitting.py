import jax
import numpy as np
import pandas as pd
import pytest
from plain_models import choice_signals
from scipy import special, stats

import bidsrl
from bidsrl.fitting import fit as fitting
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


def test_posterior_equals_numerical_integration(trials, fit):
    raw, mean, spread = np.linspace(-7, 7, 281), np.linspace(-5, 3, 81), np.linspace(0.025, 4.025, 81)
    rate = special.expit(raw)
    by_rate = [choice_signals(trials, "rw", {"learning_rate": one} | FIXED)["log_likelihood"] for one in rate]
    likelihood = np.exp(pd.concat(by_rate, axis=1).groupby(trials["participant_id"]).sum().to_numpy())
    kernel = stats.norm.pdf(raw, mean[:, None, None], spread[:, None])
    evidence = kernel @ likelihood.T
    posterior = evidence.prod(axis=-1) * np.outer(stats.norm.pdf(mean, 0, 1.5), stats.halfnorm.pdf(spread))
    posterior /= posterior.sum()
    first, second = (np.tensordot(posterior, kernel @ (likelihood * rate**k).T / evidence) for k in (1, 2))
    sd = np.sqrt(second - first**2)

    assert fit.converged
    # With over 1,000 effective draws, a mean's Monte Carlo error is under 0.032 posterior SDs: allow three.
    assert fit.population["ess"].min() > 1000
    assert (np.abs(fit.parameters["estimate"] - first) < 0.1 * sd).all()
    np.testing.assert_allclose(fit.parameters["sd"], sd, rtol=0.1)
    for term, grid, marginal in [("mean", mean, posterior.sum(axis=1)), ("spread", spread, posterior.sum(axis=0))]:
        centre = grid @ marginal
        estimate = fit.population.set_index("term")["estimate"][term]
        assert abs(estimate - centre) < 0.1 * np.sqrt((grid - centre) ** 2 @ marginal)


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
    monkeypatch.setattr(fitting, "EFFORTS", (Effort((1, 1), 1, 0.8, 1), Effort((1, 1), 2, 0.8, 1)))
    fit = bidsrl.fit(trials, "rw", fixed=FIXED)
    assert fit.convergence.draws == 200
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
    assert model.fixed_values({}) == {"sensitivity": 1, "initial_value": 0}
    assert model.fixed_values(FIXED) == FIXED | {"initial_value": 0}
    assert model.fixed_values({"decay": 1}, ["initial_value"]) == {"decay": 1, "sensitivity": 1}
