import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.outliers_influence import variance_inflation_factor
from support import REFERENCE, read_json, read_tsv

import bidsrl
from bidsrl.regression.formula import parse


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    columns = dict(zip("yab", random.lognormal(size=(3, 60)), strict=True))
    columns |= {"icv": random.normal(1.5e6, 1e5, 60), "site": random.choice(list("pqr"), 60)}
    return pd.DataFrame(columns).assign(sex=random.choice(["f", "m"], 60), a=lambda t: t["a"].mask(t.index == 4))


def test_equals_r():
    case, data = (
        read_json(REFERENCE / "mixed/lm_mediation/expected.json"),
        read_tsv(REFERENCE / "mixed/lm_mediation/data.tsv"),
    )
    scaled = data[case["mediation"]["standardized_columns"]]
    model = bidsrl.regress(case["formula"], data.assign(**(scaled - scaled.mean()) / scaled.std()), errors="classical")
    expected = pd.DataFrame(case["fixed_effects"])
    pd.testing.assert_frame_equal(model.coefficients[expected.columns], expected, atol=1e-8, check_dtype=False)
    found = model.log_likelihood, model.aic, model.bic, model.residual_variance
    variance = case["variance_components"]["residual_variance"]
    assert found == pytest.approx((case["logLik"], case["AIC"], case["BIC"], variance), abs=1e-8)
    models = case["formula"], case["lrt"]["reduced_formula"]
    test = bidsrl.compare_regressions(*models, data, errors="classical").tests.iloc[0]
    assert (test["chi2"], test["p"]) == pytest.approx((case["lrt"]["chi2"], case["lrt"]["p"]), abs=1e-8)


@pytest.mark.parametrize(
    "formula",
    ["y ~ a * b + icv", "y ~ site * sex * a", "y ~ 0 + a + site + sex", "y ~ site + site:a", "y ~ (a + b):sex - 1"],
)
def test_equals_statsmodels(table, formula):
    found, expected = bidsrl.regress(formula, table, errors="classical"), smf.ols(formula, table).fit()
    ours, theirs = np.argsort(found.coefficients["estimate"]), np.argsort(expected.params)
    columns = np.column_stack([expected.params, expected.bse, expected.pvalues, expected.conf_int()])[theirs]
    np.testing.assert_allclose(
        found.coefficients[["estimate", "se", "p", "low", "high"]].iloc[ours], columns, rtol=1e-6
    )
    assert (found.coefficients["n"] == 59).all()


def test_type_three_tests_and_vif_equal_statsmodels(table):
    found = bidsrl.regress("y ~ a * site", table, errors="classical")
    expected = anova_lm(smf.ols("y ~ a * C(site, Sum)", table).fit(), typ=3)
    np.testing.assert_allclose(found.anova[["F", "p"]], expected[["F", "PR(>F)"]].iloc[[2, 1, 3]])
    vif = [variance_inflation_factor(found.design.to_numpy(), column) for column in range(1, 6)]
    np.testing.assert_allclose(found.coefficients["vif"][1:], vif)


def test_terms_are_named_and_ordered_as_in_r(table):
    terms = bidsrl.regress("log(y) ~ site * scale(a) + sex", table).coefficients["term"]
    assert terms.tolist() == ["(Intercept)", "siteq", "siter", "scale(a)", "sexm", "siteq:scale(a)", "siter:scale(a)"]
    assert parse("y ~ a * b - b:a") == parse("y ~ 1 + a + `b` + a")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ sight", "Did you mean 'site'"),
        ("y ~ __import__('os')", "no transform '__import__'"),
        ("y ~ a + (1 | site) + (1 | sex)", "nested or crossed"),
        ("y ~ a + (1 | site / sex)", "nested or crossed"),
        ("y ~ a + (1 | site) + (a | site)", "twice"),
        ("y ~ a * (1 | site)", "unexpected '1'"),
        ("y ~ a + (1 | sight)", "Did you mean 'site'"),
        ("y ~ a^2", "Supply a square"),
        ("y ~ a +", "ends too soon"),
        ("y = a", "unexpected '='"),
        ("y ~ y + a", "both sides"),
        ("site ~ a", "must be a number"),
        ("y ~ log(site)", "holds text"),
        ("y ~ a + scale(a)", "linearly dependent"),
        ("y ~ " + "(" * 900 + "a" + ")" * 900, "nests deeper"),
        ("y ~ " + "*".join(f"x{i}" for i in range(40)), "more than 500 terms"),
    ],
    ids=lambda value: value[:25],
)
def test_bad_formulas_are_refused(table, formula, message):
    with pytest.raises(bidsrl.InputError, match=message):
        bidsrl.regress(formula, table)


