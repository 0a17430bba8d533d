"""[regressions] through the command line, against tables that the tests build for themselves."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import bidsrl_cli, edit_text, edit_tsv, read_tsv

import bidsrl
from bidsrl.core.options import Options
from bidsrl.outputs.names import Output
from bidsrl.pipeline.group_regions import region_columns
from bidsrl.pipeline.parameter_terms import ParameterTerms
from bidsrl.pipeline.plan import make_plan
from bidsrl.pipeline.regressions import run_regressions

UNFITTED = ParameterTerms(None, SimpleNamespace(parameters=pd.DataFrame({"parameter": []})), 0)
ACTIVITY = "amygdala_main_prediction_error_loss"
ENTRIES = f"""
history = {{ analysis = "switching_history", random_slope = false }}
condition = {{ analysis = "switching_condition", random_slope = false }}
surprise = {{ analysis = "switching_surprise", subset = "condition == 'loss'" }}
activity = {{ analysis = "switching_activity", activity = "{ACTIVITY}", symptom = ["caps", "bdi"], jackknife = true }}
times = {{ formula = "response_time ~ value + side", table = "trials", per_participant = true }}
own = {{ formula = "score ~ visit + age + (1 | participant_id)", table = "visits.csv", without = "visit" }}
imputed = {{ formula = "caps ~ sleep", imputations = 5 }}
path = {{ mediation = ["age", "bdi", "caps"], samples = 100 }}
rank = {{ correlate = ["caps", "sleep"] }}

[regressions.regions]
formula = "mean ~ condition * caps + (1 | participant_id)"
table = "regions"
subset = "signal == 'prediction_error'"

