"""Robust tests, against statsmodels, classical tests that they contain, and their definitions written out in full."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from bidsrl.regression.robust import robust_test


@pytest.fixture
def design():
    random = np.random.default_rng(0)
    return np.column_stack([np.ones(30), np.arange(30) < 8, random.lognormal(size=30), random.normal(1e6, 1e5, 30)])


@pytest.fixture
def outcomes(design):
    return np.random.default_rng(1).normal(size=(30, 3)) * (1 + design[:, 1:2])


def test_the_covariance_is_hc2_for_each_outcome(design, outcomes):
    contrast = np.array([[0, 1, 0, 0], [0, 1, -2, 0]])
    together = robust_test(design, outcomes, contrast)
    for column, outcome in enumerate(outcomes.T):
        expected = sm.OLS(outcome, design).fit(cov_type="HC2")
        alone = robust_test(design, outcome, contrast)
        np.testing.assert_allclose(alone.estimate, contrast @ expected.params, rtol=1e-6)
        np.testing.assert_allclose(alone.covariance, contrast @ expected.cov_params() @ contrast.T, rtol=1e-6)
        for one, several in zip(alone, together, strict=True):
            np.testing.assert_allclose(one, several[..., column])


def test_degrees_of_freedom_follow_bell_and_mccaffrey(design, outcomes):
    inverse = np.linalg.pinv(design)
    maker = np.eye(30) - design @ inverse
    weighted = maker * inverse[2] / np.sqrt(np.diag(maker))
    sizes = np.linalg.eigvalsh(weighted.T @ weighted)
    df = sizes.sum() ** 2 / (sizes**2).sum()
    t = sm.OLS(outcomes[:, 0], design).fit(cov_type="HC2").tvalues[2]
    found = robust_test(design, outcomes[:, 0], np.eye(4)[[2]])
    assert (found.statistic, found.df, found.p) == pytest.approx((t, df, 2 * stats.t.sf(abs(t), df)))


def test_a_mean_gets_students_test(outcomes):
    found = robust_test(np.ones((30, 1)), outcomes, np.ones((1, 1)))
    np.testing.assert_allclose([found.statistic, found.p], stats.ttest_1samp(outcomes, 0))


def test_a_levels_only_member_cannot_be_tested_and_spoils_nothing_else(design, outcomes):
    wider = np.column_stack([design, np.arange(30) == 29])
    assert np.isnan(robust_test(wider, outcomes, np.eye(5)[[4]]).p).all()
    without = robust_test(design[:29], outcomes[:29], np.eye(4)[[1]])
    np.testing.assert_allclose(robust_test(wider, outcomes, np.eye(5)[[1]]).p, without.p)
