"""Mixed and logistic models, against the stored answers of lme4 and lmerTest."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import REFERENCE, read_json, read_tsv

import bidsrl

FURTHER = read_json(REFERENCE / "mixed_further/expected.json")
CASES = {file.parent.name: read_json(file) for file in sorted(REFERENCE.glob("mixed/*mer_*/expected.json"))} | FURTHER
SLOPE = "y ~ x * caps + (1 + x | participant_id)"
pytestmark = pytest.mark.filterwarnings("ignore:.*are not independent")


def data_of(name):
    return read_tsv(REFERENCE / ("mixed_further" if name in FURTHER else f"mixed/{name}") / "data.tsv")


@pytest.fixture
def table():
    return data_of("logistic")


def test_every_stored_case_is_found():
    assert len(CASES) == 16


@pytest.mark.parametrize("name", CASES)
def test_fit_equals_lme4(name):
    case = CASES[name]
    model = bidsrl.regress(
        case["formula"], data_of(name), case["family"], reml=case["method"] == "REML", errors="classical"
    )
    found, expected = model.coefficients, pd.DataFrame(case["fixed_effects"])
    assert (model.method, model.singular) == (case["method"], case.get("singular", False))
    assert found["term"].tolist() == expected["term"].tolist()
    assert model.log_likelihood == pytest.approx(case["logLik"], abs=1e-4)
    assert (model.aic, model.bic) == pytest.approx((case["AIC"], case["BIC"]), abs=2e-4)
    np.testing.assert_allclose(found["estimate"], expected["estimate"], rtol=0, atol=1e-4)
    np.testing.assert_allclose(found["se"], expected["se"], rtol=1e-3)
    np.testing.assert_allclose(found["p"], expected["p"], rtol=0, atol=1e-3)
    if components := case.get("variance_components"):
        np.testing.assert_allclose(model.random_covariance, components["covariance"], rtol=0, atol=1e-4)
    if case["family"] == "binomial":
        assert found["df"].isna().all()
        return
    assert model.residual_variance == pytest.approx(components["residual_variance"], abs=1e-4)
    np.testing.assert_allclose(found["df"], expected["df"], rtol=1e-3)
    tests, columns = pd.DataFrame(case["anova_type3"]), ["F", "num_df", "den_df"]
    assert model.anova["term"].tolist() == tests["term"].tolist()
    np.testing.assert_allclose(model.anova[columns], tests[columns], rtol=1e-3)
    np.testing.assert_allclose(model.anova["p"], tests["p"], rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "lrt" in case])
def test_likelihood_ratio_and_jackknife_equal_lme4(name):
    case, expected = CASES[name], CASES[name]["lrt"]
    models = case["formula"], expected["reduced_formula"]
    tests, left_out = bidsrl.compare_regressions(
        *models, data_of(name), case["family"], "jackknife" in expected, errors="classical"
    )
    assert tests[["chi2", "df"]].iloc[0].tolist() == pytest.approx([expected["chi2"], expected["df"]], abs=1e-4)
    if "jackknife" in expected:
        assert left_out["participant_id"].tolist() == [f"sub-{number:02d}" for number in range(1, 25)]
        np.testing.assert_allclose(left_out["chi2"][:6], expected["jackknife"], rtol=0, atol=1e-4)
    else:
        assert tests["p"][0] == pytest.approx(expected["p"], abs=1e-3)
        theirs = [expected[key] for key in ("AIC_full", "AIC_reduced")]
        found = tests[["aic", "rival_aic", "aic_difference"]].iloc[0]
        np.testing.assert_allclose(found, [*theirs, theirs[1] - theirs[0]], rtol=0, atol=2e-4)


def test_the_jackknife_leaves_a_variance_of_zero_when_it_should():
    """Group means are all 0 but for one noisy participant, who alone keeps the fit singular."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"participant_id": np.arange(12).repeat(8), "x": random.normal(size=96)})
    noise = random.normal(size=(12, 8)) * np.r_[30, np.ones(11)][:, None]
    table["y"] = (noise - noise.mean(axis=1, keepdims=True)).ravel() + random.normal(size=12).repeat(8)
    models = "y ~ x + (1 | participant_id)", "y ~ x"
    assert bidsrl.regress(models[0], table, reml=False).singular
    left_out = bidsrl.compare_regressions(*models, table, jackknife=True).jackknife["chi2"]
    refits = [bidsrl.compare_regressions(*models, table.query(f"participant_id != {one}")).tests for one in range(12)]
    np.testing.assert_allclose(left_out, pd.concat(refits)["chi2"], atol=1e-6)
    assert left_out[0] > 10