[regressions.family]
formula = "{{y}} ~ age + {{x}}"
each = {{ y = ["caps", "bdi"], x = ["icv", "head_motion"] }}
correction = "holm"
"""


def add_entries(study, entries):
    file = study / "code/bidsrl.toml"
    file.write_text(f"{file.read_text()}\n{entries}")


@pytest.fixture(scope="module")
def analysed(small_study, small_results, tmp_path_factory):
    root = tmp_path_factory.mktemp("regressions")
    study, out = shutil.copytree(small_study, root / "bids"), shutil.copytree(small_results, root / "out")
    for file in study.glob("sub-*/func/*_events.tsv"):
        events = pd.read_csv(file, sep="\t", dtype=str, keep_default_na=False)
        side = np.where(events["choice"] == events["option_1"], "left", "right")
        events.assign(side=side).to_csv(file, sep="\t", index=False)
    visits = pd.DataFrame({"participant_id": [*range(2, 9), 99] * 3, "visit": np.repeat(list("abc"), 8)})
    visits["score"] = np.random.default_rng(0).normal(visits["participant_id"])
    visits.to_csv(study / "code/visits.csv", index=False)
    sleep = pd.DataFrame({"participant_id": range(1, 8), "sleep": [3, 1, 4, 1, 5, 9, 2]})
    sleep.to_csv(study / "phenotype/sleep.tsv", sep="\t", index=False)
    add_entries(study, ENTRIES)
    edit_text(study / "code/bidsrl.toml", "[group]", "[group]\nadjust_for_signal_sd = false")
    for level in ("participant", "group"):
        result = bidsrl_cli(study, out, level)
        assert result.code == 0, result.text
    return study, out


@pytest.fixture(scope="module")
def measures(analysed):
    return read_tsv(analysed[1] / "group/measures.tsv")


@pytest.fixture(scope="module")
def trials(analysed, measures):
    study, out = analysed
    files = sorted(study.glob("sub-*/func/*_events.tsv"))
    table = pd.concat([read_tsv(file).assign(participant_id=file.name[:6]) for file in files], ignore_index=True)
    table["value"] = pd.concat(map(read_tsv, sorted(out.glob("sub-*/func/*modulators_events.tsv"))))["value"].to_numpy()
    table = table.dropna(subset="choice").assign(better=lambda t: (t["outcome"] > 50) | t["outcome"].between(-50, 0))
    by_block = table.astype({"better": float}).groupby(["participant_id", "block"])
    table["switch"] = (table["choice"] != by_block["choice"].shift()) * 1
    return table.assign(**{f"better_lag{lag}": by_block["better"].shift(lag) for lag in (1, 2, 3)}).merge(measures)


def rows_of(analysed, file, name):
    table = read_tsv(analysed[1] / f"group/{file}.tsv")
    return table[table["regression"] == name].reset_index(drop=True)


def assert_same_model(analysed, name, formula, table, family="gaussian", errors="robust"):
    columns = ["term", "estimate", "se", "p", "n"]
    expected = bidsrl.regress(formula, table, family, errors=errors).coefficients[columns]
    pd.testing.assert_frame_equal(rows_of(analysed, "regressions", name)[columns], expected, rtol=1e-4)


def test_switching_analyses_are_the_papers_formulas(analysed, trials):
    earlier, slope = "better_lag2 + better_lag3", "(1 + better_lag1 | participant_id)"
    for name, terms in {
        "history": f"better_lag1 + {earlier} + (1 | participant_id)",
        "condition": "better_lag1 * condition + (1 | participant_id)",
        "activity[bdi]": f"better_lag1 * {ACTIVITY} * bdi + {earlier} + {slope}",
    }.items():
        errors = "robust" if slope in terms else "classical"
        assert_same_model(analysed, name, f"switch ~ {terms}", trials, "binomial", errors)
    test = rows_of(analysed, "regression_comparisons", name).iloc[0]
    assert (test["df"], test["p_family"]) == (4, pytest.approx(min(1, 2 * test["p"])))
    left_out = rows_of(analysed, "jackknife", name)
    assert (len(left_out), left_out["chi2"].min()) == (8, test["jackknife_chi2_min"])
    assert len(rows_of(analysed, "random_effects", name)) == 3


def test_slopes_per_participant_get_a_t_test(analysed, trials):
    fits = [smf.ols("response_time ~ value + side", own).fit().params for _, own in trials.groupby("participant_id")]
    expected = stats.ttest_1samp(pd.DataFrame(fits)[["Intercept", "value", "side[T.right]"]], 0)
    np.testing.assert_allclose(rows_of(analysed, "regressions", "times")[["statistic", "p"]].T, expected, rtol=1e-6)


def test_long_tables_are_joined_to_the_measures(analysed, measures):
    sds = {one: measures[f"signal_sd_main_prediction_error_{one}"] for one in ("gain", "loss")}
    unit = 2 / (1 / sds["gain"] + 1 / sds["loss"])
    means = {one: measures[f"amygdala_main_prediction_error_{one}_mean"] * unit / sd for one, sd in sds.items()}
    parts = [measures.assign(condition=one, mean=mean) for one, mean in means.items()]
    assert_same_model(analysed, "regions", "mean ~ condition * caps + (1 | participant_id)", pd.concat(parts))
    visits = pd.read_csv(analysed[0] / "code/visits.csv")
    visits["participant_id"] = visits["participant_id"].map("sub-{:02d}".format)
    assert_same_model(analysed, "own", "score ~ visit + age + (1 | participant_id)", visits.merge(measures))
    assert rows_of(analysed, "regression_comparisons", "own")["df"].tolist() == [2]


def test_a_family_is_corrected_term_by_term(analysed):
    table = read_tsv(analysed[1] / "group/regressions.tsv")
    slopes = table[table["regression"].str.startswith("family") & table["term"].isin(["icv", "head_motion"])]
    slopes = slopes.sort_values("p")
    assert slopes["p_family"].tolist() == pytest.approx((slopes["p"] * [4, 3, 2, 1]).cummax().clip(upper=1).tolist())
    assert table.query("regression == 'symptoms'")["p_family"].isna().all()


def test_all_that_is_dropped_or_doubtful_is_recorded(analysed, trials):
    excluded = read_tsv(analysed[1] / "group/exclusions.tsv")
    assert set(zip(excluded["participant_id"], excluded["scope"], strict=True)) == {
        ("99", "regressions on visits.csv"),
        ("sub-01", "the regression own"),
        ("sub-08", "the regression rank"),
    }
    assert rows_of(analysed, "regressions", "imputed")["n"].tolist() == [8, 8]
    fits = read_tsv(analysed[1] / "group/regression_fits.tsv").set_index("regression")
    assert fits.loc["surprise", ["n", "outside_subset", "incomplete"]].sum() == len(trials)
    report = (analysed[1] / "group.html").read_text()
    assert f"Regression history uses {trials['better_lag3'].count()} of {len(trials)} rows" in report
    assert "Regression history: with classical errors and no random slope" in report
    assert "Regression activity: with classical errors" not in report
    assert "imputed for sleep (1)" in report


def test_analyses_of_signals_and_what_a_fit_by_group_withholds(study, tmp_path):
    edit_text(study / "code/bidsrl.toml", 'name = "rw"', 'name = "associability"\ngroups = "group"')
    edit_text(study / "code/bidsrl.toml", "symptoms =", "#")
    add_entries(
        study,
        """
        times = { analysis = "response_time", subset = "condition == 'loss'" }
        signals = { analysis = "switching_associability", random_slope = false }
        between = { formula = "associability ~ caps + (1 | participant_id)", table = "trials", without = "caps" }
        """,
    )
    file = study / "sub-01/func/sub-01_task-learning_run-1_events.tsv"
    edit_tsv(file, lambda table: table.assign(response_time=np.resize([0.332, 0.333, 5, 5.001], len(table))))
    plan = make_plan(Options(study, tmp_path / "out"))
    parameters = {"learning_rate": 0.5, "decay": 0.8, "associability_weight": 0.4, "inverse_temperature": 3}
    signals = bidsrl.evaluate(plan.behaviour.trials, "associability", parameters)
    fit = SimpleNamespace(signals=signals, parameters=pd.DataFrame({"parameter": list(parameters)}))
    measures = read_tsv(study / "phenotype/symptoms.tsv").set_index("participant_id")
    found = {one.name: one.tables for one in run_regressions(plan, fit, measures, region_columns(plan), UNFITTED)[0]}

    trials = signals.assign(trial=signals.groupby("participant_id").cumcount() + 1).dropna(subset="choice")
    timed = trials[trials["response_time"].between(0.333, 5) & (trials["condition"] == "loss")]
    slopes = "(associability + value + trial | participant_id)"
    models = [f"response_time ~ {x} value + trial + {slopes}" for x in ("associability +", "")]
    expected = bidsrl.compare_regressions(*models, timed).tests[["chi2", "p", "n"]]
    np.testing.assert_allclose(found["times"][Output.REGRESSION_COMPARISONS][expected.columns], expected, atol=1e-6)
    assert found["times.per_participant"][Output.REGRESSIONS]["df"].tolist() == [7] * 4

    last = trials.groupby(["participant_id", "block"]).shift().dropna(subset="choice")
    last["switch"], last["participant_id"] = (trials["choice"][last.index] != last["choice"]), trials["participant_id"]
    last["better"] = (last["outcome"] > 50) | last["outcome"].between(-50, 0)
    terms = "better * prediction_error * associability", "better * prediction_error", "better"
    aic = [bidsrl.regress(f"switch ~ {one} + (1 | participant_id)", last, "binomial").aic for one in terms]
    tests = found["signals"][Output.REGRESSION_COMPARISONS]
    np.testing.assert_allclose([tests["aic"][0], *tests["rival_aic"]], aic, atol=1e-6)

    for output in (Output.REGRESSIONS, Output.ANOVA, Output.REGRESSION_COMPARISONS):
        for name in ("between", "signals"):
            assert found[name][output].filter(["p", "p_family", "low", "high"]).isna().all(axis=None)


def test_what_an_exclusion_left_missing_is_neither_imputed_nor_passed_over(study, tmp_path):
    edit_text(study / "code/bidsrl.toml", "symptoms =", "#")
    add_entries(study, f'imputed = {{ formula = "caps ~ {ACTIVITY}", imputations = 5 }}')
    plan = make_plan(Options(study, tmp_path / "out"))
    fit = SimpleNamespace(signals=plan.behaviour.trials.assign(**dict.fromkeys(plan.behaviour.model.signals, 0.0)))
    fit.parameters = pd.DataFrame({"parameter": ["learning_rate"]})
    measures = read_tsv(study / "phenotype/symptoms.tsv").set_index("participant_id")
    measures[ACTIVITY], measures["lost"] = [np.nan, 3, 1, 4, 1, 5, 9, 2], np.nan
    regions = pd.DataFrame({"measure": [ACTIVITY, "lost"], "region": ["amygdala", "circular"]})
    regions = regions.assign(glm="main", contrast="predictionErrorLoss", signal="s", condition="loss")
    measures["signal_sd_main_prediction_error_loss"] = 1.0
    (finding,), notes = run_regressions(plan, fit, measures, regions, UNFITTED)
    assert finding.tables[Output.REGRESSION_FITS]["n"].item() == 7
    assert [note.participant for note in notes if note.excluded_from] == ["sub-01"]

    add_entries(study, 'stacked = { formula = "eigenvariate ~ region + (1 | participant_id)", table = "regions" }')
    plan = make_plan(Options(study, tmp_path / "out"))
    with pytest.raises(bidsrl.InputError, match="complete row for circular"):
        run_regressions(plan, fit, measures, regions, UNFITTED)


MISTAKES = {
    'formula = "switch ~ better_lag1", table = "trials", family = "binomial"': "not independent",
    'correlate = ["caps", "value"], table = "trials"': "not independent",
    'formula = "mean ~ caps + (1 | participant_id)", table = "regions"': "would be pooled",
    'formula = "switch ~ beter_lag1", table = "trials"': "Did you mean 'better_lag1'",
    'analysis = "switching_associability"': "no column 'associability_lag1'",
    'formula = "gender ~ learning_rate_loss"': "must be a number",
    'formula = "caps ~ log(group)"': "holds text",
    'formula = "response_time ~ thirds + (1 | participant_id)", table = "thirds.tsv"': "factor(thirds)",
    'formula = "caps ~ age", family = "binomial"': "not binary",
    'formula = "caps ~ age", subset = "age > 200"': "No row meets",
    'formula = "caps ~ age", table = "absent.tsv"': "cannot be read",
}
SLIPS = {
    'formula = "caps ~ {x}"': "{x} is not both used and listed",
    'formula = "caps ~ age", correlate = ["caps", "age"]': "2 of the keys",
    'formula = "caps ~ age", method = "pearson"': "method cannot be used",
    'formula = "caps ~ age", jackknife = true': "there is none",
    'formula = "caps ~ age", without = "bdi"': "no term 'bdi'",
    'formula = "caps ~ age", table = "trails"': "Did you mean 'trials'",
    'analysis = "switching_activity"': "needs `activity` and `symptom`",
}


@pytest.mark.parametrize("mistakes", [MISTAKES, SLIPS], ids=["against the data", "in the file"])
def test_a_dry_run_finds_every_mistake_at_once(study, tmp_path, mistakes):
    thirds = pd.DataFrame({"participant_id": [*range(1, 9)] * 3, "thirds": [1, 2, 3] * 8, "response_time": range(24)})
    thirds.to_csv(study / "code/thirds.tsv", sep="\t", index=False)
    add_entries(study, "\n".join(f"r{number}x = {{ {entry} }}" for number, entry in enumerate(mistakes)))
    result = bidsrl_cli(study, tmp_path / "out", "group", "--dry-run")
    assert result.code
    found = " ".join(result.text.split()).split("Regression r")[1:]
    for number, message in enumerate(mistakes.values()):
        assert any(text.startswith(f"{number}x") and message in text for text in found), (message, result.text)