def test_any_jumble_of_tokens_fits_or_is_refused(table):
    random, fitted = np.random.default_rng(0), 0
    tokens = ["a", "b", "site", "a", "sex", "+", "+", "-", "*", ":", "(", ")", "log", "0", "1", "|", "~", "`"]
    tokens += ["^2", "(1 | site)", "| sex)"]
    for _ in range(2000):
        try:
            fitted += (
                len(bidsrl.regress("y ~ " + " ".join(random.choice(tokens, random.integers(6))), table).design) > 0
            )
        except bidsrl.InputError:
            continue
    assert fitted > 100


def test_numbers_stay_numbers_and_are_scaled_before_rows_are_dropped(table):
    found = bidsrl.regress("y ~ a + scale(b)", table.astype({"a": object})).coefficients["estimate"]
    expected = smf.ols("y ~ a + b", table).fit().params
    np.testing.assert_allclose(found[1:], [expected["a"], expected["b"] * table["b"].std()])


def test_formulas_are_spelled_out_and_reduced():
    formula = parse("log(y) ~ (a + `b-c` + scale(d))^2 + (a || g)")
    random = "(1 | g) + (0 + a | g)"
    assert str(formula.without("d")) == f"log(y) ~ 1 + a + `b-c` + a:`b-c` + {random}"
    assert parse(str(formula)) == formula
    assert len(formula.without("d:a").terms) == len(formula.terms) - 1
    with pytest.raises(bidsrl.InputError, match="no term 'e'"):
        formula.without("e")


def test_numbers_in_products_are_tested_at_their_means(table):
    found = bidsrl.regress("y ~ a * icv + b", table)
    centred = table.dropna().assign(a=lambda t: t["a"] - t["a"].mean(), icv=lambda t: t["icv"] - t["icv"].mean())
    expected = smf.ols("y ~ a * icv + b", centred).fit().params
    np.testing.assert_allclose(found.coefficients["estimate"], expected[["Intercept", "a", "icv", "b", "a:icv"]])
    np.testing.assert_allclose(found.anova["p"], found.coefficients["p"][1:])
    assert f"a = {table['a'].mean():.4g}" in repr(found)


@pytest.mark.parametrize("formula", ["y ~ a * b * site", "y ~ a * b + (1 + a | site)"])
def test_no_main_effect_depends_on_where_a_scale_starts(table, formula):
    moved = table.assign(a=table["a"] + 100, b=table["b"] - 30)
    pd.testing.assert_frame_equal(bidsrl.regress(formula, moved).anova, bidsrl.regress(formula, table).anova, rtol=1e-3)


@pytest.mark.parametrize("formula", ["y ~ a:b", "y ~ a + a:b", "y ~ a + a:site", "y ~ 0 + a * b", "y ~ site + site:a"])
def test_centring_never_changes_the_model(table, formula):
    assert bidsrl.regress(formula, table).log_likelihood == pytest.approx(smf.ols(formula, table).fit().llf)


def test_the_error_of_an_effect_at_the_mean_includes_the_error_of_that_mean():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    table = pd.DataFrame({"a": a, "b": b, "y": 3 * a * b + 1e-5 * noise})
    # The slope of a is all but exactly 3 b, so its error is 3 times that of b's mean.
    for formula in "y ~ a * b", "y ~ a * scale(b)":
        se = bidsrl.regress(formula, table).coefficients["se"][1]
        assert se == pytest.approx(3 * b.std() / 200**0.5, rel=1e-3)


@pytest.mark.filterwarnings("error")
def test_a_few_whole_numbers_must_be_called_labels_or_amounts(table):
    table["site"] = table.index % 3 + 1
    with pytest.warns(UserWarning, match=r"holds only 1, 2, 3.*\s*.*factor\(site\)"):
        plain = bidsrl.regress("y ~ site", table).coefficients
    assert bidsrl.regress("y ~ numeric(site)", table).coefficients["estimate"].equals(plain["estimate"])
    assert len(bidsrl.regress("y ~ factor(site)", table).coefficients) == 3