def test_the_jackknife_has_no_value_without_a_participant_whom_a_term_needs(table):
    table["rare"] = (table["participant_id"] == "sub-03") * 1
    # Only sub-05 keeps this from predicting a switch perfectly.
    table["sign"] = ((table["switch"] == 1) & (table.index % 9 == 0) | (table["participant_id"] == "sub-05")) * 1
    found = bidsrl.compare_regressions("switch ~ rare + sign", "switch ~ 1", table, "binomial", jackknife=True)
    assert found.jackknife.query("chi2.isna()")["participant_id"].tolist() == ["sub-03", "sub-05"]


def test_rivals_share_their_rows_and_only_nested_ones_get_a_p(table):
    table.loc[:49, "last"] = np.nan
    rivals = [
        "y ~ x + last + (1 | participant_id)",
        "y ~ x + (1 | participant_id)",
        SLOPE.replace("caps", "caps * sex"),
    ]
    tests = bidsrl.compare_regressions(SLOPE, rivals, table, errors="classical").tests
    assert tests["df"].tolist() == pytest.approx([np.nan, 4, 4], nan_ok=True)
    assert tests["p"].isna().tolist() == [True, False, False]
    assert tests["log_likelihood"][0] == pytest.approx(bidsrl.regress(SLOPE, table[50:], reml=False).log_likelihood)
    with pytest.raises(bidsrl.InputError, match="same outcome"):
        bidsrl.compare_regressions(SLOPE, "flat ~ x", table)


@pytest.mark.parametrize(("formula", "family"), [(SLOPE, "gaussian"), (SLOPE.replace("y ~", "switch ~"), "binomial")])
def test_units_and_the_order_of_rows_change_no_test(table, formula, family):
    columns = ["statistic", "df", "standardized"]
    expected = bidsrl.regress(formula, table, family).coefficients[columns][1:]
    random = np.random.default_rng(0)
    for x, caps, y in 10.0 ** random.integers(-7, 8, (4, 3)):
        changed = table.assign(x=table["x"] * x, caps=table["caps"] * caps, y=(table["y"] + 1e5) * y)
        found = bidsrl.regress(formula, changed.sample(frac=1, random_state=random), family).coefficients
        np.testing.assert_allclose(found[columns][1:], expected, rtol=1e-4)


@pytest.mark.parametrize("errors", ["robust", "classical"])
@pytest.mark.parametrize("spread", [2, 30, 1000])
def test_two_rows_each_is_a_paired_t_test(spread, errors):
    random = np.random.default_rng(spread)
    pairs = random.normal(size=(15, 2)) + spread * random.normal(size=(15, 1))
    table = pd.DataFrame(
        {"y": pairs.ravel(), "side": ["a", "b"] * 15}, pd.RangeIndex(15, name="participant_id").repeat(2)
    )
    found = bidsrl.regress("y ~ side + (1 | participant_id)", table, errors=errors)
    expected = stats.ttest_rel(*pairs.T[::-1])
    np.testing.assert_allclose(found.coefficients[["statistic", "p", "df"]].iloc[1], [*expected, 14], rtol=1e-3)


@pytest.mark.parametrize("random", ["", " + (1 | participant_id)", " + (1 + last | participant_id)"])
def test_separation_is_refused(table, random):
    in_one_level = table.assign(switch=table["switch"].where(table["region"] != "striatum", 0))
    for separated in (in_one_level, table.assign(switch=table["x"] > 2)):
        with pytest.raises(bidsrl.InputError, match="perfectly"):
            bidsrl.regress(f"switch ~ x + region + last{random}", separated, "binomial")


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("caps ~ x + (1 | participant_id)", "gaussian", "same in all rows"),
        ("y ~ caps + (1 + caps | participant_id)", "gaussian", "never varies within"),
        ("y ~ x + (1 + last | pair)", "gaussian", "cannot be told from the noise"),
        ("exact ~ x + caps", "gaussian", "exactly"),
        ("exact ~ x + (1 | participant_id)", "gaussian", "no noise|did not converge"),
        ("y ~ x", "binomial", "not binary"),
        ("region ~ x", "binomial", "not binary"),
        ("y ~ x", "poisson", "Unknown family"),
    ],
)
def test_what_cannot_be_fitted_is_refused(table, formula, family, message):
    with pytest.raises(bidsrl.InputError, match=message):
        bidsrl.regress(formula, table.assign(pair=table.index // 2, exact=table["x"] + table["caps"]), family)


def test_a_search_that_runs_out_of_steps_is_refused(table, monkeypatch):
    monkeypatch.setattr("bidsrl.regression.optimise.MOST_STEPS", 2)
    with pytest.raises(bidsrl.InputError, match="did not converge"):
        bidsrl.regress(SLOPE, table)


def test_repeated_participants_without_a_random_effect_give_a_warning_with_classical_errors(table):
    with pytest.warns(UserWarning, match="24 participants, so they are not independent"):
        bidsrl.regress("y ~ caps", table, errors="classical")
