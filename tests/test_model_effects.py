"""The tests of effects inside the hierarchy, and of the quality of behaviour."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import bidsrl
from bidsrl.fitting.effects import errors_of, with_tests
from bidsrl.fitting.guide import Guide
from bidsrl.fitting.nuts import _rescued
from bidsrl.fitting.quality import exclusion_test
from bidsrl.fitting.setup import Populations
from bidsrl.regression.formula import Variable

GROUPS = np.repeat([0, 1, 2], [24, 10, 6])
DESIGN = np.column_stack([np.ones(40), GROUPS == 1, GROUPS == 2])


def exactly_measured(spreads):
    """Two parameters in three groups, where the hierarchy is least squares: its tests, and each parameter's fit."""
    random = np.random.default_rng(0)
    raw = random.normal(size=(2, 40)) * np.take(spreads, GROUPS) + (GROUPS == 2)
    fits = [sm.OLS(row, DESIGN).fit() for row in raw]
    # Draws with exactly the fits' covariances, and no others.
    normal = np.linalg.qr(np.column_stack([np.ones(500), random.normal(size=(500, 8))]))[0][:, 1:] * np.sqrt(499)
    draws = []
    for fit, numbers in zip(fits, np.split(normal, 2, axis=1), strict=True):
        coefficients = fit.params + numbers[:, :3] @ np.linalg.cholesky(fit.cov_params()).T
        draws.append(np.column_stack([coefficients, np.sqrt(fit.scale) + 0.01 * numbers[:, 3]]))
    draws = np.stack(draws, axis=1)
    estimate, sd = draws.mean(axis=0).ravel(), draws.std(axis=0, ddof=1).ravel()
    labels = {
        "parameter": np.repeat(["a", "b"], 4),
        "condition": np.nan,
        "term": ["mean", "group", "group", "spread"] * 2,
    }
    population = pd.DataFrame(labels).assign(estimate=estimate, low=estimate - 2 * sd, high=estimate + 2 * sd)
    errors = errors_of(draws, raw, Populations(DESIGN.T, np.zeros(40, int)))
    return with_tests(population, errors, ()).query("term == 'group'").groupby("parameter"), fits


def test_a_noisy_small_group_gets_hc3_intervals_and_a_joint_test():
    tables, fits = exactly_measured([1, 6, 6])
    for (_, table), fit in zip(tables, fits, strict=True):
        assert (fit.HC3_se[1:] > fit.bse[1:]).all()
        np.testing.assert_allclose(table["high"] - table["low"], 4 * fit.HC3_se[1:])
        half = stats.t.isf(0.025 / 4, 37) * fit.HC3_se[1:]
        np.testing.assert_allclose(table["simultaneous_high"], fit.params[1:] + half)
        p = fit.get_robustcov_results("HC3").f_test(np.eye(3)[1:]).pvalue
        np.testing.assert_allclose(table["p_joint"], p)
        np.testing.assert_allclose(table["p_family"], min(2 * p, 1))


def test_a_quiet_small_group_keeps_the_posteriors_intervals():
    tables, fits = exactly_measured([4, 1, 1])
    for (_, table), fit in zip(tables, fits, strict=True):
        np.testing.assert_allclose(table["high"] - table["low"], 4 * fit.bse[1:])
        np.testing.assert_allclose(table["p_joint"], fit.f_pvalue)


def test_only_an_effect_can_be_tested():
    trials = pd.DataFrame({"participant_id": [0, 1], "choice": ["a", "b"], "outcome": 1})
    with pytest.raises(bidsrl.InputError, match="cap cannot be tested"):
        bidsrl.fit(trials, "rw", effects=pd.DataFrame({"caps": [1, 2]}), tested=["cap"])


def test_exclusion_by_group_is_the_hypergeometric_test():
    table = pd.DataFrame({"group": ["small"] * 5 + ["large"] * 25, "excluded": [1.0, 1] + [0] * 28})
    found = exclusion_test(Variable("group"), table, 0)
    assert pytest.approx(stats.f_oneway(table["excluded"][:5], table["excluded"][5:]).statistic) == found.F
    # Three standard errors of 10,000 shuffles.
    assert found.p == pytest.approx(stats.hypergeom.pmf(2, 30, 5, 2), abs=0.0045)


def test_an_overflow_in_warm_up_costs_only_that_learners_guide():
    raw = np.random.default_rng(0).normal(size=(50, 2, 2))
    gradient = -3 * raw
    gradient[7, 0, 1] = np.nan
    precision = Guide.from_draws(raw, gradient).precision
    np.testing.assert_allclose(precision.T, [3 * np.eye(2), np.zeros((2, 2))], atol=1e-5)


def test_a_stuck_chain_goes_on_from_another_and_leaves_the_step_size_alone():
    positions, step_size = _rescued("abcd", np.log([0.1, 1e-12, 0.4, 0.2]))
    assert (positions, step_size) == (list("accd"), pytest.approx(0.2))
