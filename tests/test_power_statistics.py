"""The parts of a power analysis, against answers that are known without it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import linalg, special, stats

from bidsrl.core.fit import Scaling
from bidsrl.design.contrasts import list_contrasts
from bidsrl.design.convolve import Timing
from bidsrl.design.matrix import build_design, task_columns
from bidsrl.design.modulators import heights_of
from bidsrl.design.task import Event, Task
from bidsrl.fitting.scores import unmix
from bidsrl.pipeline.power_pilot import estimate_noise
from bidsrl.simulate.batch import Results, Values
from bidsrl.simulate.population import Population
from bidsrl.simulate.region import Acquisition, Region
from bidsrl.simulate.sequences import SOURCE, cast
from bidsrl.simulate.studies import Studies, partial_t, regression_p, share

STUDIES = 2000


def direct_power(correlation, n, covariates, finds):
    """The share of plainly simulated studies in which `finds(outcome, symptom, covariates)`."""
    random, hits = np.random.default_rng(1), []
    for _ in range(STUDIES):
        symptom, noise, *others = random.normal(size=(2 + covariates, n))
        outcome = correlation * symptom + np.sqrt(1 - correlation**2) * noise
        hits.append(finds(outcome, symptom[:, None], np.reshape(others, (covariates, n)).T))
    return np.mean(hits)


def studies_of(measure, targets, participants, covariates):
    """Batches of one study each, so that their hits are binomial."""
    random = np.random.default_rng(0)
    truths = random.normal(size=(STUDIES, 1, participants, targets))
    values = [Values(truth, measure(truth, random)) for truth in truths]
    return Studies([Results(0, own, own, None, {}, {}, 0) for own in values], participants, covariates, random)


def assert_same_rate(estimate, expected):
    """Both are shares of STUDIES."""
    assert abs(estimate - expected) < 3.3 * np.sqrt(2 * expected * (1 - expected) / STUDIES)


def test_a_regions_power_is_that_of_the_regression_on_its_noisy_measure():
    studies = studies_of(lambda truth, random: truth + random.normal(size=truth.shape), 1, 16, covariates=3)
    null, real = studies.region_power(pd.DataFrame({"value": [0, 0.65]}), 0.05)
    assert_same_rate(null["estimate"], 0.05)
    assert_same_rate(
        real["estimate"], direct_power(0.65 / np.sqrt(2), 16, 3, lambda *study: regression_p(*study) < 0.05)
    )


def test_the_power_for_parameters_that_are_measured_exactly_is_corrected_for_their_number():
    def finds(*study):
        t, df = partial_t(*study)
        return abs(t) > stats.t.isf(0.025 / 4, df)

    studies = studies_of(lambda truth, _: truth / 0.2, 4, 30, covariates=0)
    found = next(studies.parameter_power(pd.DataFrame([[0.5] * 4])))
    assert_same_rate(found["estimate"], direct_power(0.5, 30, 0, finds))


@pytest.mark.parametrize("noisy_end", [True, False])
def test_the_group_tests_are_of_those_who_have_a_value(noisy_end):
    measured, symptom, age = np.random.default_rng(0).normal(size=(3, 20))
    measured *= (0.2 + symptom**2) ** (1 if noisy_end else -1)
    measured[3] = np.nan
    expected = sm.OLS(measured, np.column_stack([symptom, age, np.ones(20)]), missing="drop").fit()
    assert (expected.HC3_se[0] > expected.bse[0]) == noisy_end
    (t,), df = partial_t(measured, symptom[:, None], age[:, None])
    assert t == pytest.approx(expected.params[0] / max(expected.HC3_se[0], expected.bse[0]))
    assert df == expected.df_resid


def test_the_quick_test_is_the_posterior_of_a_gaussian_hierarchy():
    """Two parameters whose errors trade off, and a symptom that shifts only the first."""
    random, n = np.random.default_rng(0), 200
    covariance = 0.25 * np.eye(2) + 40 * np.array([[1, -0.9], [-0.9, 1]])
    symptom = stats.zscore(random.normal(size=n), ddof=1)
    # Errors with exactly their covariance, so that nothing is left for the t to estimate.
    errors = linalg.qr(np.column_stack([np.ones(n), symptom, random.normal(size=(n, 2))]), mode="economic")[0][:, 2:]
    observed = np.outer(symptom, [1, 0]) + np.sqrt(n - 2) * errors @ linalg.cholesky(covariance)
    design, precision = np.kron(symptom[:, None], np.eye(2)), np.kron(np.eye(n), linalg.inv(covariance))
    posterior = linalg.inv(design.T @ precision @ design + np.eye(2))
    expected = posterior @ design.T @ precision @ observed.ravel() / np.sqrt(np.diag(posterior))
    weights, caution = unmix(linalg.inv(covariance), n)
    found = [
        partial_t(own, symptom[:, None], np.empty((n, 0)))[0][0]
        for own in weights @ linalg.solve(covariance, observed.T)
    ]
    # Never more than the posterior's, and less only by the chance excess of the HC3 error.
    assert ((caution * found / expected > 0.9) & (caution * found / expected < 1 + 1e-9)).all()


def test_intervals_allow_for_studies_that_share_people():
    random = np.random.default_rng(0)
    rates = random.beta(6, 4, (1000, 20, 1))
    found = [share(hits) for hits in random.random((1000, 20, 50)) < rates]
    assert 0.93 < np.mean([one.low < 0.6 < one.high for one in found]) < 0.975


def bandit(people=1, trials=30):
    random = np.random.default_rng(0)
    table = pd.MultiIndex.from_product([range(people), range(trials)], names=["participant_id", "trial"]).to_frame(
        False
    )
    outcome = (random.random(len(table)) < 0.5) * 1.0
    choice = random.choice(["a", "b"], len(table))
    return table.assign(choice=choice, outcome=outcome, forgone_outcome=1 - outcome, run="run-1", missed=False)


def learners(median, spread):
    table = pd.DataFrame(
        {"parameter": "learning_rate", "condition": "", "median": median, "spread": spread}, ["learning_rate"]
    )
    scaling = Scaling(1, 0.5, {"": 1}, 0, 1)
    return Population("rw", {"inverse_temperature": 5, "initial_value": 0}, ["learning_rate"], [], scaling, table)


def test_people_have_the_stated_parameters_and_scores_are_slopes_of_their_evidence():
    population = learners(0.3, 0.8)
    deviations, trials = population.play(bandit(people=3), np.random.default_rng(0))
    z = np.linspace(-6, 6, 601)
    for (person, own), score in zip(trials.groupby("participant_id"), population.scores(trials, 0), strict=True):
        rates = special.expit(special.logit(0.3) + 0.8 * np.append(z, deviations[person]))
        values, likelihood = dict.fromkeys("ab", 0 * rates), stats.norm.pdf(z)
        for trial in own.itertuples():
            assert trial.value == pytest.approx(values[trial.choice][-1], abs=1e-6)
            likelihood *= special.expit(5 * (2 * values[trial.choice] - values["a"] - values["b"]))[:-1]
            values[trial.choice] = values[trial.choice] + rates * (trial.outcome - values[trial.choice])
        # 8,000 weighted draws give a posterior mean to about 0.015 prior SDs.
        assert 0.8 * score[0] == pytest.approx(np.average(z, weights=likelihood), abs=0.04)


def test_sequences_are_cut_or_repeated_as_new_blocks_and_runs():
    pilot, random = bandit(people=2).assign(block=lambda table: table["trial"] // 20), np.random.default_rng(0)
    assert cast(pilot, 3, 12, random).groupby("participant_id").size().tolist() == [12] * 3
    longer = cast(pilot, 1, 70, random)
    assert longer.groupby(["run", "block"]).size().tolist() == [20, 10, 20, 10, 10]
    assert longer["block"].nunique() == 5


def test_a_regions_estimates_have_the_stated_mean_and_the_variance_of_dense_least_squares():
    random, timing = np.random.default_rng(0), Timing(130, 2.0)
    trials = bandit().assign(onset_outcome=lambda table: 8.0 + 8 * table["trial"], **{SOURCE: "run-1"})
    task = Task((Event("outcome", {"outcome": "outcome"}),))
    acquisition = Acquisition(timing, pd.DataFrame(index=range(130)), np.zeros(130, bool))
    contrasts = list_contrasts(task, trials, {})[:1]
    region = Region(task, task, contrasts, 128, {"run-1": acquisition}, np.array([1.5]), np.array([2.0]), 0.4, 0.5)
    deviations = random.normal(size=(STUDIES, 1))
    errors = region.scan(trials, trials, deviations, random).effect - (1.5 + 2 * deviations)
    design = build_design(task_columns(task, trials, heights_of(trials, ["outcome"], "z"), timing), *acquisition, 128)
    covariance, columns = 0.4**2 * linalg.toeplitz(0.5 ** np.arange(130)), design.table.to_numpy()
    expected = np.sqrt(linalg.inv(columns.T @ linalg.solve(covariance, columns))[1, 1])
    assert abs(errors.mean()) < 3.3 * expected / np.sqrt(STUDIES)
    assert errors.std() == pytest.approx(expected, rel=3.3 / np.sqrt(2 * STUDIES))

    series = random.multivariate_normal(np.zeros(130), covariance, 60, method="cholesky")
    variance, autocorrelation = np.mean([estimate_noise(own[:, None], design) for own in series], axis=0)
    # About three standard errors.
    assert (variance, autocorrelation) == (pytest.approx(0.16, abs=0.012), pytest.approx(0.5, abs=0.035))
