"""Correlation, mediation, imputation and correction."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from statsmodels.stats.multitest import multipletests
from support import REFERENCE, read_json, read_tsv

import bidsrl
from bidsrl.regression.correction import correct
from bidsrl.regression.imputation import pool

MEDIATION = "roi_beta", "associability_weight", "caps"


@pytest.fixture
def table():
    return read_tsv(REFERENCE / "mixed/lm_mediation/data.tsv")


def test_correlations_equal_scipy(table):
    table.loc[3, "age"] = np.nan
    pair = table[["age", "caps"]].dropna().to_numpy().T
    pearson = bidsrl.correlate("age", "caps", table, "pearson", "classical").iloc[0]
    spearman = bidsrl.correlate("age", "caps", table, "spearman", "classical").iloc[0]
    expected = stats.pearsonr(*pair)
    assert pearson[["estimate", "p", "low", "high"]].tolist() == pytest.approx(
        [*expected, *expected.confidence_interval()]
    )
    assert spearman[["estimate", "p", "n"]].tolist() == pytest.approx([*stats.spearmanr(*pair), 53])
    with pytest.raises(bidsrl.InputError, match="not independent"):
        bidsrl.correlate("age", "caps", table.assign(participant_id=table.index // 2))


def error_of_z(found, df):
    return (np.arctanh(found["high"]) - np.arctanh(found["estimate"])) / stats.t.ppf(0.975, df)


def test_pearsons_error_is_the_jackknifes(table):
    x, y = table[["age", "caps"]].to_numpy(float).T
    without_each = [np.arctanh(stats.pearsonr(np.delete(x, row), np.delete(y, row))[0]) for row in range(54)]
    se = np.sqrt(53 * np.var(without_each))
    found, mirrored = (bidsrl.correlate(*pair, table, "pearson").iloc[0] for pair in (["age", "caps"], ["caps", "age"]))
    t = abs(np.arctanh(found["estimate"])) / se
    df = optimize.brentq(lambda df: 2 * stats.t.sf(t, df) - found["p"], 10, 52)
    assert error_of_z(found, df) == pytest.approx(se)
    assert found["p"] == pytest.approx(mirrored["p"])


def test_spearmans_error_is_the_infinitesimal_jackknifes(table):
    pair = (table[["age", "caps"]] // 5).to_numpy(float).T  # with ties

    def weighted_z(weights):
        ranks = [np.sign(values[:, None] - values) @ weights for values in pair]
        covariance = np.cov(ranks, aweights=weights)
        return np.arctanh(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))

    slopes = [(weighted_z(1 + step) - weighted_z(1 - step)) / 2e-5 for step in 1e-5 * np.eye(54)]
    found = bidsrl.correlate("x", "y", pd.DataFrame({"x": pair[0], "y": pair[1]})).iloc[0]
    assert error_of_z(found, 52) == pytest.approx(np.linalg.norm(slopes) * np.sqrt(54 / 52))


def test_an_indirect_path_is_as_sure_as_its_only_unsure_part():
    random = np.random.default_rng(0)
    x = np.arange(30) < 6
    m = 0.5 * x + (1 + x) * random.normal(size=30)
    table = pd.DataFrame({"x": x * 1.0, "m": m, "y": 2 * m + 1e-4 * random.normal(size=30)})
    paths = bidsrl.mediate("x", "m", "y", table, samples=100_000).set_index("path")
    assert paths.index.tolist() == ["a", "b", "c", "c_prime", "indirect"]
    assert paths["se"]["a"] == pytest.approx(np.hypot(stats.sem(m[x]), stats.sem(m[~x])))  # Welch's
    expected = 2 * paths.loc["a", ["low", "high"]]
    # Over 100,000 draws the ends vary by an SD of 0.01, and p by one of 0.001.
    assert paths.loc["indirect", ["low", "high"]].tolist() == pytest.approx(expected.tolist(), abs=0.04)
    assert paths["p"]["indirect"] == pytest.approx(paths["p"]["a"], abs=0.004)


def test_mediation_equals_r(table):
    expected = read_json(REFERENCE / "mixed/lm_mediation/expected.json")["mediation"]
    found = bidsrl.mediate(*MEDIATION, table, expected["covariates"], samples=100, errors="classical").set_index("path")
    for name, path in expected["paths"].items():
        ours = found.loc[name, ["standardized", "estimate", "statistic", "df", "p"]].tolist()
        assert ours == pytest.approx(
            [path[key] for key in ("estimate", "estimate_unstandardized", "statistic", "df", "p")]
        )
    sobel = found.loc["indirect_sobel", ["standardized", "statistic", "p"]].tolist()
    assert sobel == pytest.approx([expected[key] for key in ("indirect", "sobel_z", "sobel_p")])


def test_the_bootstrap_equals_plain_refits_even_where_a_rare_level_is_not_drawn(table):
    table["site"] = np.where(table.index < 2, "rare", "usual")
    random, draws = np.random.default_rng(7), []
    columns = np.column_stack([np.ones(54), table["site"] == "usual", table[list(MEDIATION)]])
    for _ in range(300):
        drawn = columns[random.integers(54, size=54)]
        draws.append(np.prod([np.linalg.lstsq(drawn[:, :last], drawn[:, last])[0][-1] for last in (3, 4)]))
    found = (
        bidsrl.mediate(*MEDIATION, table, ["site"], 300, seed=7, errors="classical").set_index("path").loc["indirect"]
    )
    assert found[["low", "high", "se"]].tolist() == pytest.approx(
        [*np.quantile(draws, [0.025, 0.975]), np.std(draws, ddof=1)]
    )


def test_pooling_follows_rubin_and_barnard():
    rest = {"term": "x", "se": 2.0, "n": 21, "standardized": 0.0, "vif": 1.0}
    found = pool([pd.DataFrame([rest | {"estimate": estimate}]) for estimate in (1.0, 2.0, 3.0)]).iloc[0]
    # Within 4 and between 1 make a total of 16/3, a quarter of it from the gaps.
    large_sample, observed = 2 / 0.25**2, 21 / 23 * 20 * 0.75
    df = large_sample * observed / (large_sample + observed)
    assert found[["estimate", "se", "df"]].tolist() == pytest.approx([2, (16 / 3) ** 0.5, df])


def test_imputation_removes_the_bias_of_complete_cases():
    random = np.random.default_rng(0)
    x, z, w, noise = random.normal(size=(4, 1500))
    y = x + z + noise
    whole = pd.DataFrame({"y": y, "x": x, "z": z, "sex": np.where(w > 0, "m", "f")})
    gaps = whole.assign(z=whole["z"].mask(random.random(1500) < 0.8 * (y > 0)), sex=whole["sex"].mask(y % 0.1 < 0.01))
    formula = "y ~ x + z + sex"
    truth, complete = (bidsrl.regress(formula, one).coefficients for one in (whole, gaps))
    imputed = bidsrl.regress_imputed(formula, gaps, imputations=5)
    assert abs(complete["estimate"][0] - truth["estimate"][0]) > 4 * truth["se"][0]
    assert ((imputed["estimate"] - truth["estimate"]).abs() < 2 * imputed["se"]).all()
    assert (imputed["se"] > truth["se"]).all()
    assert (imputed["n"] == 1500).all()


def test_imputation_depends_only_on_the_seed_and_refuses_what_it_would_bias(table):
    table.loc[:4, "age"] = np.nan
    first, again, other = (bidsrl.regress_imputed("caps ~ age", table, imputations=3, seed=seed) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    with pytest.raises(bidsrl.InputError, match="age has gaps"):
        bidsrl.regress_imputed("caps ~ age * gender", table)


@pytest.mark.parametrize(("ours", "theirs"), [("bonferroni", "bonferroni"), ("holm", "holm"), ("fdr", "fdr_bh")])
def test_corrections_equal_statsmodels_and_count_missing_tests(ours, theirs):
    p = np.random.default_rng(0).random(20) ** 4
    expected = multipletests([*p, 1, 1], method=theirs)[1]
    np.testing.assert_allclose(correct(np.append(p, np.nan), 22, ours), [*expected[:20], np.nan])
