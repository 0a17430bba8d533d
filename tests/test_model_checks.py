"""Comparison, recovery and predictive checks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plain_models import choice_signals
from scipy import optimize, special, stats
from support import REFERENCE, read_json, read_tsv

import bidsrl
from bidsrl.fitting.comparison import Candidate, _leave_one_out, compare, likelihood_ratios
from bidsrl.fitting.descriptives import switching_rates
from bidsrl.fitting.evidence import is_needed, log_evidence
from bidsrl.fitting.predictive import Predictor
from bidsrl.fitting.recovery import recover_models, recover_parameters, summarise_recovery
from bidsrl.fitting.selection import best_model
from bidsrl.models.registry import find_model
from bidsrl.models.sample import sample_choices


@pytest.mark.parametrize("folder", sorted((REFERENCE / "bms").iterdir()), ids=lambda folder: folder.name)
def test_model_selection_equals_spm(folder):
    found, expected = bidsrl.select_models(read_tsv(folder / "log_evidence.tsv")), read_json(folder / "expected.json")
    np.testing.assert_allclose(
        found[["alpha", "frequency"]].T, [expected["alpha"], expected["exp_r"]], rtol=0, atol=1e-6
    )
    atol = 0.003 if expected["xp_sampled"] else 1e-6
    np.testing.assert_allclose(
        found[["exceedance", "protected_exceedance"]].T, [expected["xp"], expected["pxp"]], rtol=0, atol=atol
    )


def simulate(people, length):
    """People who learn at different rates, and repeat their choices."""
    random = np.random.default_rng(0)
    trials = pd.DataFrame({"participant_id": np.repeat(range(people), length), "option_1": "a", "option_2": "b"})
    truth = {"learning_rate": special.expit(random.normal(-1, 1, people)), "inverse_temperature": 3, "perseveration": 1}
    truth = (
        pd.DataFrame(truth).reset_index(names="participant_id").melt("participant_id", None, "parameter", "estimate")
    )
    payoffs = (random.random((len(trials), 2)) < [0.7, 0.3]) * 2.0 - 1
    return sample_choices(trials.assign(block=trials.index // 15), payoffs, "rw", truth, random, 1)


@pytest.fixture(scope="module")
def trials():
    return simulate(20, 180)


def candidate(trials, name, fixed=None):
    model = find_model(name)
    alone, pooled = (bidsrl.fit(trials, model, method, fixed) for method in ("mle", "map"))
    return Candidate(model, alone, pooled, log_evidence(model, pooled, 0))


@pytest.fixture(scope="module")
def candidates(trials):
    return {name: candidate(trials, name) for name in ("rw", "rw+perseveration", "rw_dual")}


def test_criteria_and_likelihood_ratios_by_hand(candidates):
    table, ratios = compare(candidates).set_index("model"), likelihood_ratios(candidates)
    total = {name: one.mle.signals["log_likelihood"].sum() for name, one in candidates.items()}
    assert table["aicc"]["rw"] == pytest.approx(-2 * total["rw"] + 20 * (4 + 12 / 177))
    assert table["bic"]["rw_dual"] == pytest.approx(-2 * total["rw_dual"] + 20 * 3 * np.log(180))
    assert ratios[["reduced", "full"]].to_numpy().tolist() == [["rw", "rw+perseveration"], ["rw", "rw_dual"]]
    assert ratios["chi2"][1] == pytest.approx(2 * (total["rw_dual"] - total["rw"]))
    assert "p" not in ratios


def test_the_true_model_is_best_and_exceedance_follows_its_evidence(candidates):
    table = compare(candidates).set_index("model")
    assert table.index[table["best"]].tolist() == ["rw+perseveration"]
    evidence = pd.DataFrame({name: one.evidence["log_evidence"] for name, one in candidates.items()})
    np.testing.assert_allclose(table["protected_exceedance"], bidsrl.select_models(evidence)["protected_exceedance"])
    assert table["lead_se"]["rw"] == pytest.approx(20 * stats.sem(evidence["rw"] - evidence["rw+perseveration"]))
    plain, habitual = (candidates[name].evidence for name in ("rw", "rw+perseveration"))
    assert is_needed(habitual, plain)
    assert not is_needed(plain, habitual)


def test_the_evidence_is_that_of_quadrature_under_a_population_fitted_to_the_others():
    trials, fixed = simulate(12, 60), {"inverse_temperature": 2.0}
    raw = np.linspace(-8, 8, 81)
    log_likelihoods = [
        [
            sum(choice_signals(rows, "rw", {"learning_rate": rate} | fixed)["log_likelihood"])
            for rate in special.expit(raw)
        ]
        for _, rows in trials.groupby("participant_id")
    ]

    def marginal(terms):
        log_prior = special.log_softmax(stats.norm.logpdf(raw, terms[0], np.exp(terms[1])))
        return special.logsumexp(log_likelihoods + log_prior, axis=1)

    def fitted_to(people):
        def log_posterior(terms):
            spread = stats.halfnorm.logpdf(np.exp(terms[1])) + terms[1]
            return marginal(terms)[people].sum() + stats.norm.logpdf(terms[0], 0, 1.5) + spread

        return optimize.minimize(lambda terms: -log_posterior(terms), [0, 0]).x

    everyone = np.arange(12)
    left_out = np.array([marginal(fitted_to(everyone != person))[person] for person in everyone])
    found = log_evidence(find_model("rw"), bidsrl.fit(trials, "rw", "map", fixed), 0)["log_evidence"]
    # One Newton step falls a little short of a refit, and the draws add about 0.02 a person.
    np.testing.assert_allclose(found, left_out, atol=0.15)
    assert found.sum() == pytest.approx(left_out.sum(), abs=0.35)
    assert marginal(fitted_to(everyone)).sum() > left_out.sum() + 1  # so leaving nobody out would fail


@pytest.mark.parametrize(("lead", "best"), [(-0.1, "simple"), (0.1, "simple"), (0.3, "rich")])
def test_a_richer_model_must_lead_by_a_standard_error(lead, best):
    # The differences' standard error is 1 / √24 = 0.204 a person.
    evidence = pd.DataFrame({"rich": lead + stats.zscore(np.arange(25) % 2), "simple": 0})
    assert best_model(evidence, {"rich": 3, "simple": 2}) == best
    assert best_model(evidence, {"rich": 2, "simple": 2}) == ("rich" if lead > 0 else "simple")


def test_a_tiny_lead_does_not_count_however_steady():
    assert best_model(pd.DataFrame({"rich": [0.1] * 25, "simple": 0}), {"rich": 3, "simple": 2}) == "simple"


def test_dic_and_loo_equal_plain_sums_over_the_draws():
    trials, fixed = simulate(3, 60), {"inverse_temperature": 2.0}
    fit = bidsrl.fit(trials, "rw", "map", fixed)
    fit = replace(fit, draws=fit.draws[:300])
    found = compare({"rw": replace(candidate(trials, "rw", fixed), hierarchical=fit)}).iloc[0]
    by_draw = np.hstack(
        [
            [choice_signals(own, "rw", {"learning_rate": float(rate)} | fixed)["log_likelihood"] for rate in rates]
            for rates, (_, own) in zip(fit.draws.T, trials.groupby("participant_id"), strict=True)
        ]
    )
    mean_deviance, at_estimate = -2 * by_draw.sum(axis=1).mean(), -2 * fit.signals["log_likelihood"].sum()
    assert found["dic"] == pytest.approx(2 * mean_deviance - at_estimate, abs=1e-3)
    # With weights this even, smoothing them changes plain importance sampling very little.
    plain = -np.log(np.exp(-by_draw).mean(axis=0)).sum()
    assert found["elpd_loo"] == pytest.approx(plain, abs=0.05)
    assert plain < -at_estimate / 2 - 0.5  # ten times the tolerance from the log-likelihood itself


def test_recovery_is_good_with_many_trials_and_not_with_few(trials):
    model = find_model("rw+perseveration")
    long, short = bidsrl.fit(trials, model, "map"), bidsrl.fit(trials[trials.index % 180 < 6], model, "map")
    pairs = [recover_parameters(model, fit, 0) for fit in (long, short)]
    found = [summarise_recovery(table).set_index("parameter") for table in pairs]
    for name, dots in pairs[1].groupby("parameter"):
        assert len(dots) == 100
        assert found[1]["correlation"][name] == pytest.approx(stats.spearmanr(dots["truth"], dots["estimate"])[0])
    assert [table["recovery"]["learning_rate"] for table in found] == ["good", "poor"]


def test_model_recovery_finds_each_model(candidates):
    table = recover_models({name: candidates[name] for name in ("rw", "rw+perseveration")}, 0)
    assert table["best"].tolist() == (table["simulated"] == table["fitted"]).tolist()


def test_predictive_checks_pass_the_true_model_and_fail_a_false_one(trials):
    def checks(name, **fixed):
        return Predictor(find_model(name), bidsrl.fit(trials, name, "map", fixed), 0)

    true, false = checks("rw+perseveration"), checks("rw", inverse_temperature=0.5)
    covered = [one.curves().eval("low <= observed <= high").mean() for one in (true, false)]
    assert covered[0] >= 0.8 > 0.4 >= covered[1]
    errors = [one.calibration().eval("abs(observed - predicted)").max() for one in (true, false)]
    assert errors[0] < 0.07 < 0.15 < errors[1]
    by_rate = true.performance().query("parameter == 'learning_rate'")["performance"]
    assert by_rate.iloc[2] > by_rate.iloc[0] + 0.1


def test_switching_is_counted_within_each_pair():
    trials = pd.DataFrame({"option_1": list("acbcac"), "option_2": list("bdadbd"), "choice": list("acacbc")})
    assert switching_rates(trials.assign(participant_id=1)).tolist() == [0.25]


def test_a_trial_whose_likelihood_is_often_at_its_bound_needs_no_smoothing():
    by_draw = np.log(np.random.default_rng(0).uniform(0.3, 1, (1, 4000)).clip(min=0.5))
    elpd, pareto_k = _leave_one_out(by_draw)
    assert (elpd.item(), pareto_k.item()) == (pytest.approx(-np.log(np.exp(-by_draw).mean())), 0)
