"""Robust tests, against statsmodels, classical tests that they contain, and their definitions written out in full."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import linalg, stats
from support import REFERENCE, read_tsv

import bidsrl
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


@pytest.fixture
def trials():
    return read_tsv(REFERENCE / "mixed_further/data.tsv")


def test_regress_gives_hc2_by_default(design, outcomes):
    table = pd.DataFrame(design[:, 1:], columns=list("abc")).assign(y=outcomes[:, 0])
    # Rows that share a label in the index are still different people.
    found = bidsrl.regress("y ~ a + b + c", table.set_axis(table.index // 2)).coefficients
    np.testing.assert_allclose(found["se"], sm.OLS(outcomes[:, 0], design).fit(cov_type="HC2").bse, rtol=1e-6)
    with pytest.raises(bidsrl.InputError, match="Unknown errors"):
        bidsrl.regress("y ~ a", table, errors="hc3")


def test_a_logistic_model_gets_hc2_of_its_last_weighted_least_squares(design, outcomes):
    y = (outcomes[:, 0] > 0) * 1.0
    fit = sm.Logit(y, design[:, :3]).fit(disp=False)
    weights = fit.predict() * (1 - fit.predict())
    expected = sm.WLS(fit.fittedvalues + (y - fit.predict()) / weights, design[:, :3], weights).fit(cov_type="HC2")
    table = pd.DataFrame({"y": y, "a": design[:, 1], "b": design[:, 2]})
    found = bidsrl.regress("y ~ a + b", table, "binomial").coefficients
    np.testing.assert_allclose(found["se"], expected.bse, rtol=1e-5)
    np.testing.assert_allclose(found["p"], 2 * stats.t.sf(abs(expected.tvalues), expected.df_resid), rtol=1e-4)


@pytest.mark.parametrize("random", ["", " + (1 | participant_id)", " + (1 + x | participant_id)"])
def test_repeated_rows_get_cr2_of_the_whitened_rows(trials, random):
    table = trials.sample(250, random_state=0).sort_values("participant_id")
    model = bidsrl.regress(f"y ~ x + caps{random}", table)
    people = pd.get_dummies(table["participant_id"]).to_numpy().T
    z = model.design[model.random_covariance.columns].to_numpy()
    covariance = z @ model.random_covariance.to_numpy() @ z.T * (people.T @ people)
    whiten = linalg.fractional_matrix_power(covariance + model.residual_variance * np.eye(250), -0.5)
    x, y = whiten @ model.design.to_numpy(), whiten @ table["y"]
    inverse = np.linalg.pinv(x)
    maker = np.eye(250) - x @ inverse
    adjusted = [linalg.fractional_matrix_power(maker[np.ix_(rows, rows)], -0.5) @ maker[rows] for rows in people]
    for term, weights in zip(model.coefficients.itertuples(), inverse, strict=True):
        parts = np.array([weights[rows] @ one for rows, one in zip(people, adjusted, strict=True)])
        sizes = np.linalg.eigvalsh(parts @ parts.T)
        expected = np.linalg.norm(parts @ y), sizes.sum() ** 2 / (sizes**2).sum()
        assert (term.se, term.df) == pytest.approx(expected, rel=1e-5)


def test_a_factor_within_participants_gets_greenhouse_and_geissers_test():
    random = np.random.default_rng(0)
    values = random.normal(size=(15, 4)) * [1, 1, 2, 4] + 3 * random.normal(size=(15, 1))
    table = pd.DataFrame({"y": values.ravel(), "region": list("abcd") * 15, "participant_id": np.arange(60) // 4})
    contrasts = values @ linalg.helmert(4).T
    covariance = np.cov(contrasts.T)
    centred = contrasts - contrasts.mean(axis=0)
    pairs = list(permutations(centred, 2))
    epsilon = sum((a @ a) * (b @ b) for a, b in pairs) / sum((a @ b) ** 2 for a, b in pairs) / 3
    f = 15 * (contrasts.mean(axis=0) ** 2).sum() / np.trace(covariance)
    expected = [f, 3 * epsilon, 42 * epsilon, stats.f.sf(f, 3 * epsilon, 42 * epsilon)]
    models = "y ~ region + (1 | participant_id)", "y ~ 1 + (1 | participant_id)"
    for found in bidsrl.regress(models[0], table).anova, bidsrl.compare_regressions(*models, table).tests:
        np.testing.assert_allclose(found[["F", "num_df", "den_df", "p"]].iloc[0], expected)


@pytest.mark.parametrize(
    ("outcome", "family", "random"),
    [
        ("y", "gaussian", ""),
        ("y", "gaussian", "(1 + x | participant_id)"),
        ("switch", "binomial", "(1 | participant_id)"),
    ],
)
def test_the_jackknife_equals_comparisons_of_the_others_whichever_model_is_wider(trials, outcome, family, random):
    wider, narrower = (f"{outcome} ~ {terms} + {random or 1}" for terms in ("x * caps", "x"))
    columns = ["chi2", "F", "num_df", "den_df", "p"]
    others = trials[trials["participant_id"] != "sub-03"]
    expected = bidsrl.compare_regressions(wider, narrower, others, family).tests[columns]
    for models in (wider, narrower), (narrower, wider):
        found = bidsrl.compare_regressions(*models, trials, family, jackknife=True).jackknife
        np.testing.assert_allclose(found.loc[found["participant_id"] == "sub-03", columns], expected, rtol=1e-4)


def test_only_random_effects_are_tested_by_likelihood_ratio(trials):
    rivals = ["y ~ x + caps + (1 | participant_id)", "y ~ x + (1 | participant_id)"]
    tests = bidsrl.compare_regressions("y ~ x + caps + (1 + x | participant_id)", rivals, trials).tests
    assert tests["p"].tolist() == pytest.approx([stats.chi2.sf(tests["chi2"][0], 2), np.nan], nan_ok=True)


def test_a_group_in_which_a_rare_event_never_happens_is_not_certain():
    table = pd.DataFrame({"patient": np.arange(68) < 20, "event": np.arange(68) >= 63}).astype(float)
    expected = sm.OLS(table["event"], sm.add_constant(table["patient"])).fit()
    assert expected.get_robustcov_results("HC2").pvalues[1] < 0.05
    assert bidsrl.regress("event ~ patient", table).coefficients["se"][1] == pytest.approx(expected.bse["patient"])
    for method in "pearson", "spearman":
        assert bidsrl.correlate("event", "patient", table, method)["p"][0] > expected.pvalues["patient"]
